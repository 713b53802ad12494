"""The package as a new user gets it: installed outside the checkout, in a path with spaces."""

import shutil
import sys
import zipfile

import pytest

from tests.rig.cli import clusterfit
from tests.rig.tools import ROOT, require, run, tool_python

OFFLINE = ("--quiet", "--no-index", "--no-build-isolation")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for name in ("blueprints", "clusterfit", "generators", "stacks"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=rig", "-c", "user.email=rig"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Release"]):
        run(*git, *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(tool_python("clean"), "-m", "pip", "wheel", *OFFLINE, "--no-deps", repository, cwd=folder)
    return next(folder.glob("*.whl"))


def install(source, folder):
    """A new environment with the package, which borrows its dependencies from the clean one."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    (borrowed,) = tool_python("clean").parents[1].glob("lib/*/site-packages")
    (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(str(borrowed))
    run(folder / "bin/python", "-m", "pip", "install", *OFFLINE, source)
    return folder / "bin"


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("my tools"))


def start_and_test(programs, kind, project):
    require("node")
    run(programs / "clusterfit", "init", kind, project, cwd=project.parent)
    run(programs / "clusterfit", "synth", cwd=project)
    folders = [f"jobs/{kind}", f"cdktf.out/jobs/{kind}"]
    run(programs / "clusterfit", "check", kind, *folders, "--fail-on", "warning", cwd=project)
    assert "2 passed" in run(programs / "python", "-m", "pytest", cwd=project).stdout


@pytest.mark.integration
@pytest.mark.parametrize("kind", ["p5", "tpu", "slurm"])
def test_from_a_wheel(from_wheel, kind, tmp_path):
    start_and_test(from_wheel, kind, tmp_path / "my cluster")


@pytest.mark.integration
def test_from_a_git_url_and_then_a_change_fails_readably(repository, tmp_path):
    programs, project = install(f"git+file://{repository}", tmp_path / "a b"), tmp_path / "c d"
    start_and_test(programs, "trainium", project)
    assert f"@ git+file://{repository}@" in (project / "requirements.txt").read_text()
    run(require("actionlint"), project / ".github/workflows/clusterfit.yml")

    stack = project / "stacks/trainium.py"
    stack.write_text(stack.read_text().replace('Queue(name="training")', 'Queue(name="lab")'))
    failed = run(programs / "python", "-m", "pytest", cwd=project, check=False).stdout
    assert "2 failed" in failed
    assert "\n-  queue: training\n+  queue: lab\n" in failed
    assert "[queue-missing]" in failed


@pytest.mark.integration
def test_the_wheel_is_typed_and_leaves_stacks_out(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    packages = {name.partition("/")[0] for name in names if ".dist-info" not in name}
    assert packages == {"blueprints", "clusterfit", "generators"}
    assert {f"{package}/py.typed" for package in packages} <= set(names)


def test_init_never_overwrites(tmp_path):
    kind = "slurm"
    (tmp_path / "stacks").mkdir()
    mine = [tmp_path / name for name in (".gitignore", "cdktf.json", f"stacks/{kind}.py")]
    for path in mine:
        path.write_text("mine")
    result = clusterfit("init", kind, tmp_path)
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert result.stdout.count("Kept") == 3
    assert "keep state out of git" in result.stderr
    assert (tmp_path / f"tests/test_{kind}.py").exists()


def test_no_jobs_at_all_do_not_count_as_fitting(assert_jobs_fit, tmp_path):
    (tmp_path / "settings.yaml").write_text("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}")
    with pytest.raises(pytest.fail.Exception, match="0 workloads checked"):
        assert_jobs_fit("trainium", tmp_path)

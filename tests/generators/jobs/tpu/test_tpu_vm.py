"""Runs the script against stand-ins for gcloud, sudo, gcsfuse and Docker."""

import os
import signal
import subprocess

import pytest

from blueprints import GcsVolume, JaxSmoke, Job
from generators.jobs import export_job, write_jobs
from tests.generators.jobs.tpu.support import AWKWARD, blueprint, program_on_path, words_in
from tests.rig.tools import ROOT, require, run, wait_for

GCLOUD = r"""
echo "$*" >>calls
[ "$1" = compute ] || exit 0
verb=$4
if [ -e "fail-$verb" ]; then rm "fail-$verb"; exit 7; fi
case $verb in
  scp) cp "$5" job.sh ;;
  ssh)
    if [ -e hang ]; then exec bash -c ': > started; exec sleep 600'; fi
    env -i PATH="$PATH" TMPDIR="$PWD/host" bash -c "${7#--command=}" ;;
esac
"""
DOCKER = r"""
printf '%s\0' "$@" >docker-arguments
printf '%s\0' "${HF_TOKEN-}" >docker-secret
"""
VOLUMES = [GcsVolume(name="data", bucket="lab-data", read_only=True)]


def own(**fields):
    return Job(
        **{"name": "own", "image": "example.com/t:1", "command": ["python", "t.py"], **fields}
    )


class Trial:
    def __init__(self, folder):
        self.folder = folder
        stand_ins = {"gcloud": GCLOUD, "docker": DOCKER, "sudo": 'exec "$@"'}
        for name, body in {**stand_ins, "gcsfuse": 'echo "$*" >mounted'}.items():
            program_on_path(folder / "bin", name, body)
        for name in ("host", "local"):
            (folder / name).mkdir()
        self.env = {"PATH": f"{folder}/bin:{os.environ['PATH']}", "TMPDIR": f"{folder}/local"}

    def write(self, job, **fields):
        script = export_job(blueprint(job, **fields), job.name, "tpu-vm")
        (self.folder / "vm.sh").write_bytes(script.encode())

    def run(self, job, *arguments, env=None, **fields):
        self.write(job, **fields)
        env = {**self.env, **(env or {})}
        return run("bash", "vm.sh", *arguments, cwd=self.folder, env=env, check=False)

    @property
    def calls(self):
        lines = (self.folder / "calls").read_text().splitlines()
        return [line.split()[3:] for line in lines if line.startswith("compute")]

    @property
    def verbs(self):
        return " ".join(call[0] for call in self.calls)

    def docker(self, option=None):
        words = words_in(self.folder / "docker-arguments")
        split = words.index("--")
        if option is None:
            return words[split + 1 :]
        return [words[index + 1] for index in range(split) if words[index] == option]


@pytest.fixture
def trial(tmp_path):
    return Trial(tmp_path)


def test_it_makes_a_vm_runs_the_container_on_every_worker_and_deletes_it(trial):
    assert trial.run(own(), "--network=lab", tags={"team": "vision"}).returncode == 0
    create, *copies, ssh, delete = trial.calls
    assert trial.verbs == "create scp scp scp scp ssh delete"
    assert create[1] == ssh[1] == delete[1] != "own"
    assert {"--network=lab", "--labels=team=vision", "--zone=us-east5-b"} <= set(create)
    assert [copy[3] for copy in copies] == [f"--worker={host}" for host in range(4)]
    assert "--worker=all" in ssh
    assert "--privileged" in words_in(trial.folder / "docker-arguments")
    assert (trial.docker("--net"), trial.docker("--shm-size")) == (["host"], ["16G"])
    assert trial.docker("--env") == ["PJRT_DEVICE=TPU", "DATA_CACHE=/scratch/shards"]
    assert trial.docker("--entrypoint") + trial.docker() == ["python", "example.com/t:1", "t.py"]


@pytest.mark.parametrize(
    ("pool", "flags"),
    [
        ({"accelerator": "v4-32"}, "--type=v4 --topology=2x2x4 --version=tpu-ubuntu2204-base"),
        ({"accelerator": "v5p-8"}, "--type=v5p --topology=2x2x1 --version=v2-alpha-tpuv5"),
        (
            {"machine_type": "ct5lp-hightpu-8t", "topology": "2x4"},
            "--accelerator-type=v5litepod-8 --version=v2-alpha-tpuv5-lite",
        ),
        (
            {"accelerator": "v6e-16", "capacity": "spot"},
            "--accelerator-type=v6e-16 --version=v2-alpha-tpuv6e --spot",
        ),
    ],
)
def test_each_generation_gets_its_own_runtime(trial, pool, flags):
    trial.run(own(), pool=pool)
    assert f" {flags} --scopes" in " ".join(trial.calls[0])


@pytest.mark.parametrize(
    ("failing", "verbs"),
    [
        ("create", "create delete"),
        ("scp", "create scp delete"),
        ("ssh", "create scp scp scp scp ssh delete"),
    ],
)
def test_the_vm_is_deleted_after_any_failure(trial, failing, verbs):
    (trial.folder / f"fail-{failing}").touch()
    assert trial.run(own()).returncode == 7
    assert trial.verbs == verbs


def test_the_jobs_own_failure_is_the_scripts(trial):
    program_on_path(trial.folder / "bin", "docker", "exit 3")
    assert trial.run(own(max_restarts=2)).returncode == 3
    assert trial.verbs == " ".join(["create scp scp scp scp ssh delete"] * 3)


def test_a_restart_gets_a_new_vm(trial):
    (trial.folder / "fail-ssh").touch()
    assert trial.run(own(max_restarts=5)).returncode == 0
    made, deleted = (
        [call[1] for call in trial.calls if call[0] == verb] for verb in ("create", "delete")
    )
    assert made == deleted and len(set(made)) == 2


def test_a_vm_that_is_left_behind_is_an_error(trial):
    (trial.folder / "fail-delete").touch()
    result = trial.run(own())
    assert result.returncode == 1
    assert f"tpu-vm delete {trial.calls[0][1]} --project=example-project" in result.stderr


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_the_vm_is_deleted_after_an_interrupt(trial, sent):
    trial.write(own(max_restarts=3))
    (trial.folder / "hang").touch()
    # A test run that was started in the background hands on ignored signals.
    command = ["env", "--default-signal", "bash", "vm.sh"]
    with subprocess.Popen(
        command, cwd=trial.folder, env=trial.env, start_new_session=True
    ) as script:
        try:
            wait_for((trial.folder / "started").exists, "the job to start")
        finally:
            os.killpg(script.pid, sent)
    assert script.returncode > 128
    assert trial.verbs == "create scp scp scp scp ssh delete"


@pytest.mark.integration
@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_any_text_reaches_the_container(trial, locale):
    env, secret = {f"V{index}": text for index, text in enumerate(AWKWARD)}, "".join(AWKWARD)
    job = own(command=AWKWARD, env=env, secrets={"HF_TOKEN": "hf"}, mounts={"data": "/it's $a, b"})
    assert (
        trial.run(job, env={"HF_TOKEN": secret, "LC_ALL": locale}, volumes=VOLUMES).returncode == 0
    )
    assert trial.docker("--entrypoint") + trial.docker()[1:] == AWKWARD
    assert trial.docker("--env")[2:] == [*(f"{name}={env[name]}" for name in env), "HF_TOKEN"]
    assert words_in(trial.folder / "docker-secret") == [secret]
    assert trial.docker("--volume")[-1].endswith("/volume-data:/it's $a, b:ro")
    assert ",ro lab-data " in (trial.folder / "mounted").read_text()
    assert "plain" not in (trial.folder / "calls").read_text()
    assert not list((trial.folder / "local").iterdir())
    run(require("shellcheck"), trial.folder / "vm.sh")


@pytest.mark.integration
@pytest.mark.parametrize(
    ("job", "project", "missing"),
    [
        (own(secrets={"HF_TOKEN": "hf"}), "example-project", "HF_TOKEN"),
        (own(), None, "GOOGLE_PROJECT"),
    ],
)
def test_nothing_is_made_while_a_setting_is_missing(trial, monkeypatch, job, project, missing):
    monkeypatch.delenv(missing, raising=False)
    result = trial.run(job, project=project)
    assert result.returncode and f"{missing}: set it to" in result.stderr
    assert not (trial.folder / "calls").exists()


def test_an_example_brings_its_script(trial):
    assert trial.run(JaxSmoke()).returncode == 0
    folder, path, _ = trial.docker("--volume")[-1].split(":")
    assert trial.docker()[1] == f"{path}/jax_smoke.py"
    source = ROOT / "generators/jobs/programs/tpu/payload/jax_smoke.py"
    assert (trial.folder / folder / "jax_smoke.py").read_text() == source.read_text()


@pytest.mark.integration
def test_every_example_passes_shellcheck(tmp_path):
    scripts = [
        path for path in write_jobs(blueprint(), tmp_path / "jobs") if path.parent.name == "tpu-vm"
    ]
    assert len(scripts) == 4 and all(os.access(path, os.X_OK) for path in scripts)
    run(require("shellcheck"), *scripts)

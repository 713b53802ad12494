"""The command in a poor environment."""

import shutil

import pytest

from tests.rig.tools import ROOT, run

SITE = ROOT / "stacks/rocm.py"


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (f"clusterfit describe {SITE} >/dev/full", "No space left"),
        ("clusterfit --help >/dev/full", "No space left"),
        (f"mkdir gone && cd gone && rmdir ../gone && clusterfit describe {SITE}", "was deleted"),
    ],
    ids=["full", "full help", "deleted folder"],
)
def test_it_says_what_is_wrong_in_two_lines(tmp_path, script, said):
    result = run("sh", "-c", script, cwd=tmp_path, check=False)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 2), result.stderr
    assert said in result.stderr


def test_standard_output_need_not_be_utf_8(tmp_path):
    (tmp_path / "训练.sbatch").write_text("#!/bin/sh\n#SBATCH --nodes=99\n")
    env = {"PYTHONIOENCODING": "latin-1"}
    result = run("clusterfit", "check", SITE, "训练.sbatch", cwd=tmp_path, env=env, check=False)
    assert (result.returncode, result.stdout[:6]) == (1, "\\u8bad")


def test_a_slurm_project_starts_no_node(tmp_path):
    (tmp_path / "stacks").mkdir()
    shutil.copy(SITE, tmp_path / "stacks")
    (tmp_path / "node").write_text("#!/bin/sh\ntouch started\n")
    (tmp_path / "node").chmod(0o755)
    run("clusterfit", "synth", cwd=tmp_path, env={"JSII_NODE": tmp_path / "node"})
    assert not (tmp_path / "started").exists()

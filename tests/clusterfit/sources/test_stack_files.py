"""Loading stacks as people save them, and `describe`."""

import json
import os
import sys

import pytest

from clusterfit.sources.stacks import load_stack
from tests.rig.cli import clusterfit
from tests.rig.tools import ROOT, run

YAML = """\
kind: trainium
name: lab
region: us-west-2
kubernetes_version: 1.30
pools:
  - name: trn1
    instance_type: trn1.32xlarge
    zone: usw2-az4
    nodes: 2
tags: {audited: no, version: 1.10, until: 24:00:00}
"""
PYTHON = """\
from blueprints import BertPretrain, Ec2Pool, TrainiumBlueprint

print("hello")
blueprint = TrainiumBlueprint(
    name="lab",
    region="us-west-2",
    kubernetes_version="1.35",
    pools=[Ec2Pool(name="trn1", instance_type="trn1.32xlarge", zone="usw2-az4", nodes=2)],
    jobs=[
        BertPretrain(
            nodes=2,
        )
    ],
)
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unquoted_values_are_read_as_written(tmp_path, encoding):
    (tmp_path / "lab.yaml").write_text(YAML, encoding=encoding, newline="\r\n")
    blueprint = load_stack(tmp_path / "lab.yaml").blueprint
    assert blueprint.kubernetes_version == "1.30"
    assert blueprint.tags == {"audited": "no", "version": "1.10", "until": "24:00:00"}


def test_python_and_json_give_one_blueprint(tmp_path):
    (tmp_path / "lab.py").write_text(PYTHON)
    blueprint = load_stack(tmp_path / "lab.py").blueprint
    (tmp_path / "lab.json").write_text(blueprint.model_dump_json())
    assert load_stack(tmp_path / "lab.json").blueprint == blueprint


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.yaml", YAML.replace("nodes", "Nodes"), "a.yaml:9: error: pools[0].Nodes: Ec2Pool has"),
        ("a.yaml", YAML.replace("kind: trainium", "kind: Trainium"), 'fix: write "trainium"'),
        ("a.yaml", YAML.replace("kind: trainium\n", ""), "set kind to one of: eks, trainium"),
        ("a.yaml", YAML + "name: other\n", "a.yaml:11: error:"),
        ("a.yaml", "- 1", "not a blueprint"),
        ("a.yaml", "", "a.yaml"),
        ("a.yaml", "apiVersion: v1\nkind: Pod", "name the stack first"),
        ("a.json", '{"kind": ', "a.json:"),
        ("a.py", PYTHON.replace("  nodes=2", "  nodes=3"), "a.py:11: error: jobs[0].nodes: job"),
        ("a.py", PYTHON.replace("zone=", "zon="), "a.py:8: error: zon: Ec2Pool has no field"),
        ("a.py", PYTHON.replace("Ec2Pool, ", ""), "a.py:8: error: NameError: name 'Ec2Pool'"),
        ("a.py", "blueprint = (", "a.py:1: error: '(' was never closed"),
        ("a.py", "raise SystemExit", "a.py:1: error: SystemExit"),
        ("a.py", "blueprint = 1", "no blueprint named `blueprint`"),
    ],
)
def test_a_bad_file_gets_its_place_cause_and_repair(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    result = clusterfit("describe", tmp_path / name)
    assert (result.exit_code, result.stdout) == (2, "")
    assert expected in result.stderr
    assert "\n  fix: " in result.stderr


def test_a_stack_is_found_from_below_the_root_and_a_misspelt_one_is_corrected(monkeypatch):
    monkeypatch.chdir(ROOT / "docs")
    assert clusterfit("describe", "trainium").exit_code == 0
    assert 'fix: write "trainium"' in clusterfit("describe", "tranium").stderr


def test_a_stack_files_prints_stay_out_of_the_json(tmp_path):
    (tmp_path / "lab.py").write_text(PYTHON)
    described = json.loads(clusterfit("describe", tmp_path / "lab.py", "--format", "json").stdout)
    assert described["schema_version"] == 1
    assert described["pools"][0]["allocatable"]["cpu"] == "127610m"
    assert [(job["name"], job["nodes"]) for job in described["jobs"]] == [("bert", 2)]


def test_env_gives_the_hardware_facts():
    printed = clusterfit("describe", ROOT / "stacks/p5.py", "--format", "env").stdout
    assert printed == "INSTANCE_TYPE=p5.48xlarge\nNUM_NODES=4\nGPU_PER_NODE=8\nEFA_PER_NODE=32\n"


def test_env_never_guesses_between_pools():
    stack = ROOT / "stacks/tpu-multislice.py"
    assert "--pool" in clusterfit("describe", stack, "--format", "env").stderr
    assert "NUM_NODES=4" in clusterfit("describe", stack, "--format=env", "--pool=v6e-1").stdout


@pytest.mark.parametrize("path", sorted((ROOT / "stacks").glob("*.py")), ids=lambda path: path.stem)
def test_every_pool_and_job_is_shown(path):
    printed, facts = clusterfit("describe", path).stdout, load_stack(path).cluster
    names = [*(pool.name for pool in facts.pools), *(placed.job.name for placed in facts.jobs)]
    assert [name for name in names if f"│ {name} " not in printed] == []
    assert "\x1b" not in printed


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_follows_the_terminal_and_no_color(no_color, coloured):
    on_terminal = "import pty, sys; pty.spawn(sys.argv[1:])"
    env = {"TERM": "xterm", "NO_COLOR": no_color}
    command = [sys.executable, "-c", on_terminal, "clusterfit", "describe", "trainium"]
    assert ("\x1b[36m" in run(*command, cwd=ROOT, env=env).stdout) == coloured


def test_the_shell_completes_stack_names():
    words = {"COMP_WORDS": "clusterfit describe ro", "COMP_CWORD": "2"}
    env = {"_CLUSTERFIT_COMPLETE": "bash_complete", **words}
    assert run("clusterfit", cwd=ROOT, env=env).stdout == f"plain,rocm{os.linesep}"

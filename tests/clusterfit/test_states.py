"""A state is named after its stack's file, which may be renamed."""

import json
import shlex

import pytest

from tests.rig.cli import clusterfit
from tests.rig.tools import run

STACK = """\
kind: p5
name: lab
region: us-east-2
kubernetes_version: "1.35"
pools: [{name: h100, instance_type: p5.48xlarge, zone: use2-az1, nodes: 1}]
jobs: []
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stacks").mkdir()
    (tmp_path / "stacks/new.yaml").write_text(STACK)
    return tmp_path


def leave_state(project, *names):
    resources = [{"mode": "managed", "type": "aws_eks_cluster", "name": name} for name in names]
    (project / "terraform.old.tfstate").write_text(json.dumps({"resources": resources}))


def test_a_local_state_that_holds_the_cluster_is_refused_until_it_is_moved(project):
    leave_state(project, "lab")
    result = clusterfit("synth")
    assert result.exit_code == 2
    run(*shlex.split(result.stderr.rpartition(": ")[2]))
    assert (project / "terraform.new.tfstate").exists()
    result = clusterfit("synth")
    assert (result.exit_code, result.stderr) == (0, "")


@pytest.mark.parametrize(("names", "warned"), [((), False), (("another",), True)])
def test_another_state_gets_a_warning_if_it_holds_anything(project, names, warned):
    leave_state(project, *names)
    result = clusterfit("synth")
    assert (result.exit_code, "holds resources" in result.stderr) == (0, warned)


def test_a_state_in_a_bucket_is_refused_until_its_key_is_given(project):
    (project / "stacks/new.yaml").write_text(STACK + "state: {kind: s3, bucket: ours}\n")
    assert clusterfit("synth").exit_code == 0
    renamed = (project / "stacks/new.yaml").rename(project / "stacks/newer.yaml")
    result = clusterfit("synth")
    assert (result.exit_code, 'key to "clusterfit/new.tfstate"' in result.stderr) == (2, True)
    renamed.write_text(STACK + "state: {kind: s3, bucket: ours, key: clusterfit/new.tfstate}\n")
    assert clusterfit("synth").exit_code == 0


@pytest.mark.parametrize("ours_first", [False, True])
def test_another_apps_manifest_is_never_overwritten(project, ours_first):
    (project / "cdktf.out").mkdir()
    if ours_first:
        assert clusterfit("synth").exit_code == 0
    theirs = json.dumps({"version": "0.21.0", "stacks": {"theirs": {}}})
    (project / "cdktf.out/manifest.json").write_text(theirs)
    assert clusterfit("synth").exit_code == 2
    assert (project / "cdktf.out/manifest.json").read_text() == theirs

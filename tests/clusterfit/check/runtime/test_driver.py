import json

import pytest

from blueprints.eks.neuron_driver import DEFAULT_AMI_RELEASE
from tests.clusterfit.check.runtime.jobs import TRN1, expect, jobset, pod
from tests.rig.aws_stacks import cluster_of, pool, synthesized
from tests.rig.cli import clusterfit


def trainium(**fields):
    return cluster_of(pool("trn1.32xlarge"), **fields)


@pytest.mark.parametrize(
    ("tag", "fields", "expected"),
    [
        ("sdk2.20.0", {}, None),
        ("sdk2.30.0", {}, None),
        ("sdk2.32.0", {}, "unchecked: has the driver of Neuron 2.30, which may be too old"),
        ("sdk2.30.0", {"ami_release": "1.35.6-20260714"}, "error: refuses every older runtime"),
        ("sdk2.31.0", {"ami_release": "1.35.6-20260714"}, None),
        ("sdk2.30.0", {"ami_release": "1.35.9-20261101"}, "warning: Neuron 2.31 or later"),
        ("sdk2.33.0", {"ami_release": "1.35.9-20261101"}, None),
        ("sdk2.29.1", {"kubernetes_version": "1.37"}, "warning: (newest)"),
        ("sdk2.30.0", {"ami_release": "1.35.2-20260403"}, "error: needs that of 2.29 or later"),
        ("sdk2.31.0", {"ami_release": "1.35.2-20260403"}, "warning: set ami_release"),
        ("sdk2.30.0", {"ami_release": "1.35.3-20260409"}, "unchecked: driver of Neuron 2.29"),
        ("latest", {"ami_release": "1.35.6-20260714"}, None),
    ],
)
def test_an_image_is_held_against_the_amis_driver(tag, fields, expected):
    job = jobset(pod(image=f"train:{tag}", limits=TRN1), 1)
    expect("neuron-driver", job, expected, trainium(**fields))


def test_only_trainium_pools_get_the_default_ami(tmp_path):
    gpu = cluster_of(pool("p5.48xlarge"), name="gpu")
    groups = synthesized(tmp_path, trainium(), gpu)["resource"]["aws_eks_node_group"]
    releases = {name: group.get("release_version") for name, group in groups.items()}
    unpinned = dict.fromkeys(["lab_system", "gpu_system", "gpu_main"])
    assert releases == {"lab_main": "1.35.6-20260625", **unpinned}


def synth(tmp_path, **fields):
    path = tmp_path / "lab.json"
    path.write_text(json.dumps(trainium(**fields).model_dump(mode="json", exclude_none=True)))
    result = clusterfit("synth", str(path), "--out", str(tmp_path / "out"))
    assert result.exit_code == 0, result.output
    return result.stderr, (tmp_path / "out/jobs/lab/README.md").read_text()


@pytest.mark.parametrize("version", [min(DEFAULT_AMI_RELEASE), max(DEFAULT_AMI_RELEASE)])
def test_the_examples_suit_the_default_ami(tmp_path, version):
    assert DEFAULT_AMI_RELEASE[version].startswith(f"{version}.")
    said, runbook = synth(tmp_path, kubernetes_version=version)
    assert not said
    assert "fail at start" not in runbook


def test_synth_and_the_runbook_say_when_the_examples_will_not_start(tmp_path):
    said, runbook = synth(tmp_path, ami_release="1.35.6-20260714")
    assert 'warning: job "bert": the image\'s tag shows Neuron 2.29' in said
    assert runbook.count("**This job will fail at start:**") == 2

"""What a job's pods ask of a node, for how long, and as which kind."""

import pytest
import yaml
from pydantic import ValidationError

from blueprints import Ec2Pool, Job, P5Blueprint, Queue, TrainiumBlueprint
from blueprints.catalog.quantities import amount
from generators.jobs.stack import job_files

GPU = "nvidia.com/gpu"


def blueprint(instance_type="p5.48xlarge", job=(), **fields):
    kind = TrainiumBlueprint if instance_type.startswith("trn") else P5Blueprint
    return kind(
        name="lab",
        region="us-east-2",
        kubernetes_version="1.35",
        pools=[Ec2Pool(name="main", instance_type=instance_type, zone="use2-az1", nodes=4)],
        jobs=[Job(name="own", image="example.com/own:1", command="torchrun a.py", **dict(job))],
        **fields,
    )


def job_object(declared):
    return list(yaml.safe_load_all(job_files(declared)["own.yaml"]))[-1]


def task(**job):
    return job_object(blueprint(job=job))["spec"]["tasks"][0]


def resources(**job):
    return task(**job)["template"]["spec"]["containers"][0]["resources"]


def test_one_gpu_comes_with_an_eighth_of_the_node_and_no_efa():
    whole, one = resources()["requests"], resources(accelerators=1)
    assert one["requests"].keys() == {"cpu", "memory", GPU}
    for name in ("cpu", "memory"):
        eighth = amount(name, whole[name]) / 8
        assert amount(name, one["requests"][name]) == pytest.approx(eighth, rel=0.01)
    assert one["limits"] == {"memory": one["requests"]["memory"], GPU: "1"}


def test_a_shared_node_limits_shared_memory_and_processes():
    pod = task(accelerators=2)["template"]["spec"]
    container = pod["containers"][0]
    assert pod["volumes"][0]["emptyDir"]["sizeLimit"] == container["resources"]["limits"]["memory"]
    assert {"name": "PET_NPROC_PER_NODE", "value": "2"} in container["env"]


def test_accelerators_that_fill_nodes_are_those_nodes():
    assert task(accelerators=16) == task(nodes=2)


def test_given_amounts_win_over_the_share():
    asked = resources(accelerators=1, cpus=2.5, memory_gib=0.5)["requests"]
    assert asked == {"cpu": "2500m", "memory": "512Mi", GPU: "1"}


def test_the_timeout_is_the_pods_own_and_a_finished_job_goes():
    spec = job_object(blueprint(job={"timeout": "1h30m", "keep_for": "2d"}))["spec"]
    assert spec["tasks"][0]["template"]["spec"]["activeDeadlineSeconds"] == 5400
    assert spec["ttlSecondsAfterFinished"] == 172800


@pytest.mark.parametrize(
    ("job", "fields", "kind"),
    [
        ({}, {}, "Job"),
        ({"operator": "jobset"}, {}, "JobSet"),
        ({"priority": "low"}, {}, "JobSet"),
        ({}, {"queues": [Queue(name="a", min_accelerators=8)]}, "JobSet"),
        ({"operator": "ray"}, {}, "RayJob"),
    ],
)
def test_the_kind_under_volcano(job, fields, kind):
    assert job_object(blueprint(job=job, **fields))["kind"] == kind


@pytest.mark.parametrize(
    ("instance_type", "job", "repair"),
    [
        ("p5.48xlarge", {"accelerators": 12}, "set accelerators to 16"),
        ("p5.48xlarge", {"accelerators": 40}, "set the job's accelerators to 32"),
        ("p5.48xlarge", {"accelerators": 8, "nodes": 1}, "keep only one"),
        ("p5.48xlarge", {"cpus": 192}, "set cpus to 191 or less"),
        ("p5.48xlarge", {"timeout": 90}, "such as 90m"),
        ("p5.48xlarge", {"timeout": "0s"}, "from 1s"),
        ("p5.48xlarge", {"operator": "trainjob", "max_restarts": 1}, "set operator to"),
        ("p5.48xlarge", {"operator": "ray", "keep_for": "1h"}, "remove keep_for"),
        ("p5.48xlarge", {"max_restarts": 2**31}, "less than"),
        ("trn1.32xlarge", {"accelerators": 2}, "set accelerators to 1 or 16"),
    ],
)
def test_refusals(instance_type, job, repair):
    with pytest.raises(ValidationError, match=repair):
        blueprint(instance_type, job)


def test_a_queues_cap_counts_chips_and_not_nodes():
    declared = blueprint(job={"accelerators": 2}, queues=[Queue(name="a", max_accelerators=2)])
    assert declared.resolve().jobs[0].chips_per_pod == 2

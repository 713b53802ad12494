"""Other people's manifests, each on suitable hardware. Every error listed here has been read."""

from collections import Counter

import pytest

from blueprints import (
    Ec2Pool,
    Existing,
    GcsVolume,
    P5Blueprint,
    TpuBlueprint,
    TpuPool,
    TrainiumBlueprint,
)
from clusterfit.check import check_paths
from tests.clusterfit.check.kinds import OTHER_KINDS
from tests.rig.tools import shared_folder

P5, TRN1, TRN2 = "p5.48xlarge", "trn1.32xlarge", "trn2.48xlarge"
V4, V6E, X7 = "ct4p-hightpu-4t", "ct6e-standard-4t", "tpu7x-standard-4t"
CLAIM, SELECTOR, QUEUE = "claim-missing", "selector-unmatched", "queue-missing"
ACCOUNT, SCHEDULER, FIELD = "service-account-missing", "scheduler-missing", "field-invalid"
LARGE = "resource-too-large"
# Ray's head asks for more than a system node has, and does not tolerate the TPU nodes' taint.
HEAD = ["taint-not-tolerated", LARGE]

CORPUS = {
    "aws/deployment-trn2-vllm": (TRN2, [SCHEDULER, SELECTOR, CLAIM]),
    "aws/deployment-vllm-decode": (P5, []),
    "aws/job-neuron-flux-compile": (TRN1, [SCHEDULER, SELECTOR, CLAIM]),
    "aws/job-nvrx-async-ckpt": (P5, [SELECTOR]),
    "aws/jobset-jax-gpu": (P5, [ACCOUNT, FIELD]),
    "aws/lws-trn1-llama3-405b": (TRN1, [SELECTOR] * 2),
    "aws/mpijob-deepep": (P5, []),
    "aws/mpijob-nccl-tests": (P5, []),
    "aws/mpijob-trn1-llama2": (TRN1, [CLAIM]),
    "aws/pod-grpo-single-node": (P5, [CLAIM]),
    "aws/pod-neuron-tokenize": (TRN1, []),
    "aws/pytorchjob-fsdp-llama3-8b": (P5, []),
    "aws/pytorchjob-fsdp-template": (P5, [CLAIM]),
    "aws/pytorchjob-megatron-gpt3": (P5, [CLAIM]),
    "aws/pytorchjob-mnist-nccl": (P5, []),
    "aws/pytorchjob-neuron-llama3": (TRN1, []),
    "aws/pytorchjob-vjepa2": (P5, [FIELD, "node-rank", "coordinator-address", LARGE, CLAIM]),
    "aws/raycluster-trn1-llama2": (TRN1, [SELECTOR, CLAIM] * 2),
    "aws/raycluster-verl": (P5, [SELECTOR, CLAIM] * 2),
    "aws/rayjob-nemo-rl": (P5, [SELECTOR, SELECTOR, CLAIM]),
    "aws/trainjob-pointworld": (P5, []),
    "aws/trainjob-volcano": (P5, []),
    "aws/volcano-basic": (P5, []),
    "aws/volcano-mpi": (P5, []),
    "aws/volcano-trn1-mlp": (TRN1, [SELECTOR]),
    "tpu/deployment-7x-vllm": (f"{X7} 2x2x1", []),
    "tpu/deployment-v5e-optimum-2x4": ("ct5lp-hightpu-8t 2x4", []),
    "tpu/deployment-v5e-saxml-1x1": ("ct5lp-hightpu-1t 1x1", []),
    "tpu/job-7x-all-gather-2x2x2": (f"{X7} 2x2x2", []),
    "tpu/job-7x-collectives-2x2x4": (f"{X7} 2x2x4", [QUEUE]),
    "tpu/job-v5e-jetstream": ("ct5lp-hightpu-8t 2x4", []),
    "tpu/job-v6e-gemma3-1x1": ("ct6e-standard-1t 1x1", [ACCOUNT]),
    "tpu/jobset-7x-dynamic-slicing": (f"{X7} 4x4x4", []),
    "tpu/jobset-7x-llama3-70b": (f"{X7} 4x4x4", []),
    "tpu/jobset-v6e-gemma3-2x4": (f"{V6E} 2x4", [ACCOUNT, SELECTOR]),
    "tpu/jobset-v6e-kueue": (f"{V6E} 4x4", [QUEUE]),
    "tpu/jobset-v6e-multislice": (f"{V6E} 4x4", [QUEUE]),
    "tpu/jobset-v6e-queued": (f"{V6E} 4x4", [QUEUE, SELECTOR]),
    "tpu/lws-v6e-pathways": (f"{V6E} 4x4", []),
    "tpu/pod-7x-hbm": (f"{X7} 2x2x1", []),
    "tpu/pod-7x-placeholders": (f"{X7} 2x2x1", []),
    "tpu/raycluster-v4-multihost": (f"{V4} 2x2x2", [*HEAD, LARGE]),
    "tpu/raycluster-v6e-maxtext": (f"{V6E} 4x4", HEAD),
    "tpu/rayjob-v6e-multihost": (f"{V6E} 4x4", [*HEAD, LARGE]),
    "tpu/rayjob-v6e-single-host": (f"{V6E} 2x2", [*HEAD, LARGE]),
}


def suitable(hardware):
    common = {"name": "theirs", "existing": Existing(kinds=OTHER_KINDS), "jobs": []}
    machine, _, topology = hardware.partition(" ")
    if topology:
        return TpuBlueprint(
            project="example-project",
            zone="us-east5-b",
            scheduler="kueue",
            pools=[TpuPool(name="main", machine_type=machine, topology=topology, slices=2)],
            volumes=[GcsVolume(name="data", bucket="example-data")],
            **common,
        )
    return (P5Blueprint if machine == P5 else TrainiumBlueprint)(
        region="us-west-2",
        kubernetes_version="1.35",
        pools=[Ec2Pool(name="main", instance_type=machine, zone="usw2-az1", nodes=8)],
        operators=["jobset", "pytorchjob"],
        **common,
    )


@pytest.mark.parametrize("name", CORPUS)
def test_only_the_errors_that_are_true(name):
    hardware, expected = CORPUS[name]
    report = check_paths([shared_folder("corpus") / f"{name}.yaml"], suitable(hardware).resolve())
    assert report.checked >= 1
    assert Counter(each.rule for each in report.errors) == Counter(expected), report.as_text()

"""Other people's manifests, each with the hardware that it was written for."""

from blueprints import (
    Ec2Pool,
    Existing,
    FsxScratch,
    GcsVolume,
    P5Blueprint,
    TpuBlueprint,
    TpuPool,
    TrainiumBlueprint,
)
from tests.clusterfit.check.kinds import OTHER_KINDS
from tests.rig.tools import shared_folder

P5, TRN1, TRN2 = "p5.48xlarge", "trn1.32xlarge", "trn2.48xlarge"
V4, V6E, X7 = "ct4p-hightpu-4t", "ct6e-standard-4t", "tpu7x-standard-4t"

HARDWARE = {
    "aws/deployment-trn2-vllm": TRN2,
    "aws/deployment-vllm-decode": P5,
    "aws/job-neuron-flux-compile": TRN1,
    "aws/job-nvrx-async-ckpt": P5,
    "aws/jobset-jax-gpu": P5,
    "aws/lws-trn1-llama3-405b": TRN1,
    "aws/mpijob-deepep": P5,
    "aws/mpijob-nccl-tests": P5,
    "aws/mpijob-trn1-llama2": TRN1,
    "aws/pod-grpo-single-node": P5,
    "aws/pod-neuron-tokenize": TRN1,
    "aws/pytorchjob-fsdp-llama3-8b": P5,
    "aws/pytorchjob-fsdp-template": P5,
    "aws/pytorchjob-megatron-gpt3": P5,
    "aws/pytorchjob-mnist-nccl": P5,
    "aws/pytorchjob-neuron-llama3": TRN1,
    "aws/pytorchjob-vjepa2": P5,
    "aws/raycluster-trn1-llama2": TRN1,
    "aws/raycluster-verl": P5,
    "aws/rayjob-nemo-rl": P5,
    "aws/trainjob-pointworld": P5,
    "aws/trainjob-volcano": P5,
    "aws/volcano-basic": P5,
    "aws/volcano-mpi": P5,
    "aws/volcano-trn1-mlp": TRN1,
    "tpu/deployment-7x-vllm": f"{X7} 2x2x1",
    "tpu/deployment-v5e-optimum-2x4": "ct5lp-hightpu-8t 2x4",
    "tpu/deployment-v5e-saxml-1x1": "ct5lp-hightpu-1t 1x1",
    "tpu/job-7x-all-gather-2x2x2": f"{X7} 2x2x2",
    "tpu/job-7x-collectives-2x2x4": f"{X7} 2x2x4",
    "tpu/job-v5e-jetstream": "ct5lp-hightpu-8t 2x4",
    "tpu/job-v6e-gemma3-1x1": "ct6e-standard-1t 1x1",
    "tpu/jobset-7x-dynamic-slicing": f"{X7} 4x4x4",
    "tpu/jobset-7x-llama3-70b": f"{X7} 4x4x4",
    "tpu/jobset-v6e-gemma3-2x4": f"{V6E} 2x4",
    "tpu/jobset-v6e-kueue": f"{V6E} 4x4",
    "tpu/jobset-v6e-multislice": f"{V6E} 4x4",
    "tpu/jobset-v6e-queued": f"{V6E} 4x4",
    "tpu/lws-v6e-pathways": f"{V6E} 4x4",
    "tpu/pod-7x-hbm": f"{X7} 2x2x1",
    "tpu/pod-7x-placeholders": f"{X7} 2x2x1",
    "tpu/raycluster-v4-multihost": f"{V4} 2x2x2",
    "tpu/raycluster-v6e-maxtext": f"{V6E} 4x4",
    "tpu/rayjob-v6e-multihost": f"{V6E} 4x4",
    "tpu/rayjob-v6e-single-host": f"{V6E} 2x2",
}


def path_of(name):
    return shared_folder("corpus") / f"{name}.yaml"


def pool_for(hardware, name="main", nodes=8, slices=2):
    machine, _, topology = hardware.partition(" ")
    if topology:
        return TpuPool(name=name, machine_type=machine, topology=topology, slices=slices)
    return Ec2Pool(name=name, instance_type=machine, zone="usw2-az1", nodes=nodes)


def suitable(hardware, pools=None):
    """A stack with that hardware, one queue, one volume and every operator."""
    common = {
        "name": "theirs",
        "pools": pools or [pool_for(hardware)],
        "existing": Existing(kinds=OTHER_KINDS),
        "jobs": [],
    }
    if " " in hardware:
        return TpuBlueprint(
            project="example-project",
            zone="us-east5-b",
            scheduler="kueue",
            volumes=[GcsVolume(name="data", bucket="example-data")],
            **common,
        )
    return (P5Blueprint if hardware == P5 else TrainiumBlueprint)(
        region="us-west-2",
        kubernetes_version="1.35",
        operators=["jobset", "pytorchjob"],
        volumes=[FsxScratch(name="data", size_gib=1200)],
        **common,
    )

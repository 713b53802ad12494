"""What each GPU example runs, on any cloud."""

from blueprints.examples.fuji import AxlearnFuji
from blueprints.examples.gpu import LlamaFsdp, NcclAllReduce
from blueprints.gke.fabric import RDMA
from blueprints.resolved.placement import Placement
from generators.jobs.pod import Images, Program, Run
from generators.jobs.programs import torch_examples
from generators.jobs.programs.gpu import axlearn

# Smaller tensors time NCCL's latency rather than the network.
_NCCL_TENSOR_MIB = 2048


def example_runs(placement: Placement, images: Images) -> list[Run]:
    job = placement.job
    if isinstance(job, LlamaFsdp):
        return [Run(placement, torch_examples.llama(placement, job, images.mirror))]
    if isinstance(job, AxlearnFuji):
        return [Run(placement, axlearn.program(placement, job, images))]
    assert isinstance(job, NcclAllReduce)
    return [Run(placement, _all_reduce(placement, job, images.mirror))]


def _all_reduce(placement: Placement, job: NcclAllReduce, mirror: str | None) -> Program:
    pool = placement.pool
    # One node sends nothing over the network.
    fabric = pool.fabric if placement.nodes > 1 else None
    options = {
        "device": "cuda",
        "chips": placement.chips_per_pod,
        "efa": pool.efa if fabric else 0,
        "rdma": RDMA.devices if fabric == "rdma" else None,
        "mib": _NCCL_TENSOR_MIB,
        "min_gb_per_second": job.least_bandwidth(pool) if fabric else job.min_gb_per_second,
    }
    return torch_examples.torchrun(placement, mirror, "all_reduce.py", options)

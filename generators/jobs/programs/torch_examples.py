"""What the pods of each PyTorch example run."""

from collections.abc import Mapping
from pathlib import Path

from blueprints.examples.gpu import LlamaFsdp, NcclAllReduce
from blueprints.examples.llama import MODELS
from blueprints.resolved.placement import Placement
from generators.jobs.pod import FILES_PATH, Program, example_image
from generators.jobs.programs.torch import EXAMPLE_CACHES, torch_env

# Smaller tensors time NCCL's latency rather than the network.
_NCCL_TENSOR_MIB = 2048


def payload(name: str) -> str:
    return (Path(__file__).parent / "payload" / name).read_text(encoding="utf-8")


def all_reduce(placement: Placement, mirror: str | None) -> Program:
    job, pool = placement.job, placement.pool
    # One node sends nothing over the network.
    efa = pool.efa if placement.nodes > 1 else 0
    options: dict[str, object] = {"device": "neuron", "chips": pool.chips, "efa": efa}
    if isinstance(job, NcclAllReduce):
        least = job.least_bandwidth(pool) if efa else job.min_gb_per_second
        options |= {"device": "cuda", "mib": _NCCL_TENSOR_MIB, "min_gb_per_second": least}
    return torchrun(placement, mirror, "all_reduce.py", options)


def llama(placement: Placement, job: LlamaFsdp, mirror: str | None) -> Program:
    run = {"steps": job.steps, "batch_size": job.batch_size, "data_dir": job.data_dir}
    return torchrun(placement, mirror, "llama_fsdp.py", {**MODELS[job.model]._asdict(), **run})


def torchrun(
    placement: Placement, mirror: str | None, script: str, options: Mapping[str, object]
) -> Program:
    given = {name.replace("_", "-"): value for name, value in options.items() if value is not None}
    flags = [f"--{name}={value}" for name, value in given.items()]
    return Program(
        image=example_image(placement.job, mirror),
        command=["torchrun", f"{FILES_PATH}/{script}", *flags],
        env={**torch_env(placement), **EXAMPLE_CACHES},
        files={script: payload(script)},
    )

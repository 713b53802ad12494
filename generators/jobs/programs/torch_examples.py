"""What the pods of each PyTorch example run."""

from collections.abc import Mapping
from pathlib import Path

from blueprints.examples.gpu import LlamaFsdp, NcclAllReduce
from blueprints.examples.llama import MODELS
from blueprints.examples.neuron import BertPretrain
from blueprints.resolved.placement import Placement
from generators.jobs.pod import FILES_PATH, Program, example_image
from generators.jobs.programs.torch import EXAMPLE_CACHES, torch_env

BERT_SCRIPT = "bert.py"
BERT_ENV = {"NEURON_CC_FLAGS": "--model-type=transformer"}

# Smaller tensors time NCCL's latency rather than the network.
_NCCL_TENSOR_MIB = 2048
# The first steps have graphs of their own, until the gradients and the moments exist.
_PRECOMPILE_STEPS = 5
_NODE_CACHE = "/var/cache/neuron"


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
    return _torchrun(placement, mirror, "all_reduce.py", options)


def bert(
    placement: Placement, job: BertPretrain, mirror: str | None, *, precompile: bool = False
) -> Program:
    options = {
        "steps": _PRECOMPILE_STEPS if precompile else job.steps,
        "batch_size": job.batch_size,
        "accumulation_steps": job.accumulation_steps,
        "data_dir": job.data_dir,
        "checkpoint_dir": None if precompile else job.checkpoint_dir,
    }
    program = _torchrun(placement, mirror, BERT_SCRIPT, options)
    cache = job.cache_dir or f"{_NODE_CACHE}/{placement.namespace}"
    return program._replace(
        command=["neuron_parallel_compile", *program.command] if precompile else program.command,
        env={**program.env, **BERT_ENV, "NEURON_COMPILE_CACHE_URL": cache},
        node_folders=() if job.cache_dir else (cache,),
    )


def llama(placement: Placement, job: LlamaFsdp, mirror: str | None) -> Program:
    run = {"steps": job.steps, "batch_size": job.batch_size, "data_dir": job.data_dir}
    return _torchrun(placement, mirror, "llama_fsdp.py", {**MODELS[job.model]._asdict(), **run})


def _torchrun(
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

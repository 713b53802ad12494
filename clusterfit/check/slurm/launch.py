"""Whether srun, torchrun and the ranks' threads agree with the allocation."""

from collections.abc import Iterator

from clusterfit.check.slurm.allocation import Grant
from clusterfit.check.slurm.rules import (
    COORDINATOR_ADDRESS,
    GANG_TOO_LARGE,
    THREADS_OVERSUBSCRIBED,
    WORLD_SIZE,
)
from clusterfit.check.slurm.shares import GPU_OPTIONS
from clusterfit.check.slurm.workers import Worker
from clusterfit.findings import Result, Unchecked
from clusterfit.launch.shell import Word
from clusterfit.launch.torchrun import Torchrun, is_loopback

_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_VISIBLE = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_ALL_NODES = 'set --nnodes="$SLURM_NNODES"'


def step_faults(worker: Worker, grant: Grant) -> Iterator[Result]:
    step = worker.step
    if step.nodes and grant.nodes and step.nodes > grant.nodes:
        # A script that names no number of nodes may be given one on sbatch's command line.
        certain = "nodes" in grant.request and not worker.command.conditional
        yield (GANG_TOO_LARGE.error if certain else GANG_TOO_LARGE.warning)(
            step.line,
            f"srun asks for {step.nodes} nodes, and the job has {grant.nodes}",
            f"remove srun's --nodes, or ask sbatch for --nodes={step.nodes}",
        )


def torchrun_faults(worker: Worker, grant: Grant, alone: bool) -> Iterator[Result]:
    """`alone` says that the script has no other torchrun, which might use what this one leaves."""
    if torchrun := worker.torchrun:
        yield from _node_faults(torchrun, worker, grant, alone)
        yield from _process_faults(torchrun, worker, grant, alone)
        yield from _rank_faults(torchrun, worker)
        yield from _address_faults(torchrun, worker)


def _fault(worker: Worker, line: int, message: str, fix: str) -> Result:
    report = WORLD_SIZE.warning if worker.command.conditional else WORLD_SIZE.error
    return report(line, message, fix)


def _line(word: Word | None, torchrun: Torchrun) -> int:
    return word.line if word and word.line > 1 else torchrun.line


def _node_faults(torchrun: Torchrun, worker: Worker, grant: Grant, alone: bool) -> Iterator[Result]:
    line, step = _line(torchrun.nnodes, torchrun), worker.step
    if not torchrun.nodes or not grant.nodes:
        unknown = "the job gets" if torchrun.nodes else "torchrun expects"
        yield Unchecked(line, f"only the run can tell how many nodes {unknown}")
        return
    fewest, most = torchrun.nodes
    expects = f"torchrun expects {_nodes(fewest, most)}"
    if fewest > max(grant.nodes, step.tasks or grant.tasks or 0):
        message = f"{expects}, and the job has {grant.nodes}, so it waits for ever"
        yield _fault(worker, line, message, f"{_ALL_NODES}, or ask for --nodes={fewest}")
    elif step.by == "script" and alone and grant.nodes > 1 and fewest > 1:
        message = f"{expects}, but without srun it starts only on the first"
        yield _fault(worker, torchrun.line, message, "start it with srun --ntasks-per-node=1")
    elif step.tasks is None:
        yield Unchecked(line, "only the run can tell how many copies of torchrun start")
    elif step.nodes == grant.nodes and step.tasks > most:
        yield _surplus(torchrun, worker, f"{expects}, and srun starts {step.tasks} copies of it")
    elif alone and most < grant.nodes and (step.by == "script" or most > 1):
        message = f"{expects}, and the job has {grant.nodes}, so the rest are idle"
        yield WORLD_SIZE.warning(line, message, f"{_ALL_NODES} and start it with srun")


def _nodes(fewest: int, most: int) -> str:
    if fewest != most:
        return f"{fewest} to {most} nodes"
    return "1 node" if most == 1 else f"{most} nodes"


def _surplus(torchrun: Torchrun, worker: Worker, message: str) -> Result:
    line = _line(torchrun.nnodes, torchrun)
    fix = _ALL_NODES if worker.step.tasks_per_node == 1 else "set --ntasks-per-node=1"
    if torchrun.nodes == (1, 1):
        return WORLD_SIZE.warning(line, f"{message}, which do not train together", fix)
    return _fault(worker, line, message, fix)


def _process_faults(
    torchrun: Torchrun, worker: Worker, grant: Grant, alone: bool
) -> Iterator[Result]:
    line, gpus = _line(torchrun.nproc_per_node, torchrun), grant.gpus
    processes = torchrun.processes(gpus)
    if gpus == 0:
        return
    if processes is None or gpus is None:
        yield Unchecked(line, "only the run can tell whether torchrun has a process for each GPU")
        return
    message = f"torchrun starts {processes} processes a node, and the job has {gpus} GPUs on each"
    fix = f"set --nproc_per_node={gpus}"
    narrowed = any(name in worker.command.env for name in _VISIBLE)
    only_user = alone and worker.step.tasks_per_node == 1 and not narrowed
    if processes > gpus and any(grant.request[name] for name in GPU_OPTIONS):
        yield _fault(worker, line, message, fix)
    elif processes > gpus:
        yield WORLD_SIZE.warning(line, message, fix)
    elif processes < gpus and grant.exact_gpus and only_user:
        yield WORLD_SIZE.warning(line, message, f"{fix}, or ask for fewer GPUs")


def _rank_faults(torchrun: Torchrun, worker: Worker) -> Iterator[Result]:
    """A static rendezvous needs each node to bring a rank of its own."""
    rank, copies = torchrun.node_rank, worker.step.tasks or 0
    if torchrun.backend != "static" or copies < 2 or (torchrun.nodes or (1, 1))[0] < 2:
        return
    same = rank is None or rank.known or rank.gaps in [("SLURM_NODEID",), ("SLURM_PROCID",)]
    if same and not (rank and rank.nested_gaps) and (rank or torchrun.complete):
        message = "every node gets the same node rank, since " + (
            f"{rank.text} is settled before srun starts" if rank else "none is given"
        )
        fix = "use --rdzv_backend=c10d, or expand $SLURM_NODEID within srun bash -c '...'"
        yield _fault(worker, _line(rank, torchrun), message, fix)


def _address_faults(torchrun: Torchrun, worker: Worker) -> Iterator[Result]:
    several = (worker.step.nodes or 0) > 1 and (torchrun.nodes or (1, 1))[0] > 1
    if not several or torchrun.backend not in ("static", "c10d"):
        return
    endpoint = torchrun.endpoint
    if torchrun.standalone:
        given = "--standalone"
    elif endpoint and is_loopback(endpoint.raw.rsplit(":", 1)[0]):
        given = f"the address {endpoint.text[:200]}"
    elif endpoint is None and torchrun.complete:
        given = "no --rdzv_endpoint"
    else:
        return
    yield (
        COORDINATOR_ADDRESS.warning if worker.command.conditional else COORDINATOR_ADDRESS.error
    )(
        _line(endpoint, torchrun),
        f"torchrun is given {given}, so each node looks for the others on itself",
        'pass --rdzv_backend=c10d --rdzv_endpoint="$(scontrol show hostnames | head -n 1):29500"'
        + (" instead" if endpoint or torchrun.standalone else ""),
    )


def thread_faults(worker: Worker, grant: Grant) -> Iterator[Result]:
    processes = worker.torchrun.processes(grant.gpus) if worker.torchrun else 1
    ranks = (processes or 1) * (worker.step.tasks_per_node or 1)
    for name in [name for name in _THREADS if name in worker.command.env]:
        word = worker.command.env[name]
        threads = word.holding(word.raw.partition(",")[0]).integer
        if threads is None or grant.cpus is None:
            yield Unchecked(word.line, f"only the run can tell whether {name} suits the CPUs")
        elif threads > 1 and ranks * threads > grant.cpus:
            each = f" for each of {ranks} ranks is {ranks * threads} threads" if ranks > 1 else ""
            message = f"{name}={threads}{each}, and the job has {grant.cpus} CPUs on a node"
            fix = f"set {name}={max(1, grant.cpus // ranks)}"
            yield THREADS_OVERSUBSCRIBED.warning(word.line, message, fix)

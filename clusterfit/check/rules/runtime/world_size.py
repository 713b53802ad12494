"""The numbers of nodes and processes that a launcher is told of, against what the job has."""

from collections.abc import Iterator

from blueprints.catalog.quantities import GPU, NEURON, NEURON_CORE
from clusterfit.check.context import Context
from clusterfit.check.rules.runtime.hardware import pools_of
from clusterfit.findings import Result, Rule, Unchecked
from clusterfit.kubernetes.workload import Workload
from clusterfit.launch.peers import attendances, meetings_of
from clusterfit.launch.processes import Process, processes
from clusterfit.launch.rendezvous import AXLEARN, JAX, PYTORCH, Meeting, meetings
from clusterfit.launch.shell import Command
from clusterfit.launch.torchrun import Torchrun

_OWN_HOSTS = (
    "--oversubscribe",
    "-oversubscribe",
    "--host",
    "-host",
    "-H",
    "--hostfile",
    "-hostfile",
)
_SPLITS_CORES = ("NEURON_LOGICAL_NC_CONFIG", "NEURON_RT_VIRTUAL_CORE_SIZE")


def _check(workload: Workload, context: Context) -> Iterator[Result]:
    for meeting in meetings(workload):
        yield from _nodes(workload, meeting)
    for process in processes(workload):
        if line := process.launch.unread_line:
            yield Unchecked(line, "the inline script could not be followed past this line")
        for run in process.launch.torchruns:
            yield from _per_node(process, run, context)
        for command in process.launch.commands if workload.launcher == "mpi" else ():
            yield from _mpirun(workload, process, command)


def _nodes(workload: Workload, meeting: Meeting) -> Iterator[Result]:
    size, line = meeting.size, meeting.line_of(meeting.size)
    sizes = attendances(workload, meeting)
    if meeting.members is None or sizes is None:
        if size.word and size.word.raw:
            yield Unchecked(line, f"{size} could not be compared with the number of pods")
        elif sizes and meeting.launcher == AXLEARN:
            yield from _axlearn_without_size(meeting, sizes[0], workload)
        return
    (least, most), pods = meeting.members, sizes[0]
    if any(least <= number * each <= most for number in sizes for each in _per_pod(meeting)):
        return
    told = f"{meeting.launcher} is given {size}, but the job has {pods} pod{'s' * (pods != 1)}"
    fix = f"set {size.name} to {pods}" + (
        f", or run {least} pod{'s' * (least != 1)}" if least > 0 else ""
    )
    if most == 1 and meeting.address.word is None:
        # A run on one node may be a test or a preparation for the run on all of them.
        only = all(each.members == (1, 1) for each in meetings_of(workload, meeting.process))
        if only and workload.cooperative and not meeting.command.conditional:
            yield WORLD_SIZE.warning(line, f"{told}, so each of them trains alone", fix)
    elif most == 1 and not workload.cooperative:
        return
    elif least > pods == 1 and not workload.cooperative:
        yield Unchecked(line, f"{size} counts nodes that are not in this {workload.kind}")
    else:
        doubtful = meeting.command.conditional or meeting.launcher == PYTORCH
        spare = least < most < pods
        joined = least > pods and not workload.cooperative
        report = WORLD_SIZE.warning if doubtful or spare or joined else WORLD_SIZE.error
        outcome = "it waits for the rest" if least > pods else "some of them cannot join"
        yield report(line, f"{told}, so {outcome}", fix)


def _per_pod(meeting: Meeting) -> set[int]:
    """How many members one pod may be: JAX and PyTorch programs may start one for each device."""
    if meeting.launcher not in (JAX, PYTORCH):
        return {1}
    devices = meeting.process.devices
    return {1, devices} if devices and meeting.launcher == JAX else set(range(1, 129))


def _axlearn_without_size(meeting: Meeting, pods: int, workload: Workload) -> Iterator[Result]:
    backend = meeting.command.option("--jax_backend")
    if not meeting.complete or backend is None or backend.raw not in ("gpu", "cpu"):
        return
    fix = f"pass --num_processes={pods}, --process_id and --distributed_coordinator"
    if meeting.address.word or meeting.rank.word:
        yield WORLD_SIZE.error(meeting.line, "AXLearn is given no --num_processes", fix)
    elif pods > 1 and workload.cooperative:
        message = f"AXLearn is given no --num_processes, so each of the {pods} pods trains alone"
        yield WORLD_SIZE.warning(meeting.line, message, fix)


def neuron_cores(process: Process, context: Context) -> int | None:
    """The most NeuronCores that the container can have."""
    if process.accelerator != NEURON:
        return process.devices if process.accelerator == NEURON_CORE else None
    pools = pools_of(process, context)
    per_chip = max(
        (pool.allocatable.get(NEURON_CORE, 0) // pool.chips for pool in pools), default=0
    )
    split = per_chip > 2 and any(name in process.launch.env for name in _SPLITS_CORES)
    return (process.devices or 0) * per_chip * (2 if split else 1) or None


def _per_node(process: Process, run: Torchrun, context: Context) -> Iterator[Result]:
    on_gpus = process.accelerator == GPU
    devices = process.devices if on_gpus else neuron_cores(process, context)
    if not devices:
        return
    word, count = run.nproc_per_node, run.processes(devices if on_gpus else None)
    line = word.line if word else run.line
    has = f"the container has {devices} {'GPU' if on_gpus else 'NeuronCore'}{'s' * (devices != 1)}"
    fix = f"pass --nproc_per_node={devices}"
    if count is None:
        if word and word.raw == "auto":
            message = f'torchrun takes "auto" for the number of CPUs on Neuron, but {has}'
            yield WORLD_SIZE.warning(run.line, message, fix)
        elif word and not word.known:
            yield Unchecked(
                line, f"--nproc_per_node={word.text} could not be compared with devices"
            )
        return
    message = f"torchrun starts {count} process{'es' * (count != 1)} (--nproc_per_node), but {has}"
    if count > devices:
        doubtful = run.command.conditional or process.container.privileged
        yield (WORLD_SIZE.warning if doubtful else WORLD_SIZE.error)(line, message, fix)
    elif count < devices and on_gpus and not run.command.conditional and (count > 1 or not word):
        yield WORLD_SIZE.warning(line, f"{message}, so some stay idle", f"{fix}, or request fewer")


def _mpirun(workload: Workload, process: Process, command: Command) -> Iterator[Result]:
    if command.program not in ("mpirun", "mpiexec"):
        return
    ranks = _first(command, ("-np", "--np", "-n", "--n"))
    per_node = _first(command, ("-N", "-npernode", "--npernode"))
    slots = per_node or (workload.processes_per_node and workload.processes_per_node.value)
    hosts = [pods.total for pods in workload.pod_sets if pods is not process.pods]
    if any(
        word.raw in _OWN_HOSTS or ":" in word.raw[:4] or "OVERSUB" in word.raw.upper()
        for word in command.words
    ):
        return
    if not (ranks and slots and ranks.isdecimal() and slots.isdecimal()) or None in hosts:
        return
    # The launcher can be made a worker too, which only makes sense if it has devices like theirs.
    nodes = sum(filter(None, hosts))
    accelerated = any(other.accelerator for other in processes(workload))
    most = (nodes + bool(process.accelerator or not accelerated)) * int(slots[:9])
    if int(ranks[:9]) > most:
        yield WORLD_SIZE.error(
            command.line,
            f"mpirun is given -np {ranks}, but {nodes} workers have {slots} slots each",
            f"pass -np {nodes * int(slots[:9])}, or add workers",
        )


def _first(command: Command, options: tuple[str, ...]) -> str | None:
    """mpirun's own value for an option: the program that it starts may have the same option."""
    pairs = zip(command.words, command.words[1:], strict=False)
    for previous, (option, value) in zip((command.words[0], *command.words), pairs, strict=False):
        if option.raw in options:
            return value.raw
        if option is not command.words[0] and "-" not in (option.raw[:1], previous.raw[:1]):
            break
    return None


WORLD_SIZE = Rule(
    "world-size",
    "A launcher is told of another number of nodes than the job has pods, or starts another "
    "number of processes than the container has devices.",
    "Make --nnodes, --num_processes or -np follow the replicas, and --nproc_per_node the devices.",
    "https://github.com/pytorch/pytorch/pull/116304",
    check=_check,
)

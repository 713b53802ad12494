"""How a job's processes are told to find each other, whichever launcher starts them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from clusterfit.kubernetes.workload import PodSet, Workload
from clusterfit.launch.memo import for_latest_workload
from clusterfit.launch.processes import Process, processes
from clusterfit.launch.shell import Command, Word
from clusterfit.launch.torchrun import Torchrun

AXLEARN = "AXLearn"
JAX = "JAX"
TORCHRUN = "torchrun"
PYTORCH = "torch.distributed"

_REMOTE_STARTERS = ("mpirun", "mpiexec", "ssh", "pdsh", "srun", "kubectl")
_TELLING = re.compile(r"coordinator|launch_trainer_main|num[-_]machines")
_INITIALIZE = re.compile(
    r"^[^#\n]{0,200}?distributed\.initialize\(([^()]{1,500})[()]", re.MULTILINE
)
_KEYWORD = re.compile(r"""(\w+) ?= ?(?:(["'])([^"']+)\2|([0-9]+))\s*(?:,|$)""")


class Setting(NamedTuple):
    """An option or a variable. `word` is None if it is left out."""

    name: str
    word: Word | None = None

    def __str__(self) -> str:
        return f"{self.name}={self.word.text[:200]}" if self.word else f"no {self.name}"


class Meeting(NamedTuple):
    """One launcher's view of the job. When `complete`, a setting that seems left out is so."""

    launcher: str
    process: Process
    command: Command
    line: int
    size: Setting
    # The fewest and the most members that `size` allows, if known.
    members: tuple[int, int] | None
    address: Setting
    rank: Setting
    complete: bool
    needs_port: bool = True
    needs_rank: bool = True

    @property
    def pods(self) -> PodSet:
        return self.process.pods

    def line_of(self, setting: Setting) -> int:
        return setting.word.line if setting.word else self.line


@for_latest_workload
def meetings(workload: Workload) -> tuple[Meeting, ...]:
    return tuple(meeting for process in processes(workload) for meeting in _meetings(process))


def is_axlearn(command: Command) -> bool:
    return any("launch_trainer_main" in word.raw for word in command.words)


def is_spelt_out(command: Command) -> bool:
    """Whether no gap and no file could hold further options."""
    return all(word.prefix and "-flagfile" not in word.raw for word in command.words[1:])


def _meetings(process: Process) -> Iterator[Meeting]:
    launch = process.launch
    if launch.torchruns:
        local = (run for run in launch.torchruns if not _starts_elsewhere(run.command))
        yield from (_torchrun(process, run) for run in local)
        return
    programs = [command for command in launch.programs if not _starts_elsewhere(command)]
    told = [meeting for command in programs if (meeting := _by_options(process, command))]
    yield from told
    if programs and not told:
        command = next(
            (each for each in reversed(programs) if "python" in each.program), programs[-1]
        )
        yield from filter(None, [_jax(process, command) or _pytorch(process, command)])


def _starts_elsewhere(command: Command) -> bool:
    if command.find(*_REMOTE_STARTERS) is not None:
        return True
    return command.parent is not None and _starts_elsewhere(command.parent)


def _setting(
    command: Command, options: tuple[str, ...], variables: tuple[str, ...] = ()
) -> Setting:
    for option in options:
        if word := command.option(option, "--" + option[2:].replace("_", "-")):
            return Setting(option, word)
    name = next((name for name in variables if name in command.env), None)
    return Setting(name, command.env[name]) if name else Setting((options or variables)[0])


def _exactly(size: Setting) -> tuple[int, int] | None:
    number = size.word.integer if size.word else None
    return None if number is None else (number, number)


def _torchrun(process: Process, run: Torchrun) -> Meeting:
    static, nodes = run.backend == "static", run.nodes
    by_master = static and not (run.rdzv_endpoint and run.rdzv_endpoint.raw)
    address = Setting("--master_addr" if by_master else "--rdzv_endpoint", run.endpoint)
    return Meeting(
        TORCHRUN,
        process,
        run.command,
        run.line,
        Setting("--nnodes", run.nnodes),
        # The static backend waits for the most nodes of a range.
        (nodes[1], nodes[1]) if nodes and static else nodes,
        Setting("--rdzv_endpoint (--standalone drops it)") if run.standalone else address,
        Setting("--node_rank", run.node_rank),
        run.complete or run.standalone,
        needs_port=static,
        needs_rank=static,
    )


def _by_options(process: Process, command: Command) -> Meeting | None:
    words = (*command.words, command.stdin) if command.stdin else command.words
    if not _TELLING.search(" ".join([word.raw for word in words])):
        return None
    for word in words if "python" in command.program else ():
        if call := _INITIALIZE.search(word.raw):
            return _inline_python(process, command, word, call)
    if is_axlearn(command):
        size = _setting(command, ("--num_processes",), ("NUM_PROCESSES",))
        address = _setting(command, ("--distributed_coordinator",), ("DISTRIBUTED_COORDINATOR",))
        rank = _setting(command, ("--process_id",), ("PROCESS_ID",))
        complete = is_spelt_out(command) and not command.open_env
        return Meeting(
            AXLEARN, process, command, command.line, size, _exactly(size), address, rank, complete
        )
    if command.find("accelerate") is not None:
        size = _setting(command, ("--num_machines",))
        address = _setting(command, ("--main_process_ip",))
        rank = _setting(command, ("--machine_rank",))
        return _partial("Accelerate", process, command, size, address, rank)._replace(
            needs_port=False, needs_rank=command.option("--rdzv_backend") is None
        )
    return _jax(process, command)


def _inline_python(process: Process, command: Command, code: Word, call: re.Match[str]) -> Meeting:
    """The literal keyword arguments of a `jax.distributed.initialize` in the command itself."""
    line = code.line + min(code.raw.count("\n", 0, call.start()), code.source.count("\n"))
    given = {found[1]: Word(found[3] or found[4], line) for found in _KEYWORD.finditer(call[1])}
    size, address, rank = (
        Setting(name, given.get(name))
        for name in ("num_processes", "coordinator_address", "process_id")
    )
    return _partial(JAX, process, command, size, address, rank)


def _jax(process: Process, command: Command) -> Meeting | None:
    address = _setting(
        command,
        ("--coordinator_address", "--distributed_coordinator"),
        ("JAX_COORDINATOR_ADDRESS", "DISTRIBUTED_COORDINATOR", "COORDINATOR_ADDRESS"),
    )
    if address.word is None:
        return None
    size = _setting(command, ("--num_processes",), ("JAX_NUM_PROCESSES", "NUM_PROCESSES"))
    rank = _setting(command, ("--process_id",), ("JAX_PROCESS_ID", "PROCESS_ID"))
    return _partial(JAX, process, command, size, address, rank)


def _pytorch(process: Process, command: Command) -> Meeting | None:
    """A program that is given `env://` variables by hand. What it does with them is not seen."""
    if "MASTER_ADDR" not in command.env or "MASTER_ADDR" in process.pods.injected:
        return None
    size, address, rank = (
        _setting(command, (), (name,)) for name in ("WORLD_SIZE", "MASTER_ADDR", "RANK")
    )
    return _partial(PYTORCH, process, command, size, address, rank)._replace(needs_port=False)


def _partial(
    launcher: str,
    process: Process,
    command: Command,
    size: Setting,
    address: Setting,
    rank: Setting,
) -> Meeting:
    """A meeting whose other settings may be in the program or in its config."""
    return Meeting(
        launcher, process, command, command.line, size, _exactly(size), address, rank, False
    )

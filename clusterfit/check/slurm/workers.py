"""The commands of a script that do the job's work, and how they come to be on the nodes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from clusterfit.check.slurm.allocation import Grant
from clusterfit.check.slurm.containers import ENV_PREFIXES, Container, read_container
from clusterfit.check.slurm.options import SRUN, Option
from clusterfit.check.slurm.request import Request
from clusterfit.check.slurm.shares import spread
from clusterfit.launch.shell import Command, Word
from clusterfit.launch.shell.wrappers import PASSIVE
from clusterfit.launch.torchrun import Torchrun, read_torchrun

_OTHER_SPREADERS = ("mpirun", "mpiexec", "ssh", "pdsh", "clush", "parallel", "xargs")
_NO_WORK = PASSIVE.union(
    ("cd", "pwd", "date", "hostname", "scontrol", "head", "tail", "awk", "cut", "sleep", "exit"),
    ("module", "env", "printenv", "nvidia-smi", "rocm-smi", "amd-smi", "true", "tee", "wait"),
)


class Step(NamedTuple):
    """How many copies of a command run, on how many nodes. None is not known."""

    by: str | None
    """`srun`, `script` for the batch script itself, or None for something else."""
    nodes: int | None
    tasks: int | None
    line: int = 1

    @property
    def tasks_per_node(self) -> int | None:
        return spread(self.tasks, self.nodes) if self.tasks and self.nodes else None


class Worker(NamedTuple):
    """`command.env` is what the program sees, inside its container if it has one."""

    command: Command
    step: Step
    torchrun: Torchrun | None
    container: Container | None


def find_workers(commands: Sequence[Command], grant: Grant) -> list[Worker]:
    """The torchruns, or else what srun or a container starts, or else every program."""
    shells = {id(command.parent) for command in commands}
    leaves = [one for one in commands if id(one) not in shells and one.program not in _NO_WORK]
    has_srun = any(command.find("srun") is not None for command in commands)
    workers = [_worker(command, grant, has_srun) for command in leaves]
    started = [one for one in workers if one.step.by == "srun" or one.container]
    working = [one for one in started if _started(one.command) not in _NO_WORK]
    return [one for one in workers if one.torchrun] or working or workers


def _started(command: Command) -> str:
    """The program that an srun starts."""
    start = command.find("srun")
    options = SRUN.read(() if start is None else command.words[start + 1 :])
    return next((one.value.basename for one in options if one.problem == "operand"), "")


def _lineage(command: Command | None) -> Iterator[Command]:
    while command:
        yield command
        command = command.parent


def _worker(command: Command, grant: Grant, has_srun: bool) -> Worker:
    container = next(filter(None, map(read_container, _lineage(command))), None)
    if container:
        command = command._replace(env=_inside(container, command.env))
    step = _step(command, grant)
    if step.by == "script" and command.conditional and has_srun:
        # srun may reach it all the same, through an exported function or by running this script.
        step = Step(None, None, None)
    return Worker(command, step, read_torchrun(command), container)


def _inside(container: Container, env: Mapping[str, Word]) -> dict[str, Word]:
    outside = container.command.env
    set_within = {name: word for name, word in env.items() if outside.get(name) is not word}
    line = " ".join(word.raw for word in container.command.words)
    told = {name: word for name, word in outside.items() if f"{name}={word.raw}" in line}
    prefixed = {
        name.removeprefix(prefix): word
        for prefix in ENV_PREFIXES
        for name, word in outside.items()
        if name.startswith(prefix)
    }
    inherited = {name: word for name, word in env.items() if not name.startswith(ENV_PREFIXES)}
    return ({} if container.clean_env else inherited) | prefixed | told | set_within


def _step(command: Command, grant: Grant) -> Step:
    for outer in _lineage(command):
        if (start := outer.find("srun")) is not None:
            return _srun_step(outer.words[start + 1 :], grant)._replace(
                line=outer.words[start].line
            )
        if outer.find(*_OTHER_SPREADERS) is not None or not outer.words[0].prefix:
            return Step(None, None, None)
    return Step("script", 1, 1)


def _srun_step(words: Sequence[Word], grant: Grant) -> Step:
    options: list[Option] = []
    previous = None
    for option in SRUN.read(words):
        # The word after a plugin's option may be its value.
        valued = previous and previous.problem == "unknown" and "=" not in previous.value.raw
        if option.problem == "operand" and not valued:
            if not option.value.prefix:
                return Step("srun", None, None)
            break
        options += [] if option.problem else [option]
        previous = option
    step = Request(options)
    if {"nodes", "ntasks", "ntasks-per-node"} & {*step.unread} or "ntasks-per-gpu" in step:
        return Step("srun", None, None)
    return Step("srun", *_counts(step, grant))


def _counts(step: Request, grant: Grant) -> tuple[int | None, int | None]:
    nodes = step["nodes"] or (None if "nodelist" in step else grant.nodes)
    if tasks := step["ntasks"]:
        return (min(nodes, tasks) if nodes else None), tasks
    if per_node := step["ntasks-per-node"]:
        # Releases of Slurm differ on whether the job's --ntasks wins over this.
        agreed = nodes and grant.request["ntasks"] in (0, nodes * per_node)
        return nodes, nodes * per_node if nodes and agreed else None
    return nodes, grant.tasks if nodes == grant.nodes else None

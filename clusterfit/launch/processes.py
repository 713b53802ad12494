"""What each container starts, and with which environment. It is read once for all rules."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from blueprints.catalog.quantities import GPU, NEURON, NEURON_CORE, TPU
from clusterfit.inputs.documents import Block
from clusterfit.kubernetes.pods import Container, Text
from clusterfit.kubernetes.workload import PodSet, VertexJob, Workload
from clusterfit.launch.memo import for_latest_workload
from clusterfit.launch.shell import Command, Word, read_command
from clusterfit.launch.shell.words import CLOSE, OPEN, gap, without_marks
from clusterfit.launch.shell.wrappers import PASSIVE
from clusterfit.launch.torchrun import Torchrun, read_torchrun

ACCELERATORS = (GPU, NEURON, NEURON_CORE, TPU)

_CHORES = PASSIVE | {"cd", "date", "exit", "git", "kill", "sleep", "tee", "true", "ulimit", "wait"}
_REFERENCE = re.compile(r"\$\$|\$\(([A-Za-z_][\w.-]*)\)")
_TEMPLATE = re.compile(r"\{\{[^{}\n]*\}\}|(?<!<)<[A-Za-z][\w.-]*>")
_LEFT_OVER = re.compile(r"\$(?:\{(\w++)[^{}]*+\}|([A-Za-z_]\w*)|\(([\w.-]+)\))")
_SPECIAL = re.compile(f"[$<{{\\n{OPEN}{CLOSE}]")
_LONGEST_HOST_NAME = 253
_MAX_GROWTH = 20


class Launch(NamedTuple):
    """What one container runs.

    `programs` leaves out chores and the shells whose scripts were read. It is never empty: where
    nothing else is in sight, it holds the image's entry point.
    """

    container: Container
    commands: tuple[Command, ...]
    programs: tuple[Command, ...]
    torchruns: tuple[Torchrun, ...]
    # Each variable that any program is given, with the value that the last of them gets.
    env: Mapping[str, Word]
    unread_line: int | None

    def mentions(self, pattern: re.Pattern[str]) -> bool:
        """Whether the image, the command line or the name of a variable has the pattern."""
        container = self.container
        texts = (*filter(None, [container.image]), *container.command, *container.args)
        return pattern.search("\n".join([*(text.value for text in texts), *self.env])) is not None


class Process(NamedTuple):
    """A main container of a workload. `accelerator` is the resource for which it asks, if any."""

    pods: PodSet
    launch: Launch
    accelerator: str | None

    @property
    def container(self) -> Container:
        return self.launch.container

    @property
    def devices(self) -> int | None:
        return self.request(self.accelerator or "")

    def request(self, resource: str) -> int | None:
        amount = self.container.requests.get(resource)
        return amount.value if amount else 0

    def field_path(self, name: str) -> str:
        """The pod's own field from which a variable comes, if it does."""
        variable = self.container.env.get(name)
        return (variable and variable.field_path) or ""


@for_latest_workload
def processes(workload: Workload) -> tuple[Process, ...]:
    return tuple(_processes(workload))


def launches(job: Workload | VertexJob) -> list[Launch]:
    if isinstance(job, Workload):
        return [process.launch for process in processes(job)]
    return [read_launch(pool.container, {}) for pool in job.pools if pool.container]


def _processes(workload: Workload) -> Iterator[Process]:
    # Volcano gives every task the same variables, two for each task of the job.
    operators: dict[int, dict[str, Word]] = {}
    for pods in workload.pod_sets:
        if id(pods.injected) not in operators:
            operators[id(pods.injected)] = _injected(pods)
        for container in pods.pod.main_containers if pods.total != 0 else ():
            supplied = operators[id(pods.injected)] | _own_fields(workload, pods, container)
            asked = (
                name
                for name, amount in container.requests.items()
                if name in ACCELERATORS and amount.value != 0
            )
            yield Process(pods, read_launch(container, supplied), next(asked, None))


def _injected(pods: PodSet) -> dict[str, Word]:
    line = pods.count.line
    return {
        name: Word.unknown(name, line) if value is None else _word(Text(value, line), {})
        for name, value in pods.injected.items()
    }


def _own_fields(workload: Workload, pods: PodSet, container: Container) -> dict[str, Word]:
    """The variables that come from fields of the pod whose values are known."""
    env = {}
    for name, variable in container.env.items():
        path = variable.field_path or ""
        if path == "metadata.namespace":
            env[name] = _word(Text(workload.namespace.value, variable.line), {})
        elif "jobset.sigs.k8s.io/jobset-name" in path:
            env[name] = _word(Text(workload.name.value, variable.line), {})
        elif "jobset.sigs.k8s.io/replicatedjob-name" in path:
            env[name] = _word(Text(pods.name, variable.line), {})
    return env


def read_launch(container: Container, supplied: Mapping[str, Word]) -> Launch:
    texts = (*container.command, *container.args)
    room = _room([*texts, *[each.text for each in container.env.values() if each.text]])
    env = _environment(container, supplied, room)
    has_shell = any(text.value.endswith("sh") for text in texts)
    words = [
        _word(text, env, room, is_script=has_shell and _follows_dash_c(texts, position))
        for position, text in enumerate(texts)
    ]
    script = read_command(words, env, open_env=container.has_env_from)
    shells = {id(command.parent) for command in script.commands}
    programs = tuple(
        command
        for command in script.commands
        if id(command) not in shells and command.program not in _CHORES
    ) or (Command((Word.unknown("", container.line),), env, open_env=container.has_env_from),)
    distinct = {id(program.env): program.env for program in programs}.values()
    return Launch(
        container,
        script.commands,
        programs,
        tuple(filter(None, map(read_torchrun, programs))),
        {name: word for each in distinct for name, word in each.items()},
        script.unread_line,
    )


def _room(texts: list[Text]) -> int:
    """The longest value that one `$(NAME)` may bring. Variables can double each other's size."""
    whole = "".join([text.value for text in texts])
    return max(_MAX_GROWTH * len(whole) // (whole.count("$(") + 1), _LONGEST_HOST_NAME)


def _environment(container: Container, supplied: Mapping[str, Word], room: int) -> dict[str, Word]:
    env = dict(supplied)
    for name, variable in container.env.items():
        if variable.text is None:
            env.setdefault(name, Word.unknown(name, variable.line))
            continue
        word = _word(variable.text, env, room)
        # Some operators put their variables before the user's, and some after.
        contested = name in supplied and supplied[name].raw != word.raw
        env[name] = Word.unknown(name, word.line) if contested else word
    return env


def _follows_dash_c(texts: tuple[Text, ...], position: int) -> bool:
    options = [text.value for text in texts[max(position - 3, 0) : position]]
    return any(option[:1] == "-" and option[1:2] != "-" and "c" in option for option in options)


def _word(text: Text, env: Mapping[str, Word], room: int = 0, *, is_script: bool = False) -> Word:
    """The text after Kubernetes has filled each `$(NAME)`, with gaps for unfilled templates."""
    if not isinstance(text.value, Block) and not _SPECIAL.search(text.value):
        return Word(text.value, text.line)
    raw = without_marks(text.value)
    if "{{" in raw or "<" in raw:
        raw = _TEMPLATE.sub(gap(""), raw)
    if "$" in raw:
        raw = _with_references(raw, env, room, is_script)
        if not is_script:
            raw = _LEFT_OVER.sub(lambda found: gap(found[1] or found[2] or found[3]), raw)
    if isinstance(text.value, Block):
        return Word(raw, text.value.line, text.value)
    return Word(raw, text.line, text.value.replace("\n", " "))


def _with_references(raw: str, env: Mapping[str, Word], room: int, is_script: bool) -> str:
    def value(found: re.Match[str]) -> str:
        name = found[1]
        if name is None:
            return "$"
        if name in env and len(env[name].raw) <= room:
            return env[name].raw
        return found[0] if is_script and name.islower() and name not in env else gap(name)

    return _REFERENCE.sub(value, raw)

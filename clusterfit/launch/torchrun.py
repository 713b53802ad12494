"""What a torchrun command line asks for, following torch/distributed/run.py."""

import re
from functools import lru_cache
from typing import NamedTuple

from clusterfit.launch.shell import Command, Word
from clusterfit.launch.shell.wrappers import PASSIVE

_MODULES = ("torch.distributed.run", "torch.distributed.launch")
_SPELLINGS = ("torchrun", *_MODULES)
_SWITCHES = ("standalone", "module", "no_python", "run_path", "use_env", "virtual_local_rank")
_SETTINGS = (
    "nnodes",
    "nproc_per_node",
    "node_rank",
    "rdzv_backend",
    "rdzv_endpoint",
    "master_addr",
    "master_port",
)
_OPTIONS = _SETTINGS + _SWITCHES
_NODES = re.compile(r"\s*([0-9]{1,9})\s*(?::\s*([0-9]{1,9})\s*)?")


class Torchrun(NamedTuple):
    """Each setting comes from its option or else its `PET_` variable, and is None if left out.

    When `complete` is false, something out of sight may give a setting that seems left out.
    """

    command: Command
    line: int
    complete: bool
    standalone: bool
    # The training script or module, and its arguments.
    program: tuple[Word, ...]
    nnodes: Word | None = None
    nproc_per_node: Word | None = None
    node_rank: Word | None = None
    rdzv_backend: Word | None = None
    rdzv_endpoint: Word | None = None
    master_addr: Word | None = None
    master_port: Word | None = None

    @property
    def nodes(self) -> tuple[int, int] | None:
        """The fewest and the most nodes, if known."""
        if self.nnodes is None:
            return (1, 1) if self.complete else None
        found = _NODES.fullmatch(self.nnodes.raw)
        return (int(found[1]), int(found[2] or found[1])) if found else None

    def processes(self, devices: int | None = None) -> int | None:
        """The processes on each node, if known. `gpu` and `auto` mean one for each of `devices`."""
        if self.nproc_per_node is None:
            return 1 if self.complete else None
        if self.nproc_per_node.raw in ("gpu", "auto"):
            return devices or None
        return self.nproc_per_node.integer

    @property
    def backend(self) -> str | None:
        """The rendezvous backend, if known."""
        if self.standalone:
            return "c10d"
        if self.rdzv_backend is None:
            return "static" if self.complete else None
        return self.rdzv_backend.value

    @property
    def endpoint(self) -> Word | None:
        """The `host[:port]` at which nodes meet. With None, each looks on its own loopback."""
        if self.standalone:
            return None
        if self.rdzv_endpoint is not None and self.rdzv_endpoint.raw:
            return self.rdzv_endpoint
        if self.master_addr is None or self.backend not in ("static", None):
            return None
        port = self.master_port.raw if self.master_port else "29500"
        return self.master_addr.holding(f"{self.master_addr.raw}:{port}")


def is_loopback(host: str) -> bool:
    return host in ("", "localhost", "0.0.0.0", "::1", "[::1]") or host.startswith("127.")


def read_torchrun(command: Command) -> Torchrun | None:
    """The torchrun that a command starts, behind whatever wrappers, or None if it starts none."""
    start = command.find(*_SPELLINGS, *(f"-m{module}" for module in _MODULES))
    if start is None or command.program in PASSIVE or command.program == "command":
        return None
    given, program, whole = _options(command.words[start + 1 :])
    if whole and not program:
        return None
    for name in (*_SETTINGS, "standalone"):
        if name not in given and (value := command.env.get(f"PET_{name.upper()}")):
            given[name] = value
    standalone = given.pop("standalone", None)
    return Torchrun(
        command,
        command.words[start].line,
        whole and not command.open_env and (standalone is None or standalone.known),
        standalone is not None and bool(standalone.integer),
        program,
        **given,
    )


def _options(words: tuple[Word, ...]) -> tuple[dict[str, Word], tuple[Word, ...], bool]:
    """torchrun's own options, the words after them, and whether no gap could hide more."""
    given: dict[str, Word] = {}
    position, whole = 0, True
    while position < len(words) and words[position].raw != "--":
        word = words[position]
        option, equals, value = word.raw.partition("=")
        if option.startswith("-") and word.holding(option).known:
            name = _name(option)
            if name not in _SWITCHES and not equals and (option[1:2] == "-" or len(option) == 2):
                position += 1
                word = words[min(position, len(words) - 1)]
                value = word.raw
            if name == "standalone" or name in _SETTINGS:
                given[name] = word.holding("1" if name == "standalone" else value)
        elif option.startswith("-") or not (word.prefix or word.raw.endswith(".py")):
            whole = False
            # It may have been the script, whose own options must not be taken for torchrun's.
            if not any(later.raw.endswith(".py") for later in words[position:]):
                break
        else:
            break
        position += 1
    return given, words[position:], whole


@lru_cache(maxsize=256)
def _name(option: str) -> str:
    """The option's full name: dashes may be underscores, and any clear abbreviation will do."""
    if option == "-m":
        return "module"
    name = option[2:].replace("-", "_") if option.startswith("--") else ""
    fuller = [known for known in _OPTIONS if known.startswith(name)]
    return fuller[0] if len(fuller) == 1 else name

"""Variables that old examples still set, and variables that nothing fills."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from blueprints.catalog.quantities import EFA, NEURON, NEURON_CORE, TPU
from blueprints.eks.neuron_driver import neuron_sdk
from clusterfit.check.context import Context
from clusterfit.findings import Result, Rule
from clusterfit.kubernetes.workload import Workload
from clusterfit.launch.processes import Process, processes


class _Obsolete(NamedTuple):
    """A variable that is of no use to a container with one of the `resources`."""

    resources: tuple[str, ...]
    reason: str
    instead: str = ""


_TUNED_BY_PLUGIN = _Obsolete((EFA,), "overrides what the EFA plugin tunes by itself")
_SOCKETS_ONLY = _Obsolete((EFA,), "tunes sockets, and has no effect on EFA")
_FORK_SAFETY = _Obsolete((EFA,), "can break EFA, which sees to fork safety by itself")
_BF16 = _Obsolete(
    (NEURON, NEURON_CORE),
    "is not supported after Neuron 2.24",
    ", and convert the model with model.to(torch.bfloat16) or use autocast",
)
_LAST_WITH_BF16 = (2, 24)
_OBSOLETE = {
    "RDMAV_FORK_SAFE": _FORK_SAFETY,
    "RDMAV_HUGEPAGES_SAFE": _FORK_SAFETY,
    "NCCL_BUFFSIZE": _TUNED_BY_PLUGIN,
    "NCCL_MIN_CHANNELS": _TUNED_BY_PLUGIN,
    "NCCL_MIN_NCHANNELS": _TUNED_BY_PLUGIN,
    "NCCL_SOCKET_NTHREADS": _SOCKETS_ONLY,
    "NCCL_NSOCKS_PERTHREAD": _SOCKETS_ONLY,
    "XLA_USE_BF16": _BF16,
    "XLA_DOWNCAST_BF16": _BF16,
    "XRT_TPU_CONFIG": _Obsolete(
        (TPU,), "is for XRT, which PJRT replaced", ", and set PJRT_DEVICE=TPU"
    ),
}
_SHELL_STYLE = re.compile(r"(?:--?[\w-]+=)?\$\{?(\w+)\}?(?::\d+)?")


def _obsolete(workload: Workload, context: Context) -> Iterator[Result]:
    for process in processes(workload):
        for name, word in process.launch.env.items():
            entry = _OBSOLETE.get(name)
            if entry is None or not any(
                each in process.container.requests for each in entry.resources
            ):
                continue
            image = process.container.image
            sdk = neuron_sdk(image.value) if image and entry is _BF16 else None
            if word.raw not in ("", "0") and (sdk is None or sdk > _LAST_WITH_BF16):
                fix = f"remove {name}{entry.instead}"
                yield VARIABLE_OBSOLETE.warning(word.line, f"{name} {entry.reason}", fix)


def _unexpanded(workload: Workload, context: Context) -> Iterator[Result]:
    for process in processes(workload):
        container, commands = process.container, process.launch.commands
        # An image's own entry point may pass its arguments through a shell.
        if not container.command or len(commands) != 1 or commands[0].program.endswith("sh"):
            continue
        for text in (*container.command, *container.args):
            found = _SHELL_STYLE.fullmatch(text.value) if "$" in text.value else None
            if found and _is_set_at_run_time(process, found[1]):
                yield VARIABLE_UNEXPANDED.warning(
                    text.line,
                    f"no shell runs this command, so the program receives {text.value} as written",
                    f"write $({found[1]}), which Kubernetes fills",
                )


def _is_set_at_run_time(process: Process, name: str) -> bool:
    """A variable with a plain value may as well be meant for `envsubst`."""
    variable = process.container.env.get(name)
    return name in process.pods.injected or (variable is not None and variable.text is None)


VARIABLE_OBSOLETE = Rule(
    "variable-obsolete",
    "A variable from older examples now does nothing, or does harm. Those that are merely "
    "unneeded, such as FI_PROVIDER=efa, pass.",
    "Remove it.",
    "https://github.com/aws/aws-ofi-nccl/blob/master/doc/efa-env-var.md",
    check=_obsolete,
)
VARIABLE_UNEXPANDED = Rule(
    "variable-unexpanded",
    "A command that no shell runs names a variable as $NAME, which stays as it is written.",
    "Write $(NAME), or run the command with bash -c.",
    "https://kubernetes.io/docs/tasks/inject-data-application/define-command-argument-container/",
    check=_unexpanded,
)

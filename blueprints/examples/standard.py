"""Finds examples. Their modules are slow to load, so a stack loads only those that it uses."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NamedTuple

from blueprints.catalog.quantities import GPU, NEURON, TPU
from blueprints.common.jobs import Job
from blueprints.resolved.node_group import NodeGroup
from blueprints.validation.model import ByKind

_MODULES = {GPU: "gpu", NEURON: "neuron", TPU: "tpu"}


class StandardExamples(NamedTuple):
    """The examples that a blueprint gets when it declares no jobs."""

    sized: Callable[[NodeGroup, int], Sequence[Job]]
    """The examples for a pool of which a job can have so many nodes."""
    operators: Sequence[str]
    """What they need. It is installed whether or not they fit, so a resize removes nothing."""


def standard_examples(accelerator: str) -> StandardExamples:
    module = import_module(f"{__package__}.{_MODULES[accelerator]}")
    return StandardExamples(module.standard, module.OPERATORS)


def kinds_in(*modules: str) -> tuple[type[Job], ...]:
    """The examples of these modules of this package, each once."""
    kinds = (kind for name in modules for kind in import_module(f"{__package__}.{name}").KINDS)
    return tuple(dict.fromkeys(kinds))


def job_or_example(*modules: str) -> ByKind:
    """Annotates a field that takes a `Job`, an example of these modules or an operator's."""
    return ByKind(Job, default=Job, more=lambda: kinds_in(*modules, "operators"))

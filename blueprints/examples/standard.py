"""The examples that a blueprint gets when it declares no jobs, by accelerator."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NamedTuple

from blueprints.catalog.quantities import GPU, NEURON, TPU
from blueprints.common.jobs import Job
from blueprints.resolved.node_group import NodeGroup

_MODULES = {GPU: "gpu", NEURON: "neuron", TPU: "tpu"}


class StandardExamples(NamedTuple):
    sized: Callable[[NodeGroup, int], Sequence[Job]]
    """The examples for a pool of which a job can have so many nodes."""
    operators: Sequence[str]
    """What they need. It is installed whether or not they fit, so a resize removes nothing."""


def standard_examples(accelerator: str) -> StandardExamples:
    """A stack loads only the examples that its own cloud can run."""
    module = import_module(f"blueprints.examples.{_MODULES[accelerator]}")
    return StandardExamples(module.standard, module.OPERATORS)

"""Finds examples. Their modules are slow to load, so a stack loads only those that it uses."""

from collections.abc import Sequence
from importlib import import_module

from blueprints.catalog.quantities import GPU, NEURON, TPU
from blueprints.common.jobs import Job
from blueprints.resolved.node_group import NodeGroup
from blueprints.validation.model import ByKind

_MODULES = {GPU: "gpu", NEURON: "neuron", TPU: "tpu"}
STANDARD_OPERATORS = {GPU: ("jobset", "pytorchjob"), NEURON: (), TPU: ("jobset",)}
"""What the standard examples need. It is installed whether or not they fit, so a resize removes
nothing."""


def standard_examples(pool: NodeGroup, nodes: int) -> Sequence[Job]:
    """What a blueprint that declares no jobs gets, for a pool of which a job can have `nodes`."""
    module = import_module(f"{__package__}.{_MODULES[pool.accelerator or '']}")
    examples: Sequence[Job] = module.standard(pool, nodes)
    return examples


def kinds_in(*modules: str) -> tuple[type[Job], ...]:
    """The examples of these modules of this package, each once."""
    kinds = (kind for name in modules for kind in import_module(f"{__package__}.{name}").KINDS)
    return tuple(dict.fromkeys(kinds))


def job_or_example(*modules: str) -> ByKind:
    """Annotates a field that takes a `Job`, an example of these modules or an operator's."""
    return ByKind(Job, default=Job, more=lambda: kinds_in(*modules, "operators"))

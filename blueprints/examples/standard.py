"""The examples that a blueprint gets when it declares no jobs, by accelerator."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from blueprints.catalog.quantities import GPU, NEURON, TPU
from blueprints.common.jobs import Job
from blueprints.examples import gpu, neuron, tpu
from blueprints.resolved.node_group import NodeGroup


class StandardExamples(NamedTuple):
    sized: Callable[[NodeGroup, int], Sequence[Job]]
    """The examples for a pool of which a job can have so many nodes."""
    operators: Sequence[str]
    """What they need. It is installed whether or not they fit, so a resize removes nothing."""


STANDARD = {
    GPU: StandardExamples(gpu.standard, gpu.OPERATORS),
    NEURON: StandardExamples(neuron.standard, neuron.OPERATORS),
    TPU: StandardExamples(tpu.standard, tpu.OPERATORS),
}

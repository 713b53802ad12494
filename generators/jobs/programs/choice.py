"""Chooses what a job runs, by its pool's accelerator."""

from blueprints.catalog.quantities import GPU, NEURON, TPU
from blueprints.examples.base import Example
from blueprints.examples.operators import OperatorExample
from blueprints.resolved.placement import Placement
from generators.jobs.pod import Images, Run
from generators.jobs.programs import operators
from generators.jobs.programs.gpu import programs as gpu
from generators.jobs.programs.neuron import programs as neuron
from generators.jobs.programs.torch import own_program
from generators.jobs.programs.tpu import programs as tpu

_EXAMPLE_RUNS = {GPU: gpu.example_runs, NEURON: neuron.example_runs}


def runs(placement: Placement, images: Images) -> list[Run]:
    """The jobs that one declaration becomes, in the order in which they are run."""
    accelerator = placement.pool.accelerator
    if accelerator == TPU:
        return tpu.runs(placement, images)
    if isinstance(placement.job, OperatorExample):
        return [Run(placement, operators.program(placement, images))]
    if isinstance(placement.job, Example) and accelerator:
        return _EXAMPLE_RUNS[accelerator](placement, images)
    return [Run(placement, own_program(placement))]

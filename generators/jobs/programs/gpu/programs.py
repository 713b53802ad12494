"""What each GPU example runs, on any cloud."""

from blueprints.examples.fuji import AxlearnFuji
from blueprints.examples.gpu import LlamaFsdp
from blueprints.resolved.placement import Placement
from generators.jobs.pod import Images, Run
from generators.jobs.programs import torch_examples
from generators.jobs.programs.gpu import axlearn


def example_runs(placement: Placement, images: Images) -> list[Run]:
    job = placement.job
    if isinstance(job, LlamaFsdp):
        return [Run(placement, torch_examples.llama(placement, job, images.mirror))]
    if isinstance(job, AxlearnFuji):
        return [Run(placement, axlearn.program(placement, job))]
    return [Run(placement, torch_examples.all_reduce(placement, images.mirror))]

"""The jobs of an EKS cluster, and the ways to run them."""

from collections.abc import Iterator

from blueprints.eks.blueprint import EksBlueprint
from blueprints.examples.fuji import AxlearnFuji
from blueprints.examples.gpu import LlamaFsdp, NcclAllReduce
from blueprints.examples.neuron import BertPretrain, NeuronSmoke
from blueprints.resolved.cluster import VOLCANO_JOB, Cluster
from blueprints.resolved.placement import Placement
from generators.jobs.exports import regression, torchx
from generators.jobs.files import Bundle, Step, as_yaml, combine
from generators.jobs.kinds import KUBECTL_NAME, job_objects
from generators.jobs.pod import Program
from generators.jobs.programs import torch_examples as programs
from generators.jobs.programs.gpu import axlearn
from generators.jobs.programs.torch import own_program


def bundle(stack: str, blueprint: EksBlueprint, cluster: Cluster) -> Bundle:
    mirror = blueprint.image_mirror
    runs = [run for placement in cluster.jobs for run in _runs(placement, mirror)]
    return combine(
        [
            *(_job_file(placement, program) for placement, program in runs),
            Bundle({}, list(_precompile_steps(cluster))),
            axlearn.image_bundle(blueprint, cluster),
            torchx.bundle(cluster, mirror),
            regression.bundle(stack, blueprint, [placement for placement, _ in runs]),
        ]
    )


def _runs(placement: Placement, mirror: str | None) -> list[tuple[Placement, Program]]:
    """The jobs that one declaration becomes, in the order in which they are run."""
    match job := placement.job:
        case NeuronSmoke() | NcclAllReduce():
            return [(placement, programs.all_reduce(placement, mirror))]
        case BertPretrain():
            first = placement._replace(job=job.model_copy(update={"name": job.precompile_name}))
            return [
                (first, programs.bert(first, job, mirror, precompile=True)),
                (placement, programs.bert(placement, job, mirror)),
            ]
        case LlamaFsdp():
            return [(placement, programs.llama(placement, job, mirror))]
        case AxlearnFuji():
            return [(placement, axlearn.program(placement, job))]
        case _:
            return [(placement, own_program(placement))]


def _job_file(placement: Placement, program: Program) -> Bundle:
    return Bundle({f"{placement.job.name}.yaml": as_yaml(*job_objects(placement, program))})


def _precompile_steps(cluster: Cluster) -> Iterator[Step]:
    for placement in cluster.jobs:
        if not isinstance(job := placement.job, BertPretrain):
            continue
        name, kind = job.precompile_name, placement.kind
        done = "jsonpath={.status.state.phase}" if kind == VOLCANO_JOB else "condition"
        yield Step(
            f"Compile `{job.name}` before you submit it",
            "This job compiles all of the graphs side by side, and leaves them in the cache. "
            f"Without it, `{job.name}` compiles them one by one while the chips sit idle.",
            [
                f"kubectl apply -f {name}.yaml",
                f"kubectl -n {placement.namespace} wait {KUBECTL_NAME[kind]}/{name} "
                f"--for='{done}=Completed' --timeout=1h",
            ],
            first=True,
        )

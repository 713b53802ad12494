"""Ready-made jobs for Trainium."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from blueprints.catalog.quantities import NEURON, NEURON_CORE
from blueprints.common.jobs import Job
from blueprints.examples.base import Example
from blueprints.examples.paths import folder_faults
from blueprints.resolved.cluster import Pool
from blueprints.resolved.placement import Placement
from blueprints.validation.faults import Fault, quoted
from blueprints.validation.names import AbsolutePath, Image, Name

# The last release in which AWS supported training with PyTorch/XLA.
IMAGE = "public.ecr.aws/neuron/pytorch-training-neuronx:2.9.0-neuronx-py312-sdk2.29.1-ubuntu24.04"


def _can_reduce(pool: Pool, nodes: int) -> bool:
    """Whether Neuron's collectives load on all cores (huggingface/optimum-neuron#619)."""
    cores = nodes * pool.allocatable[NEURON_CORE]
    return nodes * pool.chips == 1 or cores in (2, 8, 16) or cores % 32 == 0


def _most_nodes(pool: Pool, nodes: int) -> int:
    return next((count for count in range(nodes, 1, -1) if _can_reduce(pool, count)), 1)


class _NeuronExample(Example):
    runs_on = (NEURON,)

    image: Image = Field(default=IMAGE, description="Left out, AWS's public Neuron training image.")

    def _faults_on(self, placement: Placement) -> Iterator[Fault]:
        pool, nodes = placement.pool, placement.nodes
        if not _can_reduce(pool, nodes):
            cause = (
                f"job {quoted(self.name)} spans {nodes * pool.allocatable[NEURON_CORE]} "
                "NeuronCores, and Neuron's collectives take one chip, 8, 16 or a multiple of 32"
            )
            yield Fault(("nodes",), cause, f"set nodes to {_most_nodes(pool, nodes)}")


class NeuronSmoke(_NeuronExample):
    """Counts each node's devices and runs an all-reduce. Fails if nodes do not talk over EFA."""

    kind: Literal["neuron-smoke"] = Field(default="neuron-smoke", description="Names this class.")
    name: Name = Field(default="smoke", description="Names the job and its file.")


class BertPretrain(_NeuronExample):
    """BERT-large pretraining, with a job that compiles its graphs first."""

    kind: Literal["bert-pretrain"] = Field(default="bert-pretrain", description="Names this class.")
    name: Name = Field(default="bert", description="Names the job and its file.")
    steps: int = Field(
        default=100, ge=1, description="Optimizer steps. A whole first phase has 28125."
    )
    batch_size: int = Field(default=16, ge=1, description="Sequences for each core in one pass.")
    accumulation_steps: int = Field(default=32, ge=1, description="Passes in one optimizer step.")
    data_dir: AbsolutePath | None = Field(
        default=None,
        description="A folder of HDF5 shards on a mounted volume. Left out, synthetic data.",
    )
    cache_dir: AbsolutePath | None = Field(
        default=None,
        description="A folder on a mounted volume for compiled graphs. Left out, each node's disk.",
    )
    checkpoint_dir: AbsolutePath | None = Field(
        default=None,
        description="A folder on a mounted volume to save to and resume from. Left out, none.",
    )

    @property
    def precompile_name(self) -> str:
        return f"{self.name}-precompile"

    def _companions(self) -> tuple[str, ...]:
        return (self.precompile_name,)

    def _faults_on(self, placement: Placement) -> Iterator[Fault]:
        yield from super()._faults_on(placement)
        yield from folder_faults(placement, "data_dir")
        yield from folder_faults(placement, "cache_dir", written=True)
        yield from folder_faults(placement, "checkpoint_dir", written=True)
        # Placed as a plain job, whose name is held to the same limits.
        twin = Job(name=self.precompile_name, image=self.image, command="true", nodes=self.nodes)
        faults = placement._replace(job=twin).faults()
        yield from (fault for fault in faults if fault.place == ("name",))


KINDS = (NeuronSmoke, BertPretrain)
OPERATORS: tuple[str, ...] = ()


def standard(pool: Pool, nodes: int) -> list[Job]:
    most = _most_nodes(pool, nodes) if pool.efa else 1
    return [NeuronSmoke(nodes=most), BertPretrain(nodes=most)]

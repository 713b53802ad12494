"""Ready-made jobs for TPUs."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from blueprints.catalog.quantities import TPU
from blueprints.common.jobs import Job
from blueprints.examples.base import Example
from blueprints.examples.fuji import AxlearnFuji
from blueprints.examples.paths import folder_faults
from blueprints.resolved.cluster import Pool
from blueprints.resolved.placement import Placement
from blueprints.validation.faults import Fault
from blueprints.validation.names import AbsolutePath, Image, Name

JAX_IMAGE = "us-docker.pkg.dev/cloud-tpu-images/jax-ai-image/tpu:jax0.8.1-rev1"
TORCH_XLA_IMAGE = "us-central1-docker.pkg.dev/tpu-pytorch-releases/docker/xla:r2.7.0_3.10_tpuvm"


class _TpuExample(Example):
    runs_on = (TPU,)


class JaxSmoke(_TpuExample):
    """Fails unless JAX sees every device of its slices and can add up a number from each."""

    kind: Literal["jax-smoke"] = Field(default="jax-smoke", description="Names this class.")
    name: Name = Field(default="jax-smoke", description="Names the job and its file.")
    image: Image = Field(default=JAX_IMAGE, description="Left out, Google's public JAX image.")


class JaxMultislice(_TpuExample):
    """Data-parallel JAX training over several slices, which restarts after a pre-emption."""

    kind: Literal["jax-multislice"] = Field(
        default="jax-multislice", description="Names this class."
    )
    name: Name = Field(default="jax-multislice", description="Names the job and its file.")
    image: Image = Field(default=JAX_IMAGE, description="Left out, Google's public JAX image.")
    slices: int = Field(default=2, ge=2, description="How many slices. Left out, two.")
    max_restarts: int = Field(
        default=10, ge=0, description="How often it restarts. Left out, 10 times."
    )
    steps: int = Field(default=1000, ge=1, lt=2**31, description="How many steps it trains.")
    checkpoint_dir: AbsolutePath | None = Field(
        default=None,
        description="A folder under one of `mounts`. Left out, a restart begins at step 1.",
    )

    def _faults_on(self, placement: Placement) -> Iterator[Fault]:
        return folder_faults(placement, "checkpoint_dir", written=True)


class TorchXlaTrain(_TpuExample):
    """Data-parallel PyTorch/XLA training on one slice, with one SPMD process on each host."""

    kind: Literal["torch-xla-train"] = Field(
        default="torch-xla-train", description="Names this class."
    )
    name: Name = Field(default="torch-xla", description="Names the job and its file.")
    image: Image = Field(
        default=TORCH_XLA_IMAGE, description="Left out, the public PyTorch/XLA image."
    )
    steps: int = Field(default=1000, ge=1, description="How many steps it trains.")

    def _faults_on(self, placement: Placement) -> Iterator[Fault]:
        if placement.slices > 1:
            cause = f"this example trains on one slice, not {placement.slices}"
            yield Fault(("slices" if self.slices else "nodes",), cause, "leave the size out")
        shape = placement.pool.slice
        if shape and shape.generation == "tpu7x" and self.image == TORCH_XLA_IMAGE:
            cause = "the example's image, PyTorch/XLA 2.7, is older than tpu7x"
            yield Fault(("image",), cause, "set image to one that supports tpu7x")


KINDS: tuple[type[Job], ...] = (JaxSmoke, JaxMultislice, TorchXlaTrain, AxlearnFuji)
OPERATORS = ("jobset",)


def standard(pool: Pool, nodes: int) -> list[Job]:
    assert pool.slice
    slices = nodes // pool.slice.hosts
    several = [JaxMultislice(slices=slices)] if slices > 1 else []
    # Fuji 7B is sharded over 8 devices, and its training state would fill those of a v5e.
    devices = pool.slice.hosts * pool.chips * pool.slice.devices_per_chip
    holds_7b = devices >= 8 and pool.slice.generation != "v5e"
    fuji = AxlearnFuji() if holds_7b else AxlearnFuji(config="fuji-test-v1")
    return [JaxSmoke(), *several, TorchXlaTrain(), fuji]

"""The facts of a Slurm site. Generated scripts and checks both read this one value."""

import posixpath
from collections.abc import Mapping
from typing import NamedTuple

from blueprints.catalog.quantities import CPU, MEMORY, MIB
from blueprints.common.jobs import Job
from blueprints.resolved.cluster import Pool

AMD_GPU = "amd.com/gpu"


class SitePartition(NamedTuple):
    """A partition's nodes, and what Slurm knows of it beyond them."""

    pool: Pool
    """Its `machine_type` is the GPU's model, or `cpu`."""
    max_minutes: int | None
    """Zero is no limit. None is not known."""
    rdma_devices: tuple[str, ...] | None
    fabric_env: Mapping[str, str]
    default: bool
    features: frozenset[str] | None = None
    """What `--constraint` can ask for. None is not known."""

    @property
    def name(self) -> str:
        return self.pool.name

    @property
    def gpus(self) -> int:
        return self.pool.chips

    @property
    def cpus(self) -> int:
        return self.pool.allocatable[CPU] // 1000

    @property
    def memory_mib(self) -> int:
        return self.pool.allocatable[MEMORY] // MIB

    @property
    def amd(self) -> bool:
        return self.pool.accelerator == AMD_GPU


class Allocation(NamedTuple):
    """A declared job, and the partition whose whole nodes it takes."""

    job: Job
    partition: SitePartition

    @property
    def pool(self) -> Pool:
        return self.partition.pool

    @property
    def nodes(self) -> int:
        return self.job.nodes or 1

    @property
    def ranks_per_node(self) -> int:
        return self.partition.gpus or 1

    @property
    def threads_per_rank(self) -> int:
        return max(1, self.partition.cpus // self.ranks_per_node)


class Site(NamedTuple):
    name: str
    partitions: tuple[SitePartition, ...]
    shared_paths: tuple[str, ...]
    local_scratch: str
    jobs: tuple[Allocation, ...]

    @property
    def pools(self) -> tuple[Pool, ...]:
        return tuple(partition.pool for partition in self.partitions)

    def shared_root(self, path: str) -> str | None:
        """The shared path that holds `path`. Local scratch may be mounted below a shared path."""
        roots = [root for root in (self.local_scratch, *self.shared_paths) if is_within(path, root)]
        innermost = max(roots, key=len, default=None)
        return None if innermost == self.local_scratch else innermost


def tidy(path: str) -> str:
    """An absolute path without `.`, `..` or spare slashes."""
    return posixpath.normpath("/" + path.lstrip("/"))


def is_within(path: str, folder: str) -> bool:
    return f"{tidy(path)}/".startswith(tidy(folder).rstrip("/") + "/")

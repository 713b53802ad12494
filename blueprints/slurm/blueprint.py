"""A Slurm site that already exists. It yields scripts, and no Terraform."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from blueprints.common.jobs import Job
from blueprints.examples.base import Example
from blueprints.examples.slurm import KINDS, StreamingTrain
from blueprints.resolved.placement import choose
from blueprints.resolved.site import Allocation, Site, SitePartition, tidy
from blueprints.slurm.partitions import Partition
from blueprints.validation.faults import Fault, quoted, refusal
from blueprints.validation.model import ByKind, Many, Model
from blueprints.validation.names import AbsolutePath, DerivedName, Name, duplicates, overlong

_FILE_NAME_LIMIT = 255
_BIND_SYNTAX = r"[,:\\\n]"
_NOT_BINDABLE = "Apptainer cannot bind a path with a comma, colon, backslash or line break"


def _below_root(path: str) -> str:
    if tidy(path) == "/":
        raise refusal(f"{quoted(path)} is the root folder", "name the folder that is mounted")
    return tidy(path)


_Folder = Annotated[AbsolutePath, AfterValidator(_below_root)]


class SlurmBlueprint(Model):
    """A Slurm site with Apptainer, and AMD or NVIDIA GPUs."""

    kind: Literal["slurm"] = Field(default="slurm", description="Names this class in a file.")
    name: Name = Field(description="Names the site in messages.")
    partitions: Many[Partition] = Field(description="The partitions that jobs can use.")
    shared_paths: Many[_Folder] = Field(
        default=("/home",), description="Folders that all nodes share. Left out, `/home`."
    )
    local_scratch: _Folder = Field(
        default="/tmp",
        description="A folder on each node's own disk, for caches. Left out, `/tmp`.",
    )
    jobs: Many[Annotated[Job, ByKind(Job, *KINDS, default=Job)]] | None = Field(
        default=None,
        description="Left out, the streaming example for each partition that has GPUs.",
    )

    def _faults(self) -> Iterator[Fault]:
        yield from duplicates("partitions", (partition.name for partition in self.partitions))
        yield from duplicates("jobs", (job.name for job in self.jobs or ()))
        if not self.partitions:
            yield Fault(("partitions",), "there is no partition", "declare at least one")
        defaults = [index for index, partition in enumerate(self.partitions) if partition.default]
        for index in defaults[1:]:
            yield Fault(("partitions", index, "default"), "there are two defaults", "keep only one")
        if self.local_scratch in self.shared_paths:
            cause = f"{quoted(self.local_scratch)} is among the shared paths"
            yield Fault(("local_scratch",), cause, "name a folder on each node's own disk")
        if re.search(_BIND_SYNTAX, self.local_scratch):
            yield Fault(("local_scratch",), _NOT_BINDABLE, "choose another folder")
        for index, job in enumerate(self.jobs or ()):
            placed = self._place(job)
            sized = _size_faults(placed) if isinstance(placed, Allocation) else [placed]
            yield from (fault.under("jobs", index) for fault in (*sized, *_job_faults(job)))

    def _partitions(self) -> tuple[SitePartition, ...]:
        return tuple(one._resolve(alone=len(self.partitions) == 1) for one in self.partitions)

    def _place(self, job: Job) -> Allocation | Fault:
        by_name = {partition.name: partition for partition in self._partitions()}
        default = next((name for name, one in by_name.items() if one.default), None)
        name = choose("partition", default if job.pool is None else job.pool, by_name)
        if isinstance(name, Fault):
            return Fault(("pool",), name.cause, name.fix.replace("set partition", "set pool"))
        return Allocation(job, by_name[name])

    def _examples(self) -> Sequence[Job]:
        pools = [partition.pool for partition in self._partitions() if partition.gpus]
        names = [
            "-".join(["streaming", *re.findall("[a-z0-9]+", pool.name[:100].lower())])
            for pool in pools
        ]
        if len(set(names)) < len(names):
            names = [f"{name}-{number}" for number, name in enumerate(names, 1)]
        return [
            StreamingTrain(name=name, pool=pool.name, nodes=min(pool.nodes, 2))
            for name, pool in zip(names if names[1:] else ["streaming"], pools, strict=False)
        ]

    def resolve(self) -> Site:
        """The site's facts. `Site` is internal, and may change in any release."""
        placed = map(self._place, self._examples() if self.jobs is None else self.jobs)
        jobs = tuple(one for one in placed if isinstance(one, Allocation))
        shared = tuple(self.shared_paths)
        return Site(self.name, self._partitions(), shared, self.local_scratch, jobs)


def _size_faults(allocation: Allocation) -> Iterator[Fault]:
    need, have = allocation.nodes, allocation.pool.nodes
    if need > have:
        job, partition = quoted(allocation.job.name), quoted(allocation.partition.name)
        cause = f"job {job} needs {need} nodes, and partition {partition} has {have}"
        yield Fault(("nodes",), cause, f"set the job's nodes to {have}, or use a larger partition")


def _job_faults(job: Job) -> Iterator[Fault]:
    if isinstance(job, Example) and not isinstance(job, KINDS):
        yield Fault((), f"{type(job).__name__} runs only on Kubernetes", "declare a Job instead")
    if job.slices:
        yield Fault(("slices",), "a Slurm site has no TPU slices", "set nodes instead of slices")
    if job.queue is not None:
        yield Fault(("queue",), "a Slurm site has no queues", "name the partition in pool instead")
    yield from overlong([DerivedName(("name",), "file", f"{job.name}.sbatch", _FILE_NAME_LIMIT)])
    for source, target in job.mounts.items():
        if not source.startswith("/"):
            cause = f"{quoted(source)} is not an absolute path, and a Slurm site has no volumes"
            yield Fault(("mounts", source), cause, "map a folder of the host to one in the job")
        elif re.search(_BIND_SYNTAX, source + target):
            yield Fault(("mounts", source), _NOT_BINDABLE, "mount a folder above it")

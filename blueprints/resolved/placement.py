"""Where a declared job runs, and why it cannot."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from blueprints.catalog import job_kinds
from blueprints.common.jobs import Job
from blueprints.common.queues import Queue
from blueprints.common.volumes import Volume
from blueprints.resolved.node_group import NodeGroup
from blueprints.validation.faults import Fault, choose_from, listed, quoted
from blueprints.validation.names import DNS_LABEL_LIMIT, DerivedName, overlong

_JOBSET_POD_SUFFIX = "-xxxxx"


class Placement(NamedTuple):
    """A job, with the node pools of its declared pool, its queue, and the volumes on offer."""

    job: Job
    pools: tuple[NodeGroup, ...]
    queue: Queue
    scheduler: str
    volumes: Mapping[str, Volume]
    platform: str | None = None
    preemptive: bool = False
    """Whether the cluster has priorities or guarantees, and so may pre-empt the job."""

    @property
    def pool(self) -> NodeGroup:
        return self.pools[0]

    @property
    def namespace(self) -> str:
        return self.queue.job_namespace

    @property
    def hosts(self) -> int:
        """Pods in each slice. Off TPUs the whole job counts as one slice."""
        return self.pool.slice.hosts if self.pool.slice else self.job.nodes or 1

    @property
    def slices(self) -> int:
        return self.job.slices or -(-(self.job.nodes or 1) // self.hosts)

    @property
    def nodes(self) -> int:
        return self.hosts * self.slices

    @property
    def job_kind(self) -> job_kinds.JobKind:
        if self.job.operator:
            return job_kinds.kinds_of(self.job.operator)[0]
        # A Volcano Job spends a restart each time that it is pre-empted.
        if self.scheduler == "volcano" and not (self.pool.slice or self.preemptive):
            return job_kinds.VOLCANO_JOB
        return job_kinds.JOBSET

    @property
    def kind(self) -> str:
        return self.job_kind.id

    @property
    def pins_slices(self) -> bool:
        """Whether each slice is a group tied to one pool. Exclusive placement, which would
        choose the pools, can deadlock with a Volcano gang."""
        return self.scheduler == "volcano" and bool(self.pool.slice) and self.hosts > 1

    def group(self, slice_index: int = 0) -> str:
        """The name of the task, replica type or replicated job that holds a slice."""
        if not self.pool.slice:
            return "worker"
        return f"slice{slice_index}" if self.pins_slices else "slice"

    def host_name(self, index: int = 0, slice_index: int = 0) -> str:
        stem = f"{self.job.name}-{self.group(slice_index)}"
        if self.job_kind != job_kinds.JOBSET:
            return f"{stem}-{index}"
        return f"{stem}-{0 if self.pins_slices else slice_index}-{index}"

    def address(self, index: int = 0, slice_index: int = 0) -> str:
        """The name by which the job's other pods reach one pod."""
        host = self.host_name(index, slice_index)
        return host if self.job_kind == job_kinds.PYTORCH_JOB else f"{host}.{self.job.name}"

    def faults(self) -> Iterator[Fault]:
        yield from self._size_faults()
        yield from self._mount_faults()
        last = self.host_name(self.hosts - 1, self.slices - 1)
        pod = last + _JOBSET_POD_SUFFIX if self.job_kind == job_kinds.JOBSET else last
        yield from overlong([DerivedName(("name",), "pod name", pod, DNS_LABEL_LIMIT)])

    def _size_faults(self) -> Iterator[Fault]:
        job, pool = f"job {quoted(self.job.name)}", f"pool {quoted(self.pool.declared)}"
        field = "slices" if self.job.slices else "nodes"
        unit, per_unit = ("slices", self.hosts) if self.pool.slice else ("nodes", 1)
        if self.job.slices and not self.pool.slice:
            yield Fault((field,), f"{pool} has no TPU slices", "set nodes instead of slices")
            return
        if self.job.nodes and self.job.nodes != self.nodes:
            cause = f"a slice of {pool} has {self.hosts} hosts, and {job} asks for {self.job.nodes}"
            yield Fault((field,), cause, f"set slices to {self.slices} instead of nodes")
        need, have = self.nodes // per_unit, pool_size(self.pools) // per_unit
        if need > have:
            smaller = f", or set the job's {unit} to {have}" if have else ""
            cause = f"{job} needs {need} {unit}, and {pool} has at most {have}"
            yield Fault((field,), cause, f"give the pool {need} {unit}{smaller}")
        chips, cap = self.nodes * self.pool.chips, self.queue.cap(self.pool.accelerator)
        if cap is not None and chips > cap:
            cause = f"{job} needs {chips} chips, and queue {quoted(self.queue.name)} allows {cap}"
            fix = f"set the queue's max_accelerators to {chips}, or make the job smaller"
            yield Fault((field,), cause, fix)
        if self.platform == "eks" and self.pool.chips and self.nodes > 1 and not self.pool.efa:
            cause = f"{job} spans {self.nodes} nodes, and {self.pool.machine_type} has no EFA"
            yield Fault((field,), cause, "set nodes to 1, or use an instance type with EFA")

    def _mount_faults(self) -> Iterator[Fault]:
        for name in self.job.mounts:
            if name not in self.volumes:
                yield _undeclared("volume", name, list(self.volumes))._replace(
                    place=("mounts", name)
                )
            elif not self.volumes[name].serves(self.queue.name):
                cause = f"volume {quoted(name)} has no claim for queue {quoted(self.queue.name)}"
                yield Fault(("mounts", name), cause, "add the queue to the volume's queues")


def pool_size(pools: Sequence[NodeGroup]) -> int:
    return sum(pool.most_nodes for pool in pools)


def usable_nodes(pools: Sequence[NodeGroup], queue: Queue) -> int:
    """The most nodes of one declared pool that a job in this queue can have."""
    if not queue.reaches(pools[0].declared):
        return 0
    size, cap = pool_size(pools), queue.cap(pools[0].accelerator)
    return size if cap is None else min(size, cap // pools[0].chips)


def choose(what: str, wanted: str | None, declared: Mapping[str, object]) -> str | Fault:
    """The name of the pool or queue that a job means."""
    if wanted is not None:
        return wanted if wanted in declared else _undeclared(what, wanted, list(declared))
    if len(declared) == 1:
        return next(iter(declared))
    if not declared:
        return Fault((what,), f"the blueprint has no {what}", f"declare a {what}")
    return Fault((what,), f"there are several {what}s", f"set {what} to one of: {listed(declared)}")


def _undeclared(what: str, name: str, declared: list[str]) -> Fault:
    cause = f"{what} {quoted(name)} is not declared; the blueprint has: {listed(declared)}"
    rename = f"{choose_from(name, declared)}, or " if declared else ""
    return Fault((what,), cause, f"{rename}add a {what} of that name")

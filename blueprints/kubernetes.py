"""What every Kubernetes blueprint declares, and how that resolves to a `Cluster`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field, JsonValue

from blueprints.catalog.quantities import PODS
from blueprints.common.existing import Existing, namespaced
from blueprints.common.jobs import Example, Job
from blueprints.common.queues import NAMESPACE_OF, Queue
from blueprints.common.state import GcsState, LocalState, S3State
from blueprints.common.volumes import Volume
from blueprints.resolved import cluster as facts
from blueprints.resolved.cluster import Claim, Cluster, ClusterQueue, Pool
from blueprints.resolved.placement import KIND_OF, Placement, choose, usable_nodes
from blueprints.validation.faults import Fault, choose_from, listed, quoted
from blueprints.validation.model import ByKind, Many, Model
from blueprints.validation.names import (
    DNS_LABEL_LIMIT,
    DerivedName,
    Name,
    Text,
    duplicates,
    overlong,
    shaped,
)

BUILT_IN_NAMESPACES = frozenset({"default", "kube-system", "kube-public", "kube-node-lease"})
VOLCANO_DEFAULT_QUEUE = "default"
_BUILT_IN_PRIORITIES = frozenset({"system-cluster-critical", "system-node-critical"})
# A ClusterQueue holds 64 flavors, and the system pool is one.
_MAX_KUEUE_POOLS = 63

NodePools = dict[str, tuple[Pool, ...]]
"""For each declared pool's name, its node pools."""


class KubernetesBlueprint(Model):
    platform: ClassVar[str]
    charts: ClassVar[tuple[str, ...]] = tuple(NAMESPACE_OF)
    """The add-ons that `helm_values` may name."""
    example_kinds: ClassVar[tuple[type[Job], ...]]

    name: Name = Field(description="Prefixes cloud names and Terraform addresses.")
    queues: Many[Queue] = Field(
        default_factory=lambda: (Queue(name="training"),),
        description="The queues. Left out, one named `training`.",
    )
    jobs: Many[Job] | None = Field(default=None, description="Left out, the standard examples.")
    volumes: Many[Volume] = Field(default=(), description="Storage that jobs can mount.")
    scheduler: Literal["volcano", "kueue"] = Field(
        default="volcano", description="What queues jobs. Every operator is set up to use it."
    )
    operators: Many[Literal["jobset", "pytorchjob"]] = Field(
        default=(),
        description="Further job kinds to install. What a declared job needs is added anyway.",
    )
    existing: Existing = Field(
        default_factory=lambda: Existing(), description="What is there by other means."
    )
    paused: bool = Field(default=False, description="Takes the accelerator pools to zero nodes.")
    state: Annotated[LocalState | S3State | GcsState, ByKind(LocalState, S3State, GcsState)] = (
        Field(default_factory=lambda: LocalState(), description="Left out, a local file.")
    )
    tags: Mapping[Text, Text] = Field(
        default={}, description="Tags (labels on Google) for all resources."
    )
    admins: Many[Text] = Field(
        default=(),
        description="Administrators beside whoever deploys, written like a queue's members.",
    )
    chart_mirror: (
        Annotated[
            str, shaped(r"(https?|oci)://\S+", "a chart repository", "start it with https://")
        ]
        | None
    ) = Field(
        default=None, description="A Helm repository (`https://` or `oci://`) with every chart."
    )
    image_mirror: (
        Annotated[
            str,
            shaped(r"\w[-\w.:]*(/[-\w.]+)*", "a registry", "write it like example.com/mirror"),
        ]
        | None
    ) = Field(
        default=None,
        description="A registry path that is put before the full name of each add-on's and "
        "example's image. Your own jobs' images stay as you wrote them.",
    )
    helm_values: Mapping[str, Mapping[str, JsonValue]] = Field(
        default={}, description="For an add-on's name, Helm values that are laid over ours."
    )

    def _node_pools(self) -> NodePools:
        """The node pools of each declared pool that has no fault."""
        raise NotImplementedError

    def _system_pool(self) -> Pool:
        raise NotImplementedError

    def _pool_names(self) -> list[str]:
        raise NotImplementedError

    def _examples(self, pools: Sequence[Pool], nodes: int) -> Sequence[Job]:
        """The standard examples for a pool of which a job can have `nodes` nodes. Those that
        turn out not to fit are left out."""
        raise NotImplementedError

    def _derived_names(self) -> Iterator[DerivedName]:
        for index, queue in enumerate(self.queues):
            yield DerivedName(("queues", index, "name"), "queue", queue.name, DNS_LABEL_LIMIT)
            place = ("queues", index, "namespace" if queue.namespace else "name")
            yield DerivedName(place, "namespace", queue.job_namespace, DNS_LABEL_LIMIT)
        for index, volume in enumerate(self.volumes):
            release = f"clusterfit-volume-{volume.name}"
            yield DerivedName(("volumes", index, "name"), "Helm release", release, 53)

    def _faults(self) -> Iterator[Fault]:
        yield from duplicates("pools", self._pool_names())
        yield from duplicates("queues", (queue.name for queue in self.queues))
        yield from duplicates("volumes", (volume.name for volume in self.volumes))
        yield from duplicates("jobs", (job.name for job in self.jobs or ()))
        yield from overlong(self._derived_names())
        yield from self._reserved_name_faults()
        yield from self._reference_faults()
        for index, placed in enumerate(self._place(self.jobs or (), self._node_pools())):
            faults = placed.faults() if isinstance(placed, Placement) else placed
            yield from (fault.under("jobs", index) for fault in faults)

    def _reserved_name_faults(self) -> Iterator[Fault]:
        if not self._pool_names():
            yield Fault(("pools",), "there is no pool", "declare at least one")
        if self.scheduler == "kueue" and len(self._pool_names()) > _MAX_KUEUE_POOLS:
            cause = f"a Kueue queue takes at most {_MAX_KUEUE_POOLS} pools"
            yield Fault(("pools",), cause, "merge pools, or use Volcano")
        for index, name in enumerate(self._pool_names()):
            if name == facts.SYSTEM_POOL:
                cause = f"the pool that holds the add-ons is named {quoted(name)}"
                yield Fault(("pools", index, "name"), cause, "choose another name")
        brought = {name: job.name for job in self.jobs or () for name in job._companions()}
        for index, job in enumerate(self.jobs or ()):
            if job.name in brought:
                cause = f"job {quoted(brought[job.name])} brings a job named {quoted(job.name)}"
                yield Fault(("jobs", index, "name"), cause, "choose another name")
        for index, queue in enumerate(self.queues if self.scheduler == "volcano" else ()):
            tuned = queue.max_accelerators or queue.weight != 1
            if queue.name == "root" or (queue.name == VOLCANO_DEFAULT_QUEUE and tuned):
                cause = f"Volcano keeps the queue {quoted(queue.name)} and its settings for itself"
                yield Fault(("queues", index, "name"), cause, "choose another name")

    def _reference_faults(self) -> Iterator[Fault]:
        queues = {queue.name: queue for queue in self.queues}
        for index, volume in enumerate(self.volumes):
            for position, name in enumerate(volume.queues or ()):
                if isinstance(fault := choose("queue", name, queues), Fault):
                    yield fault._replace(place=("volumes", index, "queues", position))
        for name in self.helm_values:
            if name not in self.charts:
                cause = f"there is no add-on named {quoted(name)}"
                yield Fault(("helm_values", name), cause, choose_from(name, self.charts))

    def _place(self, jobs: Sequence[Job], pools: NodePools) -> Iterator[Placement | list[Fault]]:
        declared = dict.fromkeys(self._pool_names())
        queues = {queue.name: queue for queue in self.queues}
        volumes = {volume.name: volume for volume in self.volumes}
        for job in jobs:
            pool, queue = choose("pool", job.pool, declared), choose("queue", job.queue, queues)
            if isinstance(job, Example) and not isinstance(job, self.example_kinds):
                yield [self._foreign_example(job)]
            elif isinstance(pool, str) and isinstance(queue, str) and pool in pools:
                yield Placement(job, pools[pool], queues[queue], self.scheduler, volumes)
            else:
                yield [fault for fault in (pool, queue) if isinstance(fault, Fault)]

    def _foreign_example(self, job: Example) -> Fault:
        cause = f"{type(job).__name__} is not an example for {type(self).__name__}"
        ours = listed(kind.__name__ for kind in self.example_kinds)
        return Fault((), cause, f"declare a Job instead, or one of: {ours}")

    def _placements(self, pools: NodePools) -> Iterator[Placement]:
        if self.jobs is not None:
            placed = self._place(self.jobs, pools)
            yield from (one for one in placed if isinstance(one, Placement))
            return
        volumes = {volume.name: volume for volume in self.volumes}
        for name, group in pools.items() if self.queues else ():
            queue = max(self.queues, key=lambda queue: usable_nodes(group, queue))
            nodes = usable_nodes(group, queue)
            for job in self._examples(group, nodes) if nodes else ():
                if len(pools) > 1:
                    job = job.model_copy(update={"name": f"{job.name}-{name}"})
                placement = Placement(job, group, queue, self.scheduler, volumes)
                if not any(placement.faults()):
                    yield placement

    def _queues(self, pools: tuple[Pool, ...]) -> Iterator[ClusterQueue]:
        kueue = self.scheduler == "kueue"
        offered = frozenset(name for pool in pools for name in pool.allocatable) - {PODS}
        for queue in self.queues:
            cap = queue.max_accelerators
            limits = facts.accelerator_limits(pools, cap) if cap else {}
            covered = offered if kueue else None
            yield ClusterQueue(
                queue.name,
                self.scheduler,
                queue.job_namespace,
                limits,
                covered,
                queue.weight,
                declared=True,
            )
        if not kueue and all(queue.name != VOLCANO_DEFAULT_QUEUE for queue in self.queues):
            yield ClusterQueue(VOLCANO_DEFAULT_QUEUE, self.scheduler)
        own = {queue.name: queue.job_namespace for queue in self.queues}
        for namespace, name in dict.fromkeys(namespaced(self.existing.queues)):
            scope = None if namespace == facts.ANY_NAMESPACE else namespace
            # Volcano's queues belong to the whole cluster, and Kueue's to a namespace.
            made = own.get(name) == namespace if kueue else name in (*own, VOLCANO_DEFAULT_QUEUE)
            if not made:
                yield ClusterQueue(name, self.scheduler, scope, limits=None)

    def _claims(self) -> Iterator[Claim]:
        claims = {
            (namespace, volume.name): Claim(
                namespace, volume.name, volume.kind, True, volume.read_only
            )
            for volume in self.volumes
            for namespace in self.namespaces_of(volume)
        }
        for place in namespaced(self.existing.claims):
            claims.setdefault(place, Claim(*place))
        yield from claims.values()

    def namespaces_of(self, volume: Volume | None = None) -> list[str]:
        """The queues' namespaces: all of them, or those that get a volume's claim."""
        served = (queue for queue in self.queues if volume is None or volume.serves(queue.name))
        return sorted({queue.job_namespace for queue in served})

    def installed_operators(self, jobs: Sequence[Placement]) -> list[str]:
        kinds = {job.kind for job in jobs}
        needed = {name for name, kind in KIND_OF.items() if kind in kinds}
        return sorted({*self.operators, *needed})

    def resolve(self) -> Cluster:
        """The cluster's facts. `Cluster` is internal, and may change in any release."""
        by_name = self._node_pools()
        pools = tuple(pool for group in by_name.values() for pool in group)
        jobs = tuple(self._placements(by_name))
        operators = self.installed_operators(jobs)
        volcano = (facts.VOLCANO_JOB, facts.POD_GROUP) if self.scheduler == "volcano" else ()
        add_ons = {NAMESPACE_OF[name] for name in (self.scheduler, *operators)}
        accounts = {(namespace, facts.SERVICE_ACCOUNT) for namespace in self.namespaces_of()}
        return Cluster(
            name=self.name,
            platform=self.platform,
            scheduler=self.scheduler,
            pools=(*pools, self._system_pool()),
            queues=tuple(self._queues(pools)),
            namespaces=BUILT_IN_NAMESPACES.union(
                self.namespaces_of(), add_ons, self.existing.namespaces
            ),
            claims=tuple(self._claims()),
            service_accounts=frozenset({*accounts, *namespaced(self.existing.service_accounts)}),
            kinds=frozenset({*volcano, *map(KIND_OF.__getitem__, operators), *self.existing.kinds}),
            priority_classes=_BUILT_IN_PRIORITIES.union(self.existing.priority_classes),
            csi_drivers=frozenset(volume.driver for volume in self.volumes),
            paused=self.paused,
            jobs=jobs,
        )

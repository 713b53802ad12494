"""Queues as a scheduler sees them, and how declared ones resolve to that."""

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from blueprints.catalog.quantities import NEURON, NEURON_CORE, PODS
from blueprints.common.existing import ANY_NAMESPACE, Existing, namespaced
from blueprints.common.queues import BucketAccess, Queue
from blueprints.resolved.node_group import NodeGroup
from blueprints.validation.faults import Fault, quoted

VOLCANO_DEFAULT_QUEUE = "default"
PRIORITY_CLASSES = {name: f"clusterfit-{name}" for name in ("low", "normal", "high")}
"""For each value of a job's `priority`, the name of its class."""
# A ClusterQueue holds 64 flavors, and the system pool is one.
_MAX_KUEUE_POOLS = 63
_NOTHING: Mapping[str, Any] = MappingProxyType({})


class ClusterQueue(NamedTuple):
    """A Volcano queue, or a Kueue LocalQueue together with its ClusterQueue."""

    name: str
    scheduler: str
    namespace: str | None = None
    """Where its jobs go. Kueue takes them only from there; None is anywhere."""
    limits: Mapping[str, int] | None = _NOTHING
    """The most that it ever admits, for the resources that it caps."""
    covered: frozenset[str] | None = None
    """Kueue holds back a job that asks for any other resource. None covers all."""
    weight: int = 1
    open: bool = True
    declared: bool = False
    """Whether a blueprint's `queues` holds it."""
    buckets: tuple[BucketAccess, ...] | None = None
    """What its jobs are granted. None where that is not known, as with the user's own policies."""


def resolve_queues(
    queues: Sequence[Queue], scheduler: str, pools: Sequence[NodeGroup], existing: Existing
) -> Iterator[ClusterQueue]:
    kueue = scheduler == "kueue"
    offered = frozenset(name for pool in pools for name in pool.allocatable) - {PODS}
    for queue in queues:
        yield ClusterQueue(
            queue.name,
            scheduler,
            queue.job_namespace,
            _limits(queue, pools),
            offered if kueue else None,
            queue.weight,
            declared=True,
            buckets=None if queue.iam_policies else tuple(queue.buckets),
        )
    if not kueue and all(queue.name != VOLCANO_DEFAULT_QUEUE for queue in queues):
        yield ClusterQueue(VOLCANO_DEFAULT_QUEUE, scheduler)
    own = {queue.name: queue.job_namespace for queue in queues}
    for namespace, name in dict.fromkeys(namespaced(existing.queues)):
        scope = None if namespace == ANY_NAMESPACE else namespace
        # Volcano's queues belong to the whole cluster, and Kueue's to a namespace.
        made = own.get(name) == namespace if kueue else name in (*own, VOLCANO_DEFAULT_QUEUE)
        if not made:
            yield ClusterQueue(name, scheduler, scope, limits=None)


def _limits(queue: Queue, pools: Sequence[NodeGroup]) -> dict[str, int]:
    """The caps, in each resource through which a pod can take chips."""
    limits: dict[str, int] = {}
    for pool in pools:
        chips = queue.cap(pool.accelerator)
        if pool.accelerator and chips is not None:
            limits[pool.accelerator] = chips
            if pool.accelerator == NEURON:
                cores = chips * pool.allocatable[NEURON_CORE] // pool.chips
                limits[NEURON_CORE] = max(cores, limits.get(NEURON_CORE, 0))
    return limits


def queue_faults(
    queues: Sequence[Queue], scheduler: str, pools: Mapping[str, Sequence[NodeGroup]]
) -> Iterator[Fault]:
    """Where the queues contradict the scheduler or the pools. Places start at the blueprint."""
    if scheduler == "kueue":
        if len(pools) > _MAX_KUEUE_POOLS:
            cause = f"a Kueue queue takes at most {_MAX_KUEUE_POOLS} pools"
            yield Fault(("pools",), cause, "merge pools, or use Volcano")
        return
    for index, queue in enumerate(queues):
        tuned = queue.max_accelerators or queue.weight != 1
        if queue.name == "root" or (queue.name == VOLCANO_DEFAULT_QUEUE and tuned):
            cause = f"Volcano keeps the queue {quoted(queue.name)} and its settings for itself"
            yield Fault(("queues", index, "name"), cause, "choose another name")

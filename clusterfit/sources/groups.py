"""Node groups and clusters of which little is known."""

from collections.abc import Iterable, Mapping, Sequence

from blueprints.catalog.quantities import CPU, GIB, MEMORY, PODS, STORAGE
from blueprints.resolved.cluster import Cluster
from blueprints.resolved.node_group import NodeGroup, NodeTaint
from blueprints.resolved.origin import Origin

ANY_LABEL = frozenset({"*"})
UNKNOWN = "unknown"
# What the smallest and the largest machines of either cloud offer.
_LEAST = {CPU: 1000, MEMORY: GIB, STORAGE: 10 * GIB, PODS: 8}
_MOST = {CPU: 2000 * 1000, MEMORY: 32768 * GIB, STORAGE: 2**20 * GIB, PODS: 1000}


def unknown_group(
    name: str, labels: Mapping[str, str] | None = None, taints: Sequence[NodeTaint] = ()
) -> NodeGroup:
    """Its machines may offer anything, and there may be any number of them."""
    return NodeGroup(
        name,
        UNKNOWN,
        0,
        None,
        labels or {},
        tuple(taints),
        {},
        open_labels=ANY_LABEL,
        declared=name,
    )


def with_only_cpus(group: NodeGroup) -> NodeGroup:
    """A group of unknown machines, once it is known that they have no accelerator."""
    return group._replace(allocatable=_LEAST, ceilings=_MOST)


def numbered(groups: Iterable[NodeGroup]) -> list[NodeGroup]:
    """The parts of one pool, named as a snapshot names them: gpu, gpu~2 and so on."""
    return [
        group if number == 1 else group._replace(name=f"{group.name}~{number}")
        for number, group in enumerate(groups, 1)
    ]


def cluster_of(
    name: str, platform: str | None, pools: Sequence[NodeGroup], origin: Origin
) -> Cluster:
    """A cluster of which only the pools are known."""
    return Cluster(
        name=name,
        platform=platform,
        scheduler=None,
        pools=tuple(pools) or None,
        queues=None,
        namespaces=None,
        claims=None,
        service_accounts=None,
        kinds=None,
        origin=origin,
    )

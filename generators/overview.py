"""Pools, queues and jobs at a glance, as tables that the terminal and the runbook both show."""

from collections.abc import Sequence
from typing import NamedTuple

from blueprints.catalog.prices import Price
from blueprints.catalog.quantities import CPU, GIB, MEMORY, quantity
from blueprints.catalog.slurm_time import time_limit
from blueprints.resolved.cluster import REGION_LABEL, Cluster, ClusterQueue, Pool
from blueprints.resolved.prices import hourly_price
from blueprints.resolved.site import Site


class Table(NamedTuple):
    title: str
    columns: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


def tables(facts: Cluster | Site) -> list[Table]:
    found = _site_tables(facts) if isinstance(facts, Site) else _cluster_tables(facts)
    return [table for table in found if table.rows]


def nodes_now(cluster: Cluster, pool: Pool) -> int:
    return pool.size.least


def size(cluster: Cluster, pool: Pool) -> str:
    grows = f" to {pool.most_nodes}" if pool.most_nodes > pool.nodes else ""
    declared = f"{pool.nodes}{grows}"
    return f"0 (paused; {declared})" if pool.paused else declared


def price(pool: Pool) -> Price | None:
    return hourly_price(pool, pool.labels.get(REGION_LABEL, ""))


def bills(cluster: Cluster) -> list[str]:
    """What each accelerator pool costs at its full size, where a list price is known."""
    return [
        f"{pool.name}, with {pool.most_nodes} x {pool.machine_type}: "
        + (known.for_nodes(pool.most_nodes) if (known := price(pool)) else "no list price is known")
        for pool in cluster.accelerator_pools
    ]


def cap(queue: ClusterQueue, cluster: Cluster) -> int | None:
    """The most chips that a queue admits, where it has a cap."""
    limits = queue.limits or {}
    caps = [limits.get(pool.accelerator or "") for pool in cluster.accelerator_pools]
    return max((chips for chips in caps if chips is not None), default=None)


def _cluster_tables(cluster: Cluster) -> list[Table]:
    pools = [_pool_row(cluster, pool) for pool in cluster.pools or ()]
    queues = [_queue_row(cluster, queue) for queue in cluster.queues or ()]
    claims = [
        (claim.name, claim.namespace, claim.kind or "-", "read" if claim.read_only else "write")
        for claim in cluster.claims or ()
    ]
    jobs = [(p.job.name, p.kind, p.pool.declared, p.queue.name, str(p.nodes)) for p in cluster.jobs]
    return [
        Table("Pools", ("Pool", "Machine", "Nodes", "Chips", "EFA", "CPU", "Memory"), pools),
        Table("Queues", ("Queue", "Scheduler", "Namespace", "Weight", "Most chips"), queues),
        Table("Claims", ("Claim", "Namespace", "Kind", "Access"), claims),
        Table("Jobs", ("Job", "Kind", "Pool", "Queue", "Nodes"), jobs),
    ]


def _pool_row(cluster: Cluster, pool: Pool) -> tuple[str, ...]:
    machine = f"{pool.machine_type} {pool.slice.topology}" if pool.slice else pool.machine_type
    devices = (str(pool.chips or "-"), str(pool.efa or "-"))
    room = (quantity(CPU, pool.room(CPU)), f"{pool.room(MEMORY) // GIB}Gi")
    return (pool.name, machine, size(cluster, pool), *devices, *room)


def _queue_row(cluster: Cluster, queue: ClusterQueue) -> tuple[str, ...]:
    chips = cap(queue, cluster)
    most = "unknown" if queue.limits is None else "all" if chips is None else str(chips)
    return (queue.name, queue.scheduler, queue.namespace or "any", str(queue.weight), most)


def _site_tables(site: Site) -> list[Table]:
    partitions = [
        (
            each.name,
            each.pool.machine_type,
            *map(str, (each.pool.nodes, each.gpus, each.cpus)),
            f"{each.memory_mib // 1024}Gi",
            "unknown" if each.max_minutes is None else time_limit(each.max_minutes),
        )
        for each in site.partitions
    ]
    jobs = [(each.job.name, each.pool.name, str(each.nodes)) for each in site.jobs]
    columns = ("Partition", "GPU", "Nodes", "GPUs", "CPUs", "Memory", "Time limit")
    return [
        Table("Partitions", columns, partitions),
        Table("Jobs", ("Job", "Partition", "Nodes"), jobs),
    ]

"""A cluster's facts for people and for programs."""

from collections.abc import Iterable

from blueprints.catalog.quantities import quantity
from blueprints.resolved.cluster import Cluster, Pool
from blueprints.resolved.site import Site
from generators import overview


def print_tables(facts: Cluster | Site) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    console.print(facts.name, style="bold")
    for title, columns, rows in overview.tables(facts):
        first = Column(columns[0], style="cyan", overflow="fold")
        rest = (Column(column, overflow="fold") for column in columns[1:])
        table = Table(first, *rest, title=title, title_justify="left", box=box.ROUNDED)
        for row in rows:
            table.add_row(*row)
        console.print(table)
    if isinstance(facts, Cluster):
        console.print("Chips, EFA, CPU and memory are what one node offers to jobs.")
        kinds = "unknown" if facts.kinds is None else ", ".join(sorted(facts.kinds)) or "none"
        console.print(f"Job kinds beside Kubernetes' own: {kinds}")
        for bill in overview.bills(facts):
            console.print(f"Pool {bill}")


def as_json(facts: Cluster | Site) -> dict[str, object]:
    """A list that is null is not known, which only a snapshot's can be."""
    body = _site(facts) if isinstance(facts, Site) else _cluster(facts)
    return {"schema_version": 1, "name": facts.name, **body}


def _cluster(cluster: Cluster) -> dict[str, object]:
    pools = [_pool(pool, overview.nodes_now(cluster, pool)) for pool in cluster.pools or ()]
    queues = [
        {
            "name": queue.name,
            "scheduler": queue.scheduler,
            "namespace": queue.namespace,
            "weight": queue.weight,
            "max_accelerators": overview.cap(queue, cluster),
        }
        for queue in cluster.queues or ()
    ]
    claims = [
        {"name": each.name, "namespace": each.namespace, "read_only": each.read_only}
        for each in cluster.claims or ()
    ]
    jobs = [
        {
            "name": placed.job.name,
            "kind": placed.kind,
            "namespace": placed.namespace,
            "queue": placed.queue.name,
            "pool": placed.pool.declared,
            "nodes": placed.nodes,
        }
        for placed in cluster.jobs
    ]
    return {
        "platform": cluster.platform,
        "scheduler": cluster.scheduler,
        "paused": cluster.paused,
        "pools": None if cluster.pools is None else pools,
        "queues": None if cluster.queues is None else queues,
        "claims": None if cluster.claims is None else claims,
        "namespaces": _sorted(cluster.namespaces),
        "kinds": _sorted(cluster.kinds),
        "jobs": jobs,
    }


def _site(site: Site) -> dict[str, object]:
    jobs = [
        {"name": each.job.name, "pool": each.pool.name, "nodes": each.nodes} for each in site.jobs
    ]
    return {
        "platform": "slurm",
        "pools": [_pool(pool, pool.nodes) for pool in site.pools],
        "shared_paths": list(site.shared_paths),
        "local_scratch": site.local_scratch,
        "jobs": jobs,
    }


def _pool(pool: Pool, nodes: int) -> dict[str, object]:
    price = overview.price(pool)
    return {
        "name": pool.name,
        "machine_type": pool.machine_type,
        "topology": pool.slice.topology if pool.slice else None,
        "nodes": nodes,
        "max_nodes": pool.max_nodes,
        "accelerator": pool.accelerator,
        "chips_per_node": pool.chips,
        "efa_per_node": pool.efa,
        "allocatable": {name: quantity(name, most) for name, most in pool.allocatable.items()},
        "labels": dict(pool.labels),
        "taints": [taint._asdict() for taint in pool.taints],
        "hourly_list_price_per_node": price and price._asdict(),
    }


def _sorted(names: Iterable[str] | None) -> list[str] | None:
    return None if names is None else sorted(names)

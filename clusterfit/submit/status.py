"""A Kubernetes cluster's queues, idle accelerators and jobs."""

from collections.abc import Iterator

from blueprints.resolved.node_group import REGION_LABEL
from blueprints.resolved.prices import hourly_price
from blueprints.validation.faults import listed
from clusterfit.submit.capacity import chip_resources, demand, held, is_usable, nodes_of, offered
from clusterfit.submit.causes import cause_of
from clusterfit.submit.jobs import LiveJob
from clusterfit.submit.report import IdleRow, JobRow, QueueRow, Report
from clusterfit.submit.scene import Scene


def cluster_report(stack: str, scene: Scene) -> Report:
    jobs = [job_row(job, scene) for job in scene.jobs]
    return Report(stack, jobs, list(_queues(scene)), list(_idle(scene)), list(_unknown(scene)))


def job_row(job: LiveJob, scene: Scene) -> JobRow:
    return JobRow(
        name=job.name,
        kind=job.kind.kind,
        namespace=job.namespace,
        queue=job.queue,
        state=job.state,
        created=job.created,
        owner=job.owner,
        accelerators=0 if job.ended else demand(job, scene.cluster).chips,
        cause=cause_of(job, scene),
    )


def _queues(scene: Scene) -> Iterator[QueueRow]:
    resources: list[str | None] = [*chip_resources(scene.cluster)] or [None]
    # Volcano always has a queue named default, which is of interest only when it is used.
    uses = [
        use
        for use in scene.queues
        if use.queue.declared or use.queue.name != "default" or any((use.used or {}).values())
    ] or scene.queues
    weights = sum(use.queue.weight for use in uses)
    for use in uses:
        for resource in resources:
            used = scene.used(use, resource or "")
            cap = (use.queue.limits or {}).get(resource or "")
            yield QueueRow(use.queue.name, resource, used, cap, use.queue.weight / weights)


def _idle(scene: Scene) -> Iterator[IdleRow]:
    """Where pools of one kind differ in price, the cost is that of the cheapest chips."""
    if scene.nodes is None:
        return
    for resource in chip_resources(scene.cluster):
        pools = [pool for pool in scene.cluster.accelerator_pools if pool.accelerator == resource]
        nodes = [node for node in nodes_of(pools, scene.nodes) if is_usable(node)]
        ready = sum(offered(node, resource) for node in nodes)
        queued = sum(scene.used(use, resource) or 0 for use in scene.queues)
        idle = max(ready - max(queued, held(scene.jobs, resource).total()), 0)
        prices = []
        for pool in (pool for pool in pools if nodes_of([pool], nodes)):
            price = hourly_price(pool, pool.labels.get(REGION_LABEL, ""))
            prices.append(price and price.dollars / pool.chips)
        known = [price for price in prices if price]
        cost = round(idle * min(known), 2) if known and len(known) == len(prices) else None
        yield IdleRow(resource, ready, idle, cost)


def _unknown(scene: Scene) -> Iterator[str]:
    if scene.hidden_namespaces:
        yield f"the jobs in namespace {listed(scene.hidden_namespaces)}, which you may not list"
    if scene.nodes is None:
        yield "idle accelerators, since you may not list nodes"

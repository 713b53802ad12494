"""Sets each queue's guaranteed chips aside in the pools that it may use."""

from collections import Counter
from collections.abc import Sequence

from blueprints.common.queues import Queue
from blueprints.resolved.node_group import NodeGroup


def place_guarantees(
    queues: Sequence[Queue], groups: Sequence[NodeGroup]
) -> dict[str, dict[str, int]]:
    """For each queue, its chips in each declared pool. They fall short if the pools run out."""
    free: Counter[str] = Counter()
    for group in groups:
        free[group.declared] += group.chips * group.most_nodes
    pools = list({group.declared: group for group in groups if group.accelerator}.values())
    owners = [queue for queue in queues if queue.min_accelerators]
    claims = Counter(
        pool.declared for pool in pools for queue in owners if queue.reaches(pool.declared)
    )
    # Nodes that are always there come first, and then the pools that few other queues need.
    pools.sort(key=lambda pool: (pool.autoscaled, claims[pool.declared], pool.declared))
    # A queue with few pools has the least choice.
    owners.sort(key=lambda queue: queue.name)
    owners.sort(key=lambda queue: sum(queue.reaches(pool.declared) for pool in pools))
    placed: dict[str, dict[str, int]] = {}
    for queue in owners:
        own = placed[queue.name] = {}
        found: Counter[str | None] = Counter()
        for pool in pools:
            missing = (queue.guarantee(pool.accelerator) or 0) - found[pool.accelerator]
            chips = min(missing, free[pool.declared])
            if chips and queue.reaches(pool.declared):
                own[pool.declared] = chips
                free[pool.declared] -= chips
                found[pool.accelerator] += chips
    return placed

"""The pools that give a container its accelerators."""

from blueprints.resolved.cluster import Pool
from clusterfit.check.context import Context
from clusterfit.launch.processes import Process


def pools_of(process: Process, context: Context) -> list[Pool]:
    """Where it can run or, if another rule finds that it fits nowhere, where it is aimed."""
    if process.accelerator is None:
        return []
    pools = context.pools_for(process.pods) or context.selected_pools(process.pods)
    return [pool for pool in pools if pool.chips and process.accelerator in pool.allocatable]


def takes_whole_node(process: Process, pool: Pool) -> bool:
    return process.devices == pool.allocatable[process.accelerator or ""]

"""Ready-made jobs for GPUs."""

from blueprints.cluster import Pool
from blueprints.jobs import Job

KINDS: tuple[type[Job], ...] = ()


def standard(pool: Pool, nodes: int) -> list[Job]:
    return []

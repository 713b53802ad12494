"""Each scheduler's chart, its queue objects and its wiring of jobs."""

from typing import Protocol

from blueprints.catalog.add_ons import AddOn
from blueprints.resolved.cluster import Cluster
from blueprints.resolved.placement import Placement
from generators.kubernetes.manifests import Manifest
from generators.kubernetes.schedulers import kueue, volcano


class Scheduler(Protocol):
    CHART: AddOn
    PROBE: Manifest
    """An object that passes a dry run only once the scheduler's webhook answers."""

    def chart_values(self, cluster: Cluster, image_mirror: str | None) -> Manifest: ...

    def queue_objects(self, cluster: Cluster) -> list[Manifest]: ...

    def submit(self, placement: Placement, job: Manifest, pods: list[Manifest]) -> list[Manifest]:
        """Ties a job and its pod templates to the queue, and gives the objects to apply."""


def scheduler_named(name: str | None) -> Scheduler:
    if name == "kueue":
        return kueue
    return volcano

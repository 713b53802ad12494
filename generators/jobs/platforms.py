"""What each cloud adds to jobs. A row is a module, with a template for the runbook."""

from collections.abc import Sequence
from typing import Any, Protocol

from blueprints.resolved.cluster import Cluster
from blueprints.resolved.placement import Placement
from generators.jobs import eks, gke
from generators.jobs.files import Bundle
from generators.jobs.pod import Images
from generators.kubernetes.manifests import Manifest


class Platform(Protocol):
    """Each takes the blueprints of its own cloud."""

    def kubeconfig_command(self, blueprint: Any) -> str: ...

    def images(self, blueprint: Any, cluster: Cluster) -> Images: ...

    def finish_pod(self, placement: Placement, pod: Manifest) -> None:
        """Adds to a pod template what only this cloud needs."""

    def extras(
        self, stack: str, blueprint: Any, cluster: Cluster, placements: Sequence[Placement]
    ) -> Bundle:
        """The files and the runbook's steps beside the jobs' own manifests."""


PLATFORMS: dict[str, Platform] = {"eks": eks, "gke": gke}

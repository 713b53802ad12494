"""Kubeflow Trainer. Its runtimes are made by `generators.jobs.kinds.trainjob`."""

from blueprints.resolved.cluster import Cluster
from generators.images import mirrored
from generators.kubernetes.add_ons.operator import Operator
from generators.kubernetes.manifests import ON_SYSTEM_POOL, Manifest


def _values(cluster: Cluster, image_mirror: str | None) -> Manifest:
    return {
        "image": {"registry": mirrored("ghcr.io", image_mirror)},
        "manager": {"nodeSelector": ON_SYSTEM_POOL},
        # The stack installs JobSet itself.
        "jobset": {"install": False},
    }


OPERATOR = Operator(_values)

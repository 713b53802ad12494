"""The classes that a job's `priority` names."""

from blueprints.resolved.queues import PRIORITY_CLASSES
from generators.kubernetes.manifests import Manifest, manifest

# A job with no class has 0. Cluster Autoscaler adds no node for a pod below -10.
PRIORITY_VALUES = {"low": -5, "normal": 0, "high": 1000}


def priority_classes() -> list[Manifest]:
    # Kubernetes' own scheduler would evict single pods, from any queue, for a pod that may preempt.
    return [
        manifest(
            "scheduling.k8s.io/v1",
            "PriorityClass",
            PRIORITY_CLASSES[name],
            value=value,
            preemptionPolicy="Never",
        )
        for name, value in PRIORITY_VALUES.items()
    ]

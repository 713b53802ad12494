"""Volcano: its chart, its queues, and gangs for each job kind."""

import json

from blueprints.catalog import add_ons
from blueprints.catalog.quantities import amount, quantity
from blueprints.resolved.cluster import GROUP_ANNOTATION, JOBSET, PYTORCH_JOB, Cluster, ClusterQueue
from blueprints.resolved.placement import Placement
from blueprints.resolved.queues import VOLCANO_DEFAULT_QUEUE
from generators.images import mirrored
from generators.kubernetes.manifests import ON_SYSTEM_POOL, Manifest, manifest

_API = "scheduling.volcano.sh/v1beta1"

CHART = add_ons.VOLCANO
PROBE = manifest(_API, "Queue", "clusterfit.probe", spec={"weight": 1})

# Volcano's default leaves nodes idle in two ways. Its `enqueue` action holds a job's pods back by
# the totals of all pools, which hides them from an idle pool and from an autoscaler. And
# `proportion` keeps each waiting queue to its share, so two gangs that are larger than their shares
# wait for each other for ever. Here it only orders the queues, and `capacity` keeps their caps.
_CONFIG = {
    "actions": "allocate, backfill",
    "tiers": [
        {
            "plugins": [
                {"name": "priority"},
                {"name": "gang", "enablePreemptable": False},
                {"name": "conformance"},
            ]
        },
        {
            "plugins": [
                {"name": "drf", "enablePreemptable": False},
                {"name": "predicates"},
                {"name": "proportion", "enabledAllocatable": False, "enabledOverused": False},
                {"name": "capacity", "enableQueueOrder": False},
                {"name": "nodeorder"},
                {"name": "binpack"},
            ]
        },
    ],
}


def chart_values(cluster: Cluster, image_mirror: str | None) -> Manifest:
    custom = {"default_ns": ON_SYSTEM_POOL, "scheduler_config_override": json.dumps(_CONFIG)}
    basic = {
        "image_registry": mirrored("docker.io", image_mirror),
        "image_pull_policy": "IfNotPresent",
    }
    return {"basic": basic, "custom": custom}


def queue_objects(cluster: Cluster) -> list[Manifest]:
    # Volcano makes `default` itself, and refuses to have it deleted.
    ours = (queue for queue in cluster.declared_queues if queue.name != VOLCANO_DEFAULT_QUEUE)
    return [manifest(_API, "Queue", queue.name, spec=_queue_spec(queue)) for queue in sorted(ours)]


def _queue_spec(queue: ClusterQueue) -> Manifest:
    capability = {name: quantity(name, most) for name, most in (queue.limits or {}).items()}
    return {"weight": queue.weight, **({"capability": capability} if capability else {})}


def submit(placement: Placement, job: Manifest, pods: list[Manifest]) -> list[Manifest]:
    gang = {"queue": placement.queue.name, "minAvailable": placement.nodes}
    for pod in pods:
        pod["spec"]["schedulerName"] = "volcano"
    if placement.kind == JOBSET:
        return [_pod_group(placement, pods), job]
    if placement.kind == PYTORCH_JOB:
        job["spec"]["runPolicy"]["schedulingPolicy"] = gang
    else:
        job["spec"] = {"schedulerName": "volcano", **gang, **job["spec"]}
    return [job]


def _pod_group(placement: Placement, pods: list[Manifest]) -> Manifest:
    """Without this, Volcano gives each of a JobSet's Jobs a group of one, and there is no gang."""
    name = placement.job.name
    for pod in pods:
        pod["metadata"].setdefault("annotations", {})[GROUP_ANNOTATION] = name
    requests = pods[0]["spec"]["containers"][0]["resources"]["requests"]
    total = {
        resource: quantity(resource, (amount(resource, each) or 0) * placement.nodes)
        for resource, each in requests.items()
    }
    spec = {"queue": placement.queue.name, "minMember": placement.nodes, "minResources": total}
    return manifest(_API, "PodGroup", name, placement.namespace, spec=spec)

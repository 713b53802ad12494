"""Kueue: its chart, its quotas from the pools, and the label that queues a job."""

import json
from collections.abc import Sequence

from blueprints.catalog import add_ons
from blueprints.catalog.quantities import quantity
from blueprints.catalog.tpu import ACCELERATOR_LABEL, TOPOLOGY_LABEL
from blueprints.resolved.cluster import (
    INSTANCE_TYPE_LABEL,
    KUEUE_LABEL,
    KUEUE_TOTAL,
    POOL_LABEL,
    Cluster,
    ClusterQueue,
    Pool,
)
from blueprints.resolved.placement import Placement
from generators.images import mirrored
from generators.kubernetes.manifests import ON_SYSTEM_POOL, Manifest, manifest

_API = "kueue.x-k8s.io/v1beta2"

CHART = add_ons.KUEUE
PROBE = manifest(_API, "ResourceFlavor", "clusterfit.probe")

# The chart takes its configuration whole, and its own leaves PyTorchJob out. Kueue passes over a
# framework whose operator is not installed.
_CONFIG = {
    "apiVersion": "config.kueue.x-k8s.io/v1beta2",
    "kind": "Configuration",
    "health": {"healthProbeBindAddress": ":8081"},
    "metrics": {"bindAddress": ":8443"},
    "webhook": {"port": 9443},
    "leaderElection": {"leaderElect": True},
    "integrations": {
        "frameworks": [
            "batch/job",
            "jobset.x-k8s.io/jobset",
            "kubeflow.org/mpijob",
            "kubeflow.org/pytorchjob",
            "trainer.kubeflow.org/trainjob",
            "ray.io/rayjob",
            "ray.io/raycluster",
            "pod",
            "deployment",
            "statefulset",
            "leaderworkerset.x-k8s.io/leaderworkerset",
        ]
    },
}
# Kueue chooses a flavor by comparing a job's selectors with these labels alone.
_FLAVOR_LABELS = (
    POOL_LABEL,
    INSTANCE_TYPE_LABEL,
    ACCELERATOR_LABEL,
    TOPOLOGY_LABEL,
)
_ALL_POOLS = "clusterfit.all-pools"


def chart_values(cluster: Cluster, image_mirror: str | None) -> Manifest:
    image = {
        "repository": mirrored("registry.k8s.io/kueue/kueue", image_mirror),
        "tag": f"v{CHART.version}",
        "pullPolicy": "IfNotPresent",
    }
    twins = [
        {"input": name, "strategy": "Retain", "outputs": {KUEUE_TOTAL + name: "1"}}
        for name in _totals(cluster)
    ]
    config = _CONFIG | ({"resources": {"transformations": twins}} if twins else {})
    return {
        "controllerManager": {"manager": {"image": image}, "nodeSelector": ON_SYSTEM_POOL},
        "managerConfig": {"controllerManagerConfigYaml": json.dumps(config)},
    }


def _totals(cluster: Cluster) -> dict[str, int]:
    """All there is of each capped resource that several pools offer. Kueue caps each flavor by
    itself, so it is told to count these a second time, in a flavor that stands for all pools."""
    capped = {name for queue in cluster.declared_queues for name in queue.limits or ()}
    pools = cluster.accelerator_pools
    return {
        name: _total(name, pools)
        for name in sorted(capped)
        if len({pool.declared for pool in pools if pool.room(name)}) > 1
    }


def _total(resource: str, pools: Sequence[Pool]) -> int:
    return sum(max(pool.room(resource), 0) * pool.most_nodes for pool in pools)


def queue_objects(cluster: Cluster) -> list[Manifest]:
    """A flavor for each declared pool, and for each queue a share of each, in one cohort."""
    flavors: dict[str, list[Pool]] = {}
    # The system pool comes first, so that a pod with no accelerator does not take a dear node.
    for pool in sorted(cluster.pools or (), key=lambda pool: (pool.chips > 0, pool.declared)):
        flavors.setdefault(pool.declared, []).append(pool)
    queues = sorted(cluster.declared_queues, key=lambda queue: queue.name)
    resources = sorted({name for queue in queues for name in queue.covered or ()})
    quotas = {
        flavor: [_quotas(name, pools, queues) for name in resources]
        for flavor, pools in flavors.items()
    }
    objects = [_flavor(pools[0]) for pools in flavors.values()]
    if totals := _totals(cluster):
        objects.append(manifest(_API, "ResourceFlavor", _ALL_POOLS))
    for index, queue in enumerate(queues):
        shares = [
            {"name": flavor, "resources": [each[index] for each in by_resource]}
            for flavor, by_resource in quotas.items()
        ]
        groups = [{"coveredResources": resources, "flavors": shares}]
        objects += _queue(cluster, queue, groups + ([_over_all(queue, totals)] if totals else []))
    return objects


def _over_all(queue: ClusterQueue, totals: dict[str, int]) -> Manifest:
    most = {KUEUE_TOTAL + name: (queue.limits or totals)[name] for name in totals}
    quotas = [
        {"name": name, "nominalQuota": str(cap), "borrowingLimit": "0"}
        for name, cap in most.items()
    ]
    return {"coveredResources": list(most), "flavors": [{"name": _ALL_POOLS, "resources": quotas}]}


def _flavor(pool: Pool) -> Manifest:
    labels = {key: pool.labels[key] for key in _FLAVOR_LABELS if key in pool.labels}
    return manifest(_API, "ResourceFlavor", pool.declared, spec={"nodeLabels": labels})


def _queue(cluster: Cluster, queue: ClusterQueue, groups: list[Manifest]) -> list[Manifest]:
    spec = {
        "cohortName": cluster.name,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": queue.namespace}},
        "resourceGroups": groups,
    }
    return [
        manifest(_API, "ClusterQueue", queue.name, spec=spec),
        manifest(
            _API, "LocalQueue", queue.name, queue.namespace, spec={"clusterQueue": queue.name}
        ),
    ]


def _quotas(resource: str, pools: list[Pool], queues: Sequence[ClusterQueue]) -> list[Manifest]:
    """Each queue's share of one resource. A queue may borrow idle quota, up to its cap."""
    total = _total(resource, pools)
    caps = [(queue.limits or {}).get(resource) for queue in queues]
    shares = _split(total, [queue.weight for queue in queues], caps)
    quotas = [{"name": resource, "nominalQuota": quantity(resource, share)} for share in shares]
    for quota, share, cap in zip(quotas, shares, caps, strict=True):
        if cap is not None:
            quota["borrowingLimit"] = quantity(resource, min(cap, total) - share)
    return quotas


def _split(total: int, weights: list[int], caps: list[int | None]) -> list[int]:
    """Shares by weight. What rounding and caps leave over goes to the first with room for it."""
    whole = sum(weights)
    most = [total if cap is None else cap for cap in caps]
    shares = [min(total * weight // whole, cap) for weight, cap in zip(weights, most, strict=True)]
    left = total - sum(shares)
    for index, cap in enumerate(most):
        extra = min(left, cap - shares[index])
        shares[index] += extra
        left -= extra
    return shares


def submit(placement: Placement, job: Manifest, pods: list[Manifest]) -> list[Manifest]:
    job["metadata"].setdefault("labels", {})[KUEUE_LABEL] = placement.queue.name
    return [job]

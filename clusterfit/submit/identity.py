"""Whether a kube context leads to the stack's cluster, and who the user is there."""

import re
from collections.abc import Iterator

from blueprints.resolved.cluster import SERVICE_ACCOUNT, Cluster
from blueprints.resolved.node_group import REGION_LABEL
from blueprints.validation.faults import listed, quoted
from clusterfit.errors import InputError
from clusterfit.kubernetes.client import Api, RefusedError
from clusterfit.sources.stacks import Stack
from clusterfit.submit.capacity import LOCAL_QUEUE, VOLCANO_QUEUE, nodes_of
from clusterfit.submit.kinds import Kind
from clusterfit.submit.scene import Scene
from generators.kubernetes.tenants import CLUSTER_ANNOTATION

_ACCOUNT = Kind("", "ServiceAccount", "serviceaccounts")
# How `aws eks update-kubeconfig`, eksctl and gcloud name a cluster in a kubeconfig.
_CLOUD_NAMES = (
    r"arn:[-\w]+:eks:(?P<place>[-\w]+):\d+:cluster/(?P<name>.+)",
    r"(?P<name>[^.]+)\.(?P<place>[-\w]+)\.eksctl\.io",
    r"gke_[^_]+_(?P<place>[-a-z0-9]+)_(?P<name>.+)",
)


def refuse_other_cluster(stack: Stack, scene: Scene) -> None:
    reasons = _differences(scene, declared=stack.blueprint is not None)
    if reason := next(reasons, None):
        context = quoted(scene.reader.api.context)
        cause = f"kube context {context} is not the cluster {quoted(scene.cluster.name)}: {reason}"
        fix = "choose its context with --context; `kubectl config get-contexts` lists them"
        raise InputError(cause, fix, stack.file)


def _differences(scene: Scene, declared: bool) -> Iterator[str]:
    """Only a blueprint's name is surely the cluster's own."""
    cluster = scene.cluster
    regions = {pool.labels.get(REGION_LABEL) for pool in cluster.pools or ()} - {None}
    for pattern in _CLOUD_NAMES:
        if found := re.fullmatch(pattern, scene.reader.api.cluster):
            elsewhere = regions and not any(found["place"].startswith(str(r)) for r in regions)
            if elsewhere or (declared and found["name"] != cluster.name):
                yield f"it is {quoted(found['name'])} in {found['place']}"
    name = _stamped_name(scene) if declared else None
    if name and name != cluster.name:
        yield f"it is {quoted(name)}"
    live = {(node["metadata"].get("labels") or {}).get(REGION_LABEL) for node in scene.nodes or ()}
    if regions and live - {None} and not regions & live:
        yield f"its nodes are in {listed(sorted(map(str, live - {None})))}"
    if not name:
        yield from _unlike(scene, cluster)


def _stamped_name(scene: Scene) -> str | None:
    """A stack writes its name on each queue's service account."""
    for namespace in scene.namespaces:
        for account in scene.reader.items(_ACCOUNT, namespace):
            if account["metadata"]["name"] == SERVICE_ACCOUNT:
                annotations: dict[str, str] = account["metadata"].get("annotations") or {}
                return annotations.get(CLUSTER_ANNOTATION)
    return None


def _unlike(scene: Scene, cluster: Cluster) -> Iterator[str]:
    if scene.nodes and cluster.pools:
        # A pool that is fixed in size has nodes. All clusters of ours have a system pool.
        fixed = [pool for pool in cluster.job_pools if pool.size.least and pool.accelerator]
        others = len(scene.nodes) - len(nodes_of(cluster.pools, scene.nodes))
        if others == len(scene.nodes) or (others and fixed and not nodes_of(fixed, scene.nodes)):
            names = dict.fromkeys(pool.declared or pool.name for pool in fixed or cluster.pools)
            yield f"it has no node of the pool {listed(names)}"
    missing = scene.queues and all(use.used is None for use in scene.queues)
    if missing and scene.reader.may_list(VOLCANO_QUEUE) and scene.reader.may_list(LOCAL_QUEUE):
        yield f"it has no queue {listed(use.queue.name for use in scene.queues)}"


def user_name(api: Api) -> str | None:
    """None before Kubernetes 1.28."""
    version = "authentication.k8s.io/v1"
    review = {"apiVersion": version, "kind": "SelfSubjectReview"}
    try:
        answer = api.post(f"/apis/{version}/selfsubjectreviews", review)
    except RefusedError:
        return None
    return str(answer["status"]["userInfo"]["username"])

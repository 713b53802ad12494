"""Empties a cluster between tests."""

import uuid
from contextlib import suppress

from tests.rig.kube import ApiError

_ADMISSION = "admissionregistration.k8s.io/v1"
_RBAC = "rbac.authorization.k8s.io/v1"
# Owners come before what they own, which they would make again.
_FIRST = [
    (_ADMISSION, "ValidatingAdmissionPolicyBinding"),
    (_ADMISSION, "ValidatingAdmissionPolicy"),
]
_LAST = [
    *(("apps/v1", kind) for kind in ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")),
    *(("batch/v1", kind) for kind in ("CronJob", "Job")),
    *(("v1", kind) for kind in ("Pod", "PodTemplate", "Service", "ConfigMap", "Secret")),
    *(("v1", kind) for kind in ("PersistentVolumeClaim", "PersistentVolume", "ServiceAccount")),
    *(("v1", kind) for kind in ("ResourceQuota", "LimitRange", "Node")),
    *((_RBAC, kind) for kind in ("RoleBinding", "Role", "ClusterRoleBinding", "ClusterRole")),
    *(("resource.k8s.io/v1", f"Resource{kind}") for kind in ("Claim", "ClaimTemplate", "Slice")),
    ("resource.k8s.io/v1", "DeviceClass"),
    ("scheduling.k8s.io/v1", "PriorityClass"),
]
_CERTIFICATES = ("kueue-webhook-server-cert", "training-operator-webhook-cert")


def remove_everything(cluster):
    """One pass, which gives the objects that it found. Repeat it until there are none."""
    custom = [_kind_of(crd["spec"]) for crd in cluster.crds.values()]
    stack = [(each["apiVersion"], each["kind"]) for each in cluster.installed]
    found = []
    for kind in dict.fromkeys([*_FIRST, *custom, *_LAST, *stack]):
        for manifest in cluster.list(*kind):
            if not is_permanent(manifest):
                found.append(manifest)
                remove(cluster, manifest)
    return found


def remove_events(cluster):
    for namespace in {event["metadata"]["namespace"] for event in cluster.list("v1", "Event")}:
        cluster.delete_all("v1", "Event", namespace)


def remove(cluster, manifest):
    metadata = manifest["metadata"]
    # A controller may be first, or a webhook may refuse until something else has gone.
    with suppress(ApiError):
        cluster.delete(manifest)
        if metadata.get("finalizers") and "namespace" in metadata:
            cluster.patch(manifest, {"metadata": {"finalizers": None}})
        elif "deletionTimestamp" in metadata:
            # Its controller may have judged it in use from a stale cache, and looks again only
            # when it changes. Kueue does so with a Topology.
            cluster.patch(manifest, {"metadata": {"annotations": {"swept": uuid.uuid4().hex}}})


def is_permanent(manifest):
    """Whether Kubernetes or a controller made it. Namespaces stay too: they go slowly."""
    kind, metadata = manifest["kind"], manifest["metadata"]
    name = metadata["name"]
    return (
        kind == "Namespace"
        or "kubernetes.io/bootstrapping" in metadata.get("labels", {})
        or (kind, name) in (("ServiceAccount", "default"), ("Service", "kubernetes"))
        or (kind == "Queue" and name in ("root", "default"))
        or (kind == "PriorityClass" and name.startswith("system-"))
        or (kind == "Secret" and name in _CERTIFICATES)
        or (kind == "ConfigMap" and metadata.get("namespace") in ("kube-system", "volcano-system"))
    )


def _kind_of(crd):
    version = next(version["name"] for version in crd["versions"] if version["storage"])
    return f"{crd['group']}/{version}", crd["names"]["kind"]

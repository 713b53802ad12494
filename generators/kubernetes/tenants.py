"""What a queue's users get: a namespace, a service account, rights there, and claims."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from blueprints.common.volumes import Volume
from blueprints.kubernetes import BUILT_IN_NAMESPACES, KubernetesBlueprint
from blueprints.resolved.cluster import SERVICE_ACCOUNT
from generators.kubernetes.manifests import Manifest, manifest

_RBAC = "rbac.authorization.k8s.io"
_ROLE = "clusterfit-member"
_READ = ["get", "list", "watch"]
_WRITE = [*_READ, "create", "update", "patch", "delete", "deletecollection"]
_MEMBER_RULES = [
    ([""], ["pods", "pods/log", "pods/exec", "pods/portforward"], _WRITE),
    ([""], ["configmaps", "secrets", "services"], _WRITE),
    ([""], ["events", "persistentvolumeclaims", "serviceaccounts"], _READ),
    (["batch", "batch.volcano.sh"], ["jobs"], _WRITE),
    (["scheduling.volcano.sh"], ["podgroups"], _WRITE),
    (["jobset.x-k8s.io"], ["jobsets"], _WRITE),
    (["kubeflow.org"], ["pytorchjobs"], _WRITE),
    (["kueue.x-k8s.io"], ["localqueues", "workloads"], _READ),
]


class Subject(NamedTuple):
    """A `User` or `Group`, as the API server knows it."""

    kind: str
    name: str


class Source(NamedTuple):
    """Where a volume's data is. `csi` is the PersistentVolume's field, less driver and mode."""

    volume: Volume
    csi: Mapping[str, object]
    mount_options: Sequence[object] = ()
    own_handle: bool = False
    """Whether the driver wants a `volumeHandle` of its own for each PersistentVolume."""


def namespace_objects(
    blueprint: KubernetesBlueprint, members: Mapping[str, Sequence[Subject]]
) -> list[Manifest]:
    objects = []
    for namespace in blueprint.namespaces_of():
        if namespace not in BUILT_IN_NAMESPACES and namespace not in blueprint.existing.namespaces:
            objects.append(manifest("v1", "Namespace", namespace))
        objects.append(manifest("v1", "ServiceAccount", SERVICE_ACCOUNT, namespace))
        if members.get(namespace):
            objects += _rights(namespace, members[namespace])
    return objects


def _rights(namespace: str, members: Sequence[Subject]) -> list[Manifest]:
    rules = [
        {"apiGroups": groups, "resources": resources, "verbs": verbs}
        for groups, resources, verbs in _MEMBER_RULES
    ]
    subjects = [{"apiGroup": _RBAC, **member._asdict()} for member in sorted(set(members))]
    role = {"apiGroup": _RBAC, "kind": "Role", "name": _ROLE}
    return [
        manifest(f"{_RBAC}/v1", "Role", _ROLE, namespace, rules=rules),
        manifest(f"{_RBAC}/v1", "RoleBinding", _ROLE, namespace, roleRef=role, subjects=subjects),
    ]


def claim_objects(blueprint: KubernetesBlueprint, source: Source) -> list[Manifest]:
    namespaces = blueprint.namespaces_of(source.volume)
    return [each for namespace in namespaces for each in _bound_pair(source, namespace)]


def _bound_pair(source: Source, namespace: str) -> list[Manifest]:
    """A claim, and a volume that only it can bind and whose data outlives both."""
    volume = source.volume
    name = f"{namespace}.{volume.name}"
    # Kubernetes demands a size, which none of these drivers uses.
    size = {"storage": "1200Gi"}
    both = {
        "accessModes": ["ReadOnlyMany" if volume.read_only else "ReadWriteMany"],
        "storageClassName": "",
    }
    handle = {"volumeHandle": name} if source.own_handle else {}
    data = {
        **both,
        "capacity": size,
        "persistentVolumeReclaimPolicy": "Retain",
        "claimRef": {"namespace": namespace, "name": volume.name},
        "mountOptions": list(source.mount_options),
        "csi": {"driver": volume.driver, "readOnly": volume.read_only, **handle, **source.csi},
    }
    claim = {**both, "volumeName": name, "resources": {"requests": size}}
    return [
        manifest("v1", "PersistentVolume", name, spec=data),
        manifest("v1", "PersistentVolumeClaim", volume.name, namespace, spec=claim),
    ]

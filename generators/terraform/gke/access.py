"""Who may do what: the nodes, the people, and the jobs that mount buckets.

Every grant adds one member to a policy, and leaves the rest of that policy alone.
"""

from collections.abc import Iterable

from blueprints.common.volumes import GcsVolume
from blueprints.gke.blueprint import TpuBlueprint
from blueprints.resolved.cluster import SERVICE_ACCOUNT
from generators.kubernetes.manifests import Manifest, manifest
from generators.kubernetes.tenants import Source, Subject
from generators.terraform.core.expressions import Expr, join
from generators.terraform.core.resources import Resource, Resources

_NODE_ROLES = {
    "nodes": "roles/container.defaultNodeServiceAccount",
    "images": "roles/artifactregistry.reader",
}
_RBAC = "rbac.authorization.k8s.io"


def add_node_account(resources: Resources, blueprint: TpuBlueprint) -> Resource:
    return resources.add(
        "google_service_account",
        "nodes",
        account_id=blueprint.node_account_id,
        display_name=f"Nodes of the GKE cluster {blueprint.name}",
    )


def grant_nodes(resources: Resources, account: Resource) -> list[Resource]:
    return [
        resources.add(
            "google_project_iam_member",
            name,
            project=account["project"],
            role=role,
            member=account["member"],
        )
        for name, role in _NODE_ROLES.items()
    ]


def grant_people(resources: Resources, blueprint: TpuBlueprint, cluster: Resource) -> None:
    """Lets them fetch credentials. What they may do inside is left to RBAC, since any IAM role
    for that would hold in every namespace of every cluster in the project."""
    people = {*blueprint.admins, *(one for queue in blueprint.queues for one in queue.members)}
    if people:
        resources.add(
            "google_project_iam_member",
            "people",
            for_each={person: person for person in sorted(people)},
            project=cluster["project"],
            role="roles/container.clusterViewer",
            member=Expr("each.value"),
        )


def _subjects(principals: Iterable[str]) -> list[Subject]:
    parts = (principal.partition(":") for principal in principals)
    return sorted({Subject("Group" if kind == "group" else "User", to) for kind, _, to in parts})


def members(blueprint: TpuBlueprint) -> dict[str, list[Subject]]:
    found: dict[str, list[Subject]] = {}
    for queue in blueprint.queues:
        found.setdefault(queue.job_namespace, []).extend(_subjects(queue.members))
    return found


def admin_binding(blueprint: TpuBlueprint) -> Manifest:
    return manifest(
        f"{_RBAC}/v1",
        "ClusterRoleBinding",
        "clusterfit-admins",
        roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
        subjects=[{"apiGroup": _RBAC, **one._asdict()} for one in _subjects(blueprint.admins)],
    )


def grant_buckets(
    resources: Resources, blueprint: TpuBlueprint, cluster: Resource
) -> list[Resource]:
    """Two volumes of one bucket share a grant, so that removing one does not lock the other."""
    grants = {
        f"{volume.bucket}/{namespace}/{role}": {
            "bucket": volume.bucket,
            "role": f"roles/storage.{role}",
            "account": f"[{namespace}/{SERVICE_ACCOUNT}]",
        }
        for volume in blueprint.volumes
        for namespace in blueprint.namespaces_of(volume)
        for role in ["objectViewer" if volume.read_only else "objectUser"]
    }
    if not grants:
        return []
    # The project's identity pool exists only once a cluster uses it.
    pool = cluster["workload_identity_config[0].workload_pool"]
    grant = resources.add(
        "google_storage_bucket_iam_member",
        for_each=dict(sorted(grants.items())),
        bucket=Expr("each.value.bucket"),
        role=Expr("each.value.role"),
        member=join("serviceAccount:", pool, Expr("each.value.account")),
    )
    return [grant]


def bucket_source(volume: GcsVolume) -> Source:
    # Without a suffix, a pod with two volumes of one bucket never starts:
    # GoogleCloudPlatform/gcs-fuse-csi-driver#48. The modes let in images that are not root.
    handle = f"{volume.bucket}:{volume.name}"
    options = ["implicit-dirs", "file-mode=666", "dir-mode=777"]
    return Source(volume, {"volumeHandle": handle}, options)

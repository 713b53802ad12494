"""What is lost with each type of resource and Kubernetes object, and what forces a new one.

Whatever is not listed is taken to hold something, and to be replaced by any change.
"""

import re
from typing import Any, NamedTuple

UNKNOWN_LOSS = "whatever it holds or runs goes with it"


class ResourceType(NamedTuple):
    noun: str | None = "resource"
    """What users call it. None for one that only supports others."""
    loss: str | None = UNKNOWN_LOSS
    """What is lost when it is destroyed. None if nothing is."""
    fixed: tuple[str, ...] | None = None
    """The attributes that force a new resource. None is all but those `in_place`."""
    in_place: tuple[str, ...] = ("tags", "labels", "description")
    may_grow: tuple[str, ...] = ()
    """Numbers that change in place as long as they rise."""
    rolling: tuple[str, ...] = ()
    """Terraform changes these in place, and the cloud then replaces the nodes in turn."""
    kept_when_unset: tuple[str, ...] = ()
    blocks: tuple[str, ...] = ()
    """Blocks whose attributes are judged one by one."""
    retention: str | None = None
    """The attribute that says for how long it keeps its data."""
    is_global: bool = False
    name_attribute: str = "name"

    def forces_new(self, attribute: str, old: Any, new: Any) -> bool:
        if attribute in ("count", "for_each") and self.loss:
            return not _keeps_instances(old, new)
        if self.fixed is not None:
            return attribute in self.fixed
        if attribute in self.may_grow and isinstance(old, int) and isinstance(new, int):
            return new < old
        return attribute not in (*self.in_place, *self.rolling)


def _keeps_instances(old: Any, new: Any) -> bool:
    """Whether the new `count` or `for_each` only adds instances."""
    if isinstance(old, int) and isinstance(new, int):
        return new >= old
    return isinstance(old, dict) and isinstance(new, dict) and new | old == new


_IMAGES = "it is deleted, with its images"
_CLUSTER = "everything in the cluster goes with it: jobs, namespaces, Secrets and claims"
_NAMED = ("name", "name_prefix")

CLUSTERS = {
    "aws_eks_cluster": ResourceType(
        "cluster",
        _CLUSTER,
        fixed=(
            "name",
            "role_arn",
            "bootstrap_self_managed_addons",
            "encryption_config",
            "kubernetes_network_config",
            "outpost_config",
            "access_config.bootstrap_cluster_creator_admin_permissions",
        ),
        blocks=("access_config", "vpc_config"),
    ),
    "google_container_cluster": ResourceType(
        "cluster",
        _CLUSTER,
        fixed=(
            "name",
            "location",
            "project",
            "description",
            "network",
            "subnetwork",
            "networking_mode",
            "datapath_provider",
            "default_max_pods_per_node",
            "enable_autopilot",
            "enable_multi_networking",
            "initial_node_count",
            "ip_allocation_policy",
            "node_config",
        ),
    ),
}
NODE_POOLS = {
    "aws_eks_node_group": ResourceType(
        "node group",
        "its nodes end",
        in_place=(
            "tags",
            "labels",
            "taint",
            "scaling_config",
            "update_config",
            "node_repair_config",
            "force_update_version",
        ),
        rolling=("version", "release_version", "launch_template.version"),
        kept_when_unset=("release_version",),
        blocks=("launch_template",),
        name_attribute="node_group_name",
    ),
    "google_container_node_pool": ResourceType(
        "node pool",
        "its nodes end",
        in_place=(
            "node_count",
            "autoscaling",
            "management",
            "upgrade_settings",
            "node_config.labels",
            "node_config.taint",
            "node_config.tags",
        ),
        rolling=(
            "version",
            "node_locations",
            "node_config.machine_type",
            "node_config.disk_size_gb",
            "node_config.disk_type",
            "node_config.image_type",
            "node_config.resource_labels",
            "node_config.kubelet_config",
            "node_config.linux_node_config",
        ),
        kept_when_unset=("initial_node_count",),
        blocks=("node_config",),
    ),
}
_TYPES = {
    **CLUSTERS,
    **NODE_POOLS,
    "aws_fsx_lustre_file_system": ResourceType(
        "file system",
        "it is deleted, with all that is on it",
        may_grow=("storage_capacity",),
    ),
    "aws_ecr_repository": ResourceType(
        "repository", _IMAGES, fixed=("name", "encryption_configuration")
    ),
    "google_artifact_registry_repository": ResourceType(
        "repository",
        _IMAGES,
        fixed=("repository_id", "location", "project", "format", "mode"),
        name_attribute="repository_id",
    ),
    "aws_cloudwatch_log_group": ResourceType(
        "log group",
        "it is deleted, with its logs",
        fixed=(*_NAMED, "log_group_class"),
        retention="retention_in_days",
    ),
    "aws_eks_addon": ResourceType(
        "add-on",
        "its pods stop, and jobs that need them fail",
        fixed=("addon_name", "cluster_name"),
        name_attribute="addon_name",
    ),
    "helm_release": ResourceType(
        "chart",
        "it is uninstalled, and what it runs or holds may go with it",
        # Helm upgrades a release to another chart, and deletes the objects of the first.
        fixed=("name", "namespace", "chart"),
    ),
    "terraform_data": ResourceType(None, None, fixed=("triggers_replace",)),
    "aws_iam_role": ResourceType("role", None, fixed=(*_NAMED, "path"), is_global=True),
    "google_service_account": ResourceType(
        "role", None, fixed=("account_id", "project"), name_attribute="account_id"
    ),
    "aws_launch_template": ResourceType(None, None, fixed=_NAMED),
    "aws_vpc": ResourceType(None, None, fixed=("cidr_block",)),
    "aws_subnet": ResourceType(
        None, None, fixed=("vpc_id", "cidr_block", "availability_zone", "availability_zone_id")
    ),
    "google_compute_subnetwork": ResourceType(None, None, fixed=("name", "network", "region")),
}
_SUPPORT = ResourceType(None, None, in_place=("tags", "description", "for_each"))
_SUPPORTING = re.compile(
    r"aws_(iam_(role_)?policy.*|eks_(access|pod_identity)_.*|vpc_.*|route|route_table.*|eip"
    r"|security_group.*|(nat|internet)_gateway|placement_group|autoscaling_group_tag"
    r"|ecr_lifecycle_policy)"
    r"|google_(.*_iam_member|compute_(network|firewall|router|router_nat|resource_policy))"
)


def type_name(address: str) -> str:
    return address.partition(".")[0]


def resource_type(address: str) -> ResourceType:
    name = type_name(address)
    if name in _TYPES:
        return _TYPES[name]
    return _SUPPORT if _SUPPORTING.fullmatch(name) else ResourceType()


class ObjectKind(NamedTuple):
    noun: str | None
    loss: str | None


_QUEUE = "the jobs that wait in it never start"
_KINDS = {
    "Namespace": ObjectKind("namespace", "it is deleted, with its jobs and Secrets"),
    "ServiceAccount": ObjectKind("service account", "its running jobs lose their rights"),
    "Queue": ObjectKind("queue", _QUEUE),
    "LocalQueue": ObjectKind("queue", _QUEUE),
    "ClusterQueue": ObjectKind("queue", _QUEUE),
    "PersistentVolumeClaim": ObjectKind("claim", "running jobs can lose their rights to the mount"),
}
_SUPPORTING_KINDS = re.compile(
    r"(Cluster)?Role(Binding)?|(Workload)?PriorityClass|ValidatingAdmissionPolicy(Binding)?"
    r"|PersistentVolume|ResourceQuota|ResourceFlavor|Topology|Cohort|AdmissionCheck"
    r"|ProvisioningRequestConfig|(Cluster)?(PodMonitoring|TrainingRuntime)|DaemonSet"
    r"|ResourceClaimTemplate"
)


def object_kind(kind: str) -> ObjectKind:
    if _SUPPORTING_KINDS.fullmatch(kind):
        return ObjectKind(None, None)
    return _KINDS.get(kind, ObjectKind(kind, UNKNOWN_LOSS))

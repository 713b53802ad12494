"""Cluster Autoscaler, and what it must be told to wake a pool that has no node to look at."""

from blueprints.catalog import ec2_add_ons
from blueprints.catalog.quantities import CPU, MEMORY, PODS, quantity
from blueprints.eks.blueprint import EksBlueprint
from blueprints.resolved.node_group import NodeGroup
from generators.images import mirrored
from generators.kubernetes.manifests import ON_SYSTEM_POOL
from generators.terraform.core.expressions import Expr
from generators.terraform.core.in_cluster import InClusterResources
from generators.terraform.core.resources import Resource, Resources
from generators.terraform.eks.iam import Iam, Statement

_IMAGE = "registry.k8s.io/autoscaling/cluster-autoscaler"
# Left out, the first release for that version of Kubernetes.
_PATCH_VERSIONS = {"1.35": 2, "1.36": 1}
_ACCOUNT = "cluster-autoscaler"
# EKS puts the usual discovery tags on every group, the fixed ones too.
_DISCOVERY_TAG = "clusterfit/autoscaled"
_TEMPLATE = "k8s.io/cluster-autoscaler/node-template"
_READ = (
    "autoscaling:DescribeAutoScalingGroups",
    "autoscaling:DescribeAutoScalingInstances",
    "autoscaling:DescribeLaunchConfigurations",
    "autoscaling:DescribeScalingActivities",
    "autoscaling:DescribeTags",
    "ec2:DescribeImages",
    "ec2:DescribeInstanceTypes",
    "ec2:DescribeLaunchTemplateVersions",
    "ec2:GetInstanceTypesFromInstanceRequirements",
    "eks:DescribeNodegroup",
)
_RESIZE = ("autoscaling:SetDesiredCapacity", "autoscaling:TerminateInstanceInAutoScalingGroup")


def install(
    side: InClusterResources, blueprint: EksBlueprint, iam: Iam, cluster: Resource
) -> Resource:
    ours = {"StringEquals": {f"aws:ResourceTag/{_DISCOVERY_TAG}": blueprint.name}}
    statements: list[Statement] = [
        {"Action": _READ, "Resource": "*"},
        {"Action": _RESIZE, "Resource": "*", "Condition": ours},
    ]
    version = blueprint.kubernetes_version
    values = {
        # A waiting job would wake a paused pool.
        "replicaCount": 0 if blueprint.paused else 1,
        "awsRegion": blueprint.region,
        "autoDiscovery": {
            "clusterName": blueprint.name,
            "tags": [f"{_DISCOVERY_TAG}={blueprint.name}"],
        },
        # Each minor version simulates the scheduler of that Kubernetes version.
        "image": {
            "repository": mirrored(_IMAGE, blueprint.image_mirror),
            "tag": f"v{version}.{_PATCH_VERSIONS.get(version, 0)}",
        },
        "rbac": {"serviceAccount": {"name": _ACCOUNT}},
        "nodeSelector": ON_SYSTEM_POOL,
        # These machines can take longer to join than the 15 minutes that it waits by default.
        "extraArgs": {"max-node-provision-time": "30m"},
    }
    identity = iam.pod_role("autoscaler", cluster, _ACCOUNT, statements)
    return side.chart(ec2_add_ons.AUTOSCALER, values, [iam.in_effect("autoscaler", identity)])


def describe_pool(
    resources: Resources, pool: NodeGroup, labels: dict[str, str], group: Resource, *, hidden: bool
) -> None:
    """Tags the group's Auto Scaling group with a picture of one node. The autoscaler does not
    find a hidden one, and so never wakes it."""
    offers = pool.allocatable.keys() - {CPU, MEMORY, PODS}
    picture = {
        **{f"label/{key}": value for key, value in labels.items()},
        **{f"taint/{key}": f"{value}:{effect}" for key, value, effect in pool.taints},
        **{f"resources/{name}": quantity(name, pool.allocatable[name]) for name in sorted(offers)},
    }
    tags = {f"{_TEMPLATE}/{key}": value for key, value in picture.items()}
    if not hidden:
        tags[_DISCOVERY_TAG] = resources.prefix
    resources.add(
        "aws_autoscaling_group_tag",
        pool.name,
        for_each=tags,
        autoscaling_group_name=group["resources[0].autoscaling_groups[0].name"],
        tag={"key": Expr("each.key"), "value": Expr("each.value"), "propagate_at_launch": False},
    )

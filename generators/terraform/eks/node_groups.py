"""The system node group, and one managed node group for each pool."""

from collections.abc import Iterable
from typing import Any

from blueprints.catalog.ec2 import ROOT_DISK_GIB, InstanceType
from blueprints.common.capacity import CapacityBlock, Reservation
from blueprints.eks import pools as ec2_pools
from blueprints.eks.blueprint import EksBlueprint
from blueprints.eks.pools import CAPACITY_TYPES, Ec2Pool
from blueprints.resolved.cluster import POOL_LABEL, SYSTEM_POOL, NodeTaint
from generators.terraform.core.engine import at_synthesis, library_of
from generators.terraform.core.expressions import Expr, call
from generators.terraform.core.resources import AnyBlock, Resource, Resources
from generators.terraform.eks import launch_templates
from generators.terraform.eks.control_plane import ControlPlane
from generators.terraform.eks.iam import Iam
from generators.terraform.eks.launch_templates import Fields
from generators.terraform.eks.network import Network

_NODE_POLICIES = (
    "AmazonEKSWorkerNodePolicy",
    "AmazonEKS_CNI_Policy",
    "AmazonEC2ContainerRegistryPullOnly",
)
_AMI_TYPES = {"neuron": "AL2023_x86_64_NEURON", "nvidia": "AL2023_x86_64_NVIDIA"}
_EFFECTS = {
    "NoSchedule": "NO_SCHEDULE",
    "PreferNoSchedule": "PREFER_NO_SCHEDULE",
    "NoExecute": "NO_EXECUTE",
}
_ONE_AT_A_TIME = {"max_unavailable": 1}
_FIRST_WITH_UPDATE_STRATEGY = (6, 26)


class NodeGroups:
    def __init__(
        self,
        resources: Resources,
        blueprint: EksBlueprint,
        network: Network,
        iam: Iam,
        plane: ControlPlane,
    ) -> None:
        self._resources = resources
        self._blueprint = blueprint
        self._network = network
        self._plane = plane
        self._policies = iam.service_role("node", "ec2.amazonaws.com", _NODE_POLICIES)
        self._role = iam.roles["node"]
        self.efa_group = network.security_group("efa", "EFA traffic between nodes")
        self._efa_rules = [self._efa_rule("ingress"), self._efa_rule("egress")]
        self.templates: dict[str, Resource] = {}
        self.groups: dict[str, Resource] = {}

    def system(self) -> Resource:
        security: Fields = {"vpc_security_group_ids": [self._plane.security_group_id]}
        self._template(SYSTEM_POOL, ec2_pools.SYSTEM_DISK_GIB, security)
        return self._group(
            SYSTEM_POOL,
            self._network.system,
            [],
            ami_type="AL2023_x86_64_STANDARD",
            release_version=self._blueprint.ami_release,
            instance_types=[ec2_pools.SYSTEM_INSTANCE_TYPE],
            scaling_config=_sizes(*[ec2_pools.SYSTEM_NODES] * 3),
            labels={POOL_LABEL: SYSTEM_POOL},
            lifecycle={"ignore_changes": ["subnet_ids"]},
        )

    def pool(self, pool: Ec2Pool, taints: Iterable[NodeTaint], after: list[AnyBlock]) -> Resource:
        hardware = self._blueprint.hardware(pool)
        template = self._template(pool.name, ROOT_DISK_GIB, self._launch_fields(pool, hardware))
        block = isinstance(pool.capacity, CapacityBlock)
        reserved = block or isinstance(pool.capacity, Reservation)
        # Nodes cannot roll into another placement group or reservation, nor at all in a block.
        fixed = ["latest_version"] if block else ["placement", "capacity_reservation_specification"]
        group = self._group(
            pool.name,
            [self._network.subnet_of(pool)],
            [*after, *self._efa_rules],
            ami_type=_AMI_TYPES[hardware.accelerator],
            release_version=self._blueprint.pool_ami_release,
            capacity_type=CAPACITY_TYPES[pool.capacity.kind],
            instance_types=None if block else [pool.instance_type],
            scaling_config=self._scaling(pool),
            labels=pool.own_labels(hardware),
            taint=[{**taint._asdict(), "effect": _EFFECTS[taint.effect]} for taint in taints],
            # The default strategy starts new nodes first, which a full reservation cannot give.
            update_config={**_ONE_AT_A_TIME, "update_strategy": "MINIMAL"} if reserved else None,
            lifecycle={"replace_triggered_by": [template[field].code for field in fixed]},
        )
        if reserved:
            _suit_old_providers(group, template)
        return group

    def _efa_rule(self, direction: str) -> Resource:
        """EFA traffic matches only rules that name the group itself, never a range."""
        return self._resources.add(
            f"aws_vpc_security_group_{direction}_rule",
            "efa",
            description="EFA",
            security_group_id=self.efa_group["id"],
            referenced_security_group_id=self.efa_group["id"],
            ip_protocol="-1",
        )

    def _launch_fields(self, pool: Ec2Pool, hardware: InstanceType) -> Fields:
        # EKS attaches its own group only where the template names none.
        groups = [self._plane.security_group_id]
        fields = launch_templates.market(pool) | launch_templates.local_disks(hardware)
        if placement_group := self._placement_group(pool, hardware):
            fields["placement"] = {"group_name": placement_group}
        if not hardware.efa_devices:
            return fields | {"vpc_security_group_ids": groups}
        interfaces = launch_templates.efa_interfaces(hardware, [*groups, self.efa_group["id"]])
        return fields | {"network_interfaces": interfaces}

    def _placement_group(self, pool: Ec2Pool, hardware: InstanceType) -> str | Expr | None:
        """Reserved machines are where they are: in a new group, only some would launch."""
        if isinstance(pool.capacity, Reservation):
            return pool.capacity.placement_group
        if isinstance(pool.capacity, CapacityBlock) or not hardware.efa_devices:
            return None
        name = f"{self._blueprint.name}-{pool.name}"
        group = self._resources.add("aws_placement_group", pool.name, name=name, strategy="cluster")
        return group["name"]

    def _scaling(self, pool: Ec2Pool) -> Fields:
        # EKS takes no maximum of zero.
        least, most = pool.nodes or pool.min_nodes or 0, max(pool.most_nodes, 1)
        if self._blueprint.paused:
            return _sizes(0, 0, most)
        if not pool.autoscaled:
            return _sizes(least, least, most)
        live = Expr(f"{self._live_sizes(pool).code}...")
        return _sizes(least, call("min", most, call("max", least, live)), most)

    def _live_sizes(self, pool: Ec2Pool) -> Expr:
        """The size that the autoscaler chose, in a list that is empty before the group exists.

        Ignoring changes to the size would leave it outside a new minimum or maximum, which EKS
        refuses (terraform-aws-modules/terraform-aws-eks#2030). So it is read, and kept in bounds.
        """
        tags = {"eks:cluster-name": self._blueprint.name, "eks:nodegroup-name": pool.name}
        filters = [{"name": f"tag:{key}", "values": [value]} for key, value in tags.items()]
        found = self._resources.data("aws_autoscaling_groups", pool.name, filter=filters)
        live = self._resources.data(
            "aws_eks_node_group",
            pool.name,
            count=call("min", 1, call("length", found["names"])),
            cluster_name=self._blueprint.name,
            node_group_name=pool.name,
        )
        return Expr(f"{live.address}[*].scaling_config[0].desired_size")

    def _template(self, name: str, disk_gib: int, fields: Fields) -> Resource:
        full_name = f"{self._blueprint.name}-{name}"
        common = launch_templates.any_node(full_name, disk_gib, self._blueprint.tags)
        self.templates[name] = self._resources.add(
            "aws_launch_template", name, after=(), **common, **fields
        )
        return self.templates[name]

    def _group(
        self, name: str, subnets: list[str], after: list[AnyBlock], **fields: object
    ) -> Resource:
        template, plane = self.templates[name], self._plane
        self.groups[name] = self._resources.add(
            "aws_eks_node_group",
            name,
            after=[*after, self._policies, *plane.node_add_ons, *self._network.routes(*subnets)],
            cluster_name=plane.cluster["id"],
            node_group_name=name,
            node_role_arn=self._role["arn"],
            subnet_ids=self._network.ids(*subnets),
            version=plane.cluster["version"],
            launch_template={"id": template["id"], "version": template["latest_version"]},
            **fields,
        )
        return self.groups[name]


def _sizes(least: int, desired: int | Expr, most: int) -> Fields:
    return {"min_size": least, "desired_size": desired, "max_size": most}


def _suit_old_providers(group: Resource, template: Resource) -> None:
    """The prebuilt bindings pin a provider that has no `update_strategy`. Beside them, replacing
    the group is what frees the reserved nodes first. They may join the stack after the cluster,
    so this is decided at synthesis."""
    construct = group.construct

    def fall_back() -> None:
        stack = library_of(construct).TerraformStack.of(construct)
        if any(map(_is_old_aws, stack.all_providers())):
            construct.add_override("update_config", _ONE_AT_A_TIME)
            triggers = [template["latest_version"].code]
            construct.add_override("lifecycle.replace_triggered_by", triggers)

    at_synthesis(construct, fall_back)


def _is_old_aws(provider: Any) -> bool:
    metadata = provider.terraform_generator_metadata
    if provider.terraform_resource_type != "aws" or not (metadata and metadata.provider_version):
        return False
    return tuple(map(int, metadata.provider_version.split(".")[:2])) < _FIRST_WITH_UPDATE_STRATEGY

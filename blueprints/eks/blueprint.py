"""Blueprints for Amazon EKS."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from blueprints.catalog import ec2_add_ons
from blueprints.catalog.ec2 import CATALOG, InstanceType, instance_type
from blueprints.common.capacity import CapacityBlock
from blueprints.common.jobs import Job
from blueprints.common.volumes import FsxScratch, FsxVolume, S3Volume
from blueprints.eks.account import PolicyArn, principal_faults, tag_faults
from blueprints.eks.network import WIDE_ADDRESSES, AwsNetwork, zone_faults
from blueprints.eks.neuron_driver import DEFAULT_AMI_RELEASE, NEWEST
from blueprints.eks.pools import Ec2Pool, system_pool
from blueprints.examples import gpu, neuron
from blueprints.kubernetes import KubernetesBlueprint, NodePools
from blueprints.resolved.cluster import Pool
from blueprints.validation.faults import Fault, choose_from, listed, quoted
from blueprints.validation.model import ByKind, Many
from blueprints.validation.names import DNS_LABEL_LIMIT, AwsRegion, DerivedName, duplicates, shaped

SPARE_ADDRESSES = 4
"""How many addresses beyond its pods' the VPC CNI keeps on a node."""
# The node's own, and those of a job's pod, two storage pods and a device plugin.
ADDRESSES_PER_NODE = 5 + SPARE_ADDRESSES
_OLDEST_VERSION = "1.30"
_ROLE_NAME_LIMIT = 64
Role = Literal["cluster", "node", "autoscaler", "s3"]


class EksBlueprint(KubernetesBlueprint):
    platform = "eks"
    add_ons = {**KubernetesBlueprint.add_ons, **ec2_add_ons.ADD_ONS}  # noqa: RUF012
    accelerator: ClassVar[str]

    region: AwsRegion = Field(description="The AWS region.")
    kubernetes_version: Annotated[
        str, shaped(r"1\.\d\d", "a Kubernetes version", 'write it like "1.35", in quotes')
    ] = Field(description="Required, so that upgrading this library never upgrades a cluster.")
    pools: Many[Ec2Pool] = Field(description="The accelerator pools.")
    volumes: Many[
        Annotated[FsxVolume | FsxScratch | S3Volume, ByKind(FsxVolume, FsxScratch, S3Volume)]
    ] = Field(default=(), description="Storage that jobs can mount.")
    instance_types: Many[InstanceType] = Field(
        default=(),
        description="Types that the catalog lacks. One of the same name replaces the catalog's.",
    )
    network: AwsNetwork = Field(
        default_factory=lambda: AwsNetwork(),
        description="Left out, a VPC of its own and a public API endpoint.",
    )
    permissions_boundary: PolicyArn | None = Field(
        default=None, description="The ARN of a policy that bounds every role that the stack makes."
    )
    ami_release: (
        Annotated[
            str, shaped(r"1\.\d\d\.\d+-\d{8}", "an AMI release", "write it like 1.35.6-20260625")
        ]
        | None
    ) = Field(
        default=None,
        description="The release of the EKS AMI for every node. Left out, Trainium pools get the "
        "last on which the examples' image starts, and other node groups keep the one that was "
        "newest when they were made.",
    )

    def role_name(self, role: Role) -> str:
        """IAM is global, so the name holds the region."""
        return f"{self.name}-{self.region}-{role}"

    def needs_wide_subnet(self, pool: Ec2Pool) -> bool:
        """Whether the pool alone outgrows its zone's part of the default VPC, and so lives in a
        range that is added for it. A VPC whose range was chosen gets no other."""
        network = self.network
        too_large = pool.most_nodes * ADDRESSES_PER_NODE > network.addresses_per_zone
        return too_large and not (network.vpc or network.cidr)

    def hardware(self, pool: Ec2Pool) -> InstanceType:
        own = {declared.name: declared for declared in self.instance_types}
        return own.get(pool.instance_type) or instance_type(pool.instance_type)

    @property
    def pool_ami_release(self) -> str | None:
        """That of the accelerator pools. None leaves it to EKS."""
        defaults = DEFAULT_AMI_RELEASE if self.accelerator == "neuron" else {}
        return self.ami_release or defaults.get(self.kubernetes_version)

    def _known_types(self) -> dict[str, str]:
        """For each type's name, its kind of accelerator."""
        catalog = {name: row[0] for name, row in CATALOG.items()}
        return catalog | {own.name: own.accelerator for own in self.instance_types}

    def _pool_names(self) -> list[str]:
        return [pool.name for pool in self.pools]

    def _node_pools(self) -> NodePools:
        known = self._known_types()
        ami = (self.pool_ami_release or NEWEST) if self.accelerator == "neuron" else None
        pools = (
            pool.resolve(self.hardware(pool), self.region, self.volumes)
            for pool in self.pools
            if known.get(pool.instance_type) == self.accelerator
        )
        return {pool.name: (pool._replace(node_image=ami),) for pool in pools}

    def _system_pool(self) -> Pool:
        return system_pool(self.region, self.volumes)

    def _derived_names(self) -> Iterator[DerivedName]:
        yield from super()._derived_names()
        # Every other name that is made from the blueprint's has more room than this one.
        yield DerivedName(("name",), "IAM role", self.role_name("autoscaler"), _ROLE_NAME_LIMIT)
        for index, pool in enumerate(self.pools):
            yield DerivedName(("pools", index, "name"), "node group", pool.name, DNS_LABEL_LIMIT)

    def _faults(self) -> Iterator[Fault]:
        yield from duplicates("instance_types", (own.name for own in self.instance_types))
        for index, pool in enumerate(self.pools):
            yield from (fault.under("pools", index) for fault in self._pool_faults(pool))
        yield from self._version_faults()
        yield from self._network_faults()
        yield from self._account_faults()
        yield from super()._faults()

    def _version_faults(self) -> Iterator[Fault]:
        version = self.kubernetes_version
        if version < _OLDEST_VERSION:
            cause = f"EKS makes no cluster of Kubernetes {version} any more"
            yield Fault(("kubernetes_version",), cause, 'use a supported version, such as "1.35"')
        if self.ami_release and not self.ami_release.startswith(f"{version}."):
            cause = f"the release {self.ami_release} is not one for Kubernetes {version}"
            yield Fault(("ami_release",), cause, f"give one that starts with {version}")

    def _network_faults(self) -> Iterator[Fault]:
        for zone in self.network.subnets:
            faults = zone_faults(zone, self.region)
            yield from (fault.under("network", "subnets", zone) for fault in faults)
        needs: Counter[tuple[str, bool]] = Counter()
        for pool in () if self.network.vpc else self.pools:
            needs[pool.zone, self.needs_wide_subnet(pool)] += pool.most_nodes
        for (zone, wide), nodes in needs.items():
            addresses = WIDE_ADDRESSES if wide else self.network.addresses_per_zone
            if nodes > (most := addresses // ADDRESSES_PER_NODE):
                cause = f"the subnet in {zone} has addresses for {most} nodes, not {nodes}"
                fix = "move a pool to another zone, or use an existing VPC with a larger subnet"
                yield Fault(("network", "cidr"), cause, fix)

    def _account_faults(self) -> Iterator[Fault]:
        yield from (fault.under("tags") for fault in tag_faults(self.tags))
        yield from (fault.under("admins") for fault in principal_faults(self.admins, self.region))
        for index, queue in enumerate(self.queues):
            faults = principal_faults(queue.members, self.region)
            yield from (fault.under("queues", index, "members") for fault in faults)

    def _pool_faults(self, pool: Ec2Pool) -> Iterator[Fault]:
        yield from self._type_faults(pool)
        yield from (fault.under("zone") for fault in zone_faults(pool.zone, self.region))
        if self.network.subnets and pool.zone not in self.network.subnets:
            zones = listed(sorted(self.network.subnets))
            cause = f"the network has no subnet for {pool.zone}, only for: {zones}"
            fix = "add one to network.subnets, or write the zone as it is written there"
            yield Fault(("zone",), cause, fix)

    def _type_faults(self, pool: Ec2Pool) -> Iterator[Fault]:
        known, name = self._known_types(), pool.instance_type
        if name not in known:
            ours = [other for other, kind in known.items() if kind == self.accelerator]
            fix = f"{choose_from(name, ours)}, or declare the type in instance_types"
            yield Fault(("instance_type",), f"unknown instance type {quoted(name)}", fix)
        elif known[name] != self.accelerator:
            other = P5Blueprint if known[name] == P5Blueprint.accelerator else TrainiumBlueprint
            cause = f"{name} is not a type for {type(self).__name__}"
            yield Fault(("instance_type",), cause, f"put this pool in a {other.__name__}")
        elif isinstance(pool.capacity, CapacityBlock) and not self.hardware(pool).capacity_blocks:
            fix = "use a Reservation, or declare the type in instance_types if that has changed"
            yield Fault(("capacity",), f"EC2 offers no Capacity Blocks of {name}", fix)


class TrainiumBlueprint(EksBlueprint):
    """An EKS cluster of AWS Trainium nodes."""

    accelerator = "neuron"
    example_kinds = neuron.KINDS

    kind: Literal["trainium"] = Field(default="trainium", description="Names this class in a file.")
    jobs: Many[Annotated[Job, ByKind(Job, *neuron.KINDS, default=Job)]] | None = Field(
        default=None, description="Left out, the standard examples."
    )


class P5Blueprint(EksBlueprint):
    """An EKS cluster of NVIDIA GPU nodes, joined by EFA."""

    accelerator = "nvidia"
    example_kinds = gpu.KINDS

    kind: Literal["p5"] = Field(default="p5", description="Names this class in a file.")
    jobs: Many[Annotated[Job, ByKind(Job, *gpu.KINDS, default=Job)]] | None = Field(
        default=None, description="Left out, the standard examples."
    )

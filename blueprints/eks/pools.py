"""A pool of EC2 instances, and the nodes that it gives."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Literal

from pydantic import Field

from blueprints.catalog import ec2_add_ons
from blueprints.catalog.add_ons import AddOn
from blueprints.catalog.ec2 import InstanceType, host_allocatable
from blueprints.catalog.quantities import CPU, EFA, GIB, GPU, MEMORY, MIB, NEURON, PODS, STORAGE
from blueprints.common.capacity import CapacityBlock, OnDemand, Reservation, Spot
from blueprints.common.volumes import FsxVolume, S3Volume, Volume
from blueprints.eks.network import Zone, is_zone_id
from blueprints.resolved import cluster as facts
from blueprints.resolved.cluster import NodeTaint, Pool
from blueprints.validation.faults import Fault, quoted
from blueprints.validation.model import ByKind, Many, Model
from blueprints.validation.names import LabelKey, LabelValue, Name, Text

ZONE_ID_LABEL = "topology.k8s.aws/zone-id"
SYSTEM_INSTANCE_TYPE = "m6i.xlarge"
SYSTEM_NODES = 2
SYSTEM_DISK_GIB = 100
CAPACITY_TYPES = {
    "on-demand": "ON_DEMAND",
    "spot": "SPOT",
    "reservation": "ON_DEMAND",
    "capacity-block": "CAPACITY_BLOCK",
}
# Cluster Autoscaler waits for the GPUs of a new node with this label, and buys no second one.
_AUTOSCALER_GPU_LABEL = "k8s.amazonaws.com/accelerator"
_OLD_ZONE_LABEL = "failure-domain.beta.kubernetes.io/zone"
_OPEN_LABELS = frozenset(
    {
        facts.HOSTNAME_LABEL,
        facts.ZONE_LABEL,
        _OLD_ZONE_LABEL,
        ZONE_ID_LABEL,
        "topology.k8s.aws/*",
        "k8s.io/cloud-provider-aws",
        "eks.amazonaws.com/nodegroup-image",
        "eks.amazonaws.com/sourceLaunchTemplateId",
        "eks.amazonaws.com/sourceLaunchTemplateVersion",
    }
)
_KEPT_LABEL = r"((.*\.)?(kubernetes\.io|k8s\.io|k8s\.aws)|eks\.amazonaws\.com|clusterfit)/.*"
_EKS_KEY_LIMIT = 63
# Each label and taint of an autoscaled pool is also one of its Auto Scaling group's 50 tags.
_MAX_LABELS_AND_TAINTS = 25

# What each DaemonSet's pod requests, in thousandths of a core and MiB, at the pinned versions.
_VPC_CNI, _KUBE_PROXY, _POD_IDENTITY, _MOUNTPOINT_POD = (50, 0), (100, 0), (0, 0), (0, 0)
_DEVICE_PLUGINS = {GPU: ec2_add_ons.NVIDIA, NEURON: ec2_add_ons.NEURON}
_CSI_DRIVERS = {FsxVolume.driver: ec2_add_ons.FSX, S3Volume.driver: ec2_add_ons.S3}


class Taint(Model):
    """Keeps pods off a pool unless they tolerate it. Generated jobs and add-ons do."""

    key: LabelKey = Field(description="The taint's key.")
    value: LabelValue = Field(default="", description="Left out, empty.")
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = Field(
        default="NoSchedule", description="What happens to pods that do not tolerate it."
    )


class Ec2Pool(Model):
    """A managed node group of one instance type in one zone."""

    name: Name = Field(description="Names the node group.")
    instance_type: Text = Field(description="A type from the catalog or from `instance_types`.")
    zone: Zone = Field(description="A zone's id (`usw2-az4`) or its name (`us-west-2d`).")
    nodes: int | None = Field(default=None, ge=0, description="The size of a fixed pool.")
    min_nodes: int | None = Field(
        default=None, ge=0, description="The least size of an autoscaled pool."
    )
    max_nodes: int | None = Field(
        default=None, ge=1, description="The most size of an autoscaled pool."
    )
    capacity: Annotated[
        OnDemand | Spot | Reservation | CapacityBlock,
        ByKind(OnDemand, Spot, Reservation, CapacityBlock),
    ] = Field(default_factory=lambda: OnDemand(), description="Left out, on demand.")
    labels: Mapping[LabelKey, LabelValue] = Field(default={}, description="Further node labels.")
    taints: Many[Taint] = Field(default=(), description="Taints beside the accelerator's own.")

    @property
    def autoscaled(self) -> bool:
        return self.nodes is None

    @property
    def zone_is_id(self) -> bool:
        return is_zone_id(self.zone)

    @property
    def zone_labels(self) -> dict[str, str]:
        keys = [ZONE_ID_LABEL] if self.zone_is_id else [facts.ZONE_LABEL, _OLD_ZONE_LABEL]
        return dict.fromkeys(keys, self.zone)

    @property
    def most_nodes(self) -> int:
        return self.nodes or self.max_nodes or 0

    def _faults(self) -> Iterator[Fault]:
        yield from self._size_faults()
        yield from self._label_faults()
        yield from self._taint_faults()
        reserved = self.capacity if isinstance(self.capacity, Reservation | CapacityBlock) else None
        if reserved and not re.fullmatch(r"cr-[0-9a-f]+", reserved.id):
            cause = f"{quoted(reserved.id[:80])} is not a reservation id"
            yield Fault(("capacity", "id"), cause, "give one like cr-0123456789abcdef0")

    def _label_faults(self) -> Iterator[Fault]:
        for key, value in self.labels.items():
            if re.fullmatch(_KEPT_LABEL, key):
                cause = f"labels under {key.partition('/')[0]}/ are set by the cluster itself"
                yield Fault(("labels", key), cause, "use a prefix of your own, or none")
            elif key in (_AUTOSCALER_GPU_LABEL, *map(_presence_label, (GPU, NEURON, EFA))):
                cause = f"the label {quoted(key)} follows from the instance type"
                yield Fault(("labels", key), cause, "remove it")
            if not value:
                yield Fault(("labels", key), "EKS takes no empty label", 'give it a value: "true"')
            yield from (fault.under("labels", key) for fault in _key_faults(key))
        if (count := len(self.labels) + len(self.taints)) > _MAX_LABELS_AND_TAINTS:
            cause = f"there are {count} labels and taints, and room for {_MAX_LABELS_AND_TAINTS}"
            yield Fault(("labels",), cause, f"remove {count - _MAX_LABELS_AND_TAINTS}")

    def _taint_faults(self) -> Iterator[Fault]:
        keys = [taint.key for taint in self.taints]
        for index, key in enumerate(keys):
            place = ("taints", index, "key")
            if key in (GPU, NEURON):
                yield Fault(place, f"the taint {key} follows from the instance type", "remove it")
            elif key in keys[:index]:
                yield Fault(place, f"two taints have the key {quoted(key)}", "remove one of them")
            yield from (fault.under(*place) for fault in _key_faults(key))

    def _size_faults(self) -> Iterator[Fault]:
        bounds = (self.min_nodes, self.max_nodes)
        fix = "set nodes for a fixed pool, or min_nodes and max_nodes for an autoscaled one"
        if self.nodes is not None and bounds != (None, None):
            yield Fault(("nodes",), "the pool is both fixed and autoscaled", fix)
        elif self.nodes is None and None in bounds:
            yield Fault(("nodes",), "the pool has no size", fix)
        elif (self.min_nodes or 0) > (self.max_nodes or 0):
            cause = f"min_nodes is {self.min_nodes}, above max_nodes of {self.max_nodes}"
            yield Fault(("min_nodes",), cause, "lower min_nodes or raise max_nodes")

    def own_labels(self, hardware: InstanceType) -> dict[str, str]:
        """The labels that the node group sets, as against those that EKS adds."""
        present = [hardware.resource, *([EFA] if hardware.efa_devices else [])]
        flags = {_presence_label(resource): "true" for resource in present}
        if hardware.resource == GPU:
            flags[_AUTOSCALER_GPU_LABEL] = "nvidia"
        return {**self.labels, **flags, facts.POOL_LABEL: self.name}

    def resolve(self, hardware: InstanceType, region: str, volumes: Sequence[Volume] = ()) -> Pool:
        plugins = [_DEVICE_PLUGINS[hardware.resource]]
        if hardware.efa_devices:
            plugins.append(ec2_add_ons.EFA)
        platform = _platform_labels(self.name, hardware.name, region, self.capacity.kind)
        taints = [NodeTaint(taint.key, taint.value, taint.effect) for taint in self.taints]
        return Pool(
            name=self.name,
            machine_type=hardware.name,
            nodes=self.nodes or self.min_nodes or 0,
            max_nodes=self.most_nodes,
            labels={**platform, **self.zone_labels, **self.own_labels(hardware)},
            taints=(NodeTaint(hardware.resource, "true", "NoSchedule"), *taints),
            allocatable=hardware.allocatable(),
            daemons=_daemons(volumes, *plugins),
            ceilings=hardware.ceilings(),
            open_labels=_OPEN_LABELS - self.zone_labels.keys(),
            accelerator=hardware.resource,
            declared=self.name,
            capacity=self.capacity.kind,
            hardware=hardware.facts,
        )


def system_pool(region: str, volumes: Sequence[Volume] = ()) -> Pool:
    name = facts.SYSTEM_POOL
    labels = _platform_labels(name, SYSTEM_INSTANCE_TYPE, region, "on-demand")
    return Pool(
        name=name,
        machine_type=SYSTEM_INSTANCE_TYPE,
        nodes=SYSTEM_NODES,
        max_nodes=SYSTEM_NODES,
        labels={**labels, facts.POOL_LABEL: name},
        taints=(),
        allocatable=host_allocatable(4, 16384, 58, SYSTEM_DISK_GIB * GIB),
        daemons=_daemons(volumes),
        ceilings={MEMORY: 16 * GIB, STORAGE: SYSTEM_DISK_GIB * GIB},
        open_labels=_OPEN_LABELS,
        declared=name,
    )


def _daemons(volumes: Sequence[Volume], *plugins: AddOn) -> dict[str, int]:
    drivers = [_CSI_DRIVERS[driver] for driver in {volume.driver for volume in volumes}]
    mounts = [_MOUNTPOINT_POD for volume in volumes if isinstance(volume, S3Volume)]
    charts = [each.daemon_requests for each in (*plugins, *drivers) if each.daemon_requests]
    pods = [_VPC_CNI, _KUBE_PROXY, _POD_IDENTITY, *charts, *mounts]
    cpu, memory_mib = map(sum, zip(*pods, strict=True))
    return {CPU: cpu, MEMORY: memory_mib * MIB, PODS: len(pods)}


def _presence_label(resource: str) -> str:
    return f"{resource}.present"


def _key_faults(key: str) -> Iterator[Fault]:
    if len(key) > _EKS_KEY_LIMIT:
        cause = f"the key has {len(key)} characters, and EKS takes {_EKS_KEY_LIMIT}"
        yield Fault((), cause, f"shorten it by {len(key) - _EKS_KEY_LIMIT}")


def _platform_labels(group: str, instance_type: str, region: str, capacity: str) -> dict[str, str]:
    return {
        facts.INSTANCE_TYPE_LABEL: instance_type,
        facts.REGION_LABEL: region,
        "beta.kubernetes.io/instance-type": instance_type,
        "beta.kubernetes.io/arch": "amd64",
        "beta.kubernetes.io/os": "linux",
        "failure-domain.beta.kubernetes.io/region": region,
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        facts.EKS_GROUP_LABEL: group,
        facts.EKS_CAPACITY_LABEL: CAPACITY_TYPES[capacity],
    }

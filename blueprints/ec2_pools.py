"""A pool of EC2 instances, and the nodes that it gives."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from pydantic import Field

from blueprints import cluster as facts
from blueprints.capacity import CapacityBlock, OnDemand, Reservation, Spot
from blueprints.cluster import NodeTaint, Pool
from blueprints.ec2_hardware import InstanceType, host_allocatable
from blueprints.faults import Fault
from blueprints.model import ByKind, Many, Model
from blueprints.names import LabelKey, LabelValue, Name, Text
from blueprints.quantities import CPU, EFA, GIB, MEMORY, MIB, PODS, STORAGE

ZONE_ID_LABEL = "topology.k8s.aws/zone-id"
SYSTEM_INSTANCE_TYPE = "m6i.xlarge"
SYSTEM_NODES = 2
SYSTEM_DISK_GIB = 100
_OPEN_LABELS = frozenset(
    {facts.HOSTNAME_LABEL, facts.ZONE_LABEL, ZONE_ID_LABEL, "topology.k8s.aws/*"}
)
# aws-node, kube-proxy, the Pod Identity agent and the two device plugins.
_DAEMONS = {CPU: 160, MEMORY: 20 * MIB, PODS: 5}


class Taint(Model):
    """Keeps pods off a pool unless they tolerate it. Generated jobs and add-ons do."""

    key: LabelKey = Field(description="The taint's key.")
    value: LabelValue = Field("", description="Left out, empty.")
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = Field(
        "NoSchedule", description="What happens to pods that do not tolerate it."
    )


class Ec2Pool(Model):
    """A managed node group of one instance type in one zone."""

    name: Name = Field(description="Names the node group.")
    instance_type: Text = Field(description="A type from the catalog or from `instance_types`.")
    zone: Text = Field(description="A zone's id (`usw2-az4`) or its name (`us-west-2d`).")
    nodes: int | None = Field(None, ge=0, description="The size of a fixed pool.")
    min_nodes: int | None = Field(None, ge=0, description="The least size of an autoscaled pool.")
    max_nodes: int | None = Field(None, ge=1, description="The most size of an autoscaled pool.")
    capacity: Annotated[
        OnDemand | Spot | Reservation | CapacityBlock,
        ByKind(OnDemand, Spot, Reservation, CapacityBlock),
    ] = Field(default_factory=lambda: OnDemand(), description="Left out, on demand.")
    labels: Mapping[LabelKey, LabelValue] = Field({}, description="Further node labels.")
    taints: Many[Taint] = Field((), description="Taints beside the accelerator's own.")

    @property
    def autoscaled(self) -> bool:
        return self.nodes is None

    @property
    def zone_is_id(self) -> bool:
        return bool(re.search(r"-az\d+$", self.zone))

    def _faults(self) -> Iterator[Fault]:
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
        flags = {f"{resource}.present": "true" for resource in present}
        return {**self.labels, **flags, facts.POOL_LABEL: self.name}

    def resolve(self, hardware: InstanceType, region: str) -> Pool:
        zone = {ZONE_ID_LABEL if self.zone_is_id else facts.ZONE_LABEL: self.zone}
        platform = _platform_labels(self.name, hardware.name, region, self.capacity.kind)
        taints = [NodeTaint(taint.key, taint.value, taint.effect) for taint in self.taints]
        return Pool(
            name=self.name,
            machine_type=hardware.name,
            nodes=self.nodes or self.min_nodes or 0,
            max_nodes=self.nodes or self.max_nodes or 0,
            labels={**platform, **zone, **self.own_labels(hardware)},
            taints=(NodeTaint(hardware.resource, "true", "NoSchedule"), *taints),
            allocatable=hardware.allocatable(),
            daemons=_DAEMONS,
            ceilings=hardware.ceilings(),
            open_labels=_OPEN_LABELS - zone.keys(),
            accelerator=hardware.resource,
            declared=self.name,
            capacity=self.capacity.kind,
            instance=hardware,
        )


def system_pool(region: str) -> Pool:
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
        daemons={CPU: 150, PODS: 3},
        ceilings={MEMORY: 16 * GIB, STORAGE: SYSTEM_DISK_GIB * GIB},
        open_labels=_OPEN_LABELS,
        declared=name,
    )


def _platform_labels(group: str, instance_type: str, region: str, capacity: str) -> dict[str, str]:
    bought = {"spot": "SPOT", "capacity-block": "CAPACITY_BLOCK"}.get(capacity, "ON_DEMAND")
    return {
        facts.INSTANCE_TYPE_LABEL: instance_type,
        facts.REGION_LABEL: region,
        "beta.kubernetes.io/instance-type": instance_type,
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "eks.amazonaws.com/nodegroup": group,
        "eks.amazonaws.com/capacityType": bought,
    }

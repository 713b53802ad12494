"""A pool of TPU slices, and the GKE nodes that it gives."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import Field

from blueprints.catalog import tpu as hardware
from blueprints.catalog.quantities import CPU, GIB, MEMORY, MIB, PODS, STORAGE, TPU
from blueprints.catalog.tpu import GENERATIONS, MACHINES, Machine, Shape
from blueprints.common.capacity import OnDemand, Reservation, Spot
from blueprints.resolved import cluster as facts
from blueprints.resolved.cluster import NodeTaint, Pool
from blueprints.validation.faults import Fault, choose_from, listed, quoted
from blueprints.validation.model import ByKind, Model
from blueprints.validation.names import LabelKey, LabelValue, Name, Text

SYSTEM_MACHINE_TYPE = "n2-standard-8"
SYSTEM_NODES = 2
SYSTEM_DISK_GIB = 100
SYSTEM_PODS = 64
TPU_DISK_GIB = 200
# A node takes twice this many pod addresses, and a TPU node runs one job beside GKE's agents.
TPU_PODS = 32

_OPEN_LABELS = frozenset(
    {facts.HOSTNAME_LABEL, "cloud.google.com/gce-topology-block"}
    | {f"cloud.google.com/{key}" for key in ("gce-topology-subblock", "gce-topology-host")}
    | {f"cloud.google.com/gke-{key}" for key in ("boot-disk", "netd-ready", "max-pods-per-node")}
)
# An estimate: GKE's agents for networking, logs, metrics, metadata, disks and the TPUs.
_DAEMONS = {CPU: 600, MEMORY: GIB, PODS: 10}
_MEMORY_TIERS = ((4, 25), (4, 20), (8, 10), (112, 6), (2**20, 2))
_GKE_LABELS = r"((.*\.)?(kubernetes\.io|k8s\.io|gke\.io)|cloud\.google\.com|clusterfit)/.*"
_RESERVATION = r"(projects/[-a-z0-9.:]+/reservations/)?[a-z]([-a-z0-9]{0,61}[a-z0-9])?"


class TpuPool(Model):
    """TPU slices of one shape. The number of hosts follows from the shape."""

    name: Name = Field(description="Names the node pools.")
    accelerator: Text | None = Field(
        default=None,
        description="A slice's short name, such as `v6e-16`, in place of `machine_type` and "
        "`topology`. As at Google, it counts chips on v5e and v6e, and cores on the others.",
    )
    machine_type: Text | None = Field(default=None, description="Such as `ct6e-standard-4t`.")
    topology: Text | None = Field(
        default=None, description="The chips of one slice, such as `4x4`."
    )
    slices: int = Field(default=1, ge=1, le=1000, description="How many slices. Left out, one.")
    capacity: Annotated[OnDemand | Spot | Reservation, ByKind(OnDemand, Spot, Reservation)] = Field(
        default_factory=lambda: OnDemand(), description="Left out, on demand."
    )
    labels: Mapping[LabelKey, LabelValue] = Field(default={}, description="Further node labels.")

    @property
    def shape(self) -> Shape:
        if self.accelerator is not None:
            return hardware.readings(self.accelerator)[0]
        return Shape(MACHINES[self.machine_type or ""], self.topology or "")

    @property
    def node_pool_names(self) -> list[str]:
        """GKE wants a node pool for each multi-host slice. Single-host slices share one."""
        if self.shape.hosts == 1:
            return [self.name]
        return [f"{self.name}-{index}" for index in range(self.slices)]

    @property
    def own_labels(self) -> dict[str, str]:
        """The labels that the node pool sets, as against those that GKE adds."""
        return {**self.labels, facts.POOL_LABEL: self.name}

    def policy_name(self, cluster: str) -> str | None:
        """The workload policy that places its slices, where they need one."""
        needed = self.shape.hosts > 1 and self.shape.machine.generation.workload_policy
        return f"{cluster}-{self.name}" if needed else None

    def resolve(self, cluster: str, zone: str) -> tuple[Pool, ...]:
        shape, names = self.shape, self.node_pool_names
        machine, nodes = shape.machine, shape.hosts * self.slices // len(names)
        offered = _allocatable(machine.vcpus, machine.memory_gib, TPU_PODS, TPU_DISK_GIB)
        labels = {**self._tpu_labels(cluster), **self.own_labels}
        return tuple(
            Pool(
                name=name,
                machine_type=machine.name,
                nodes=nodes,
                max_nodes=nodes,
                labels={**_platform_labels(name, machine.name, zone), **labels},
                taints=(NodeTaint(TPU, "present", "NoSchedule"),),
                allocatable={**offered, TPU: machine.chips},
                daemons=_DAEMONS,
                ceilings={MEMORY: machine.memory_gib * GIB, STORAGE: TPU_DISK_GIB * GIB},
                open_labels=_OPEN_LABELS,
                accelerator=TPU,
                declared=self.name,
                capacity=self.capacity.kind,
                slice=shape.slice,
            )
            for name in names
        )

    def _tpu_labels(self, cluster: str) -> dict[str, str]:
        machine, topology = self.shape
        labels = {
            hardware.ACCELERATOR_LABEL: machine.generation.label,
            hardware.TOPOLOGY_LABEL: topology,
            "cloud.google.com/gke-accelerator-count": str(machine.chips),
        }
        if policy := self.policy_name(cluster):
            labels[hardware.POLICY_LABEL] = policy
        if isinstance(self.capacity, Spot):
            labels |= {hardware.SPOT_LABEL: "true", hardware.PROVISIONING_LABEL: "spot"}
        if isinstance(self.capacity, Reservation):
            labels[hardware.RESERVATION_LABEL] = self.capacity.id.rpartition("/")[2]
            labels["cloud.google.com/reservation-affinity"] = "specific"
        return labels

    def _faults(self) -> Iterator[Fault]:
        yield from self._shape_faults()
        if isinstance(self.capacity, Reservation):
            yield from (fault.under("capacity") for fault in _reservation_faults(self.capacity))
        for key in self.labels:
            if re.fullmatch(_GKE_LABELS, key):
                cause = f"labels such as {quoted(key)} are set by GKE or by the stack"
                yield Fault(("labels", key), cause, "remove it, or use a prefix of your own")

    def _shape_faults(self) -> Iterator[Fault]:
        fix = 'set accelerator (such as "v6e-16"), or else both machine_type and topology'
        if self.accelerator is not None:
            if (self.machine_type, self.topology) != (None, None):
                yield Fault(("accelerator",), "the pool's shape is given in two ways", fix)
            else:
                yield from _name_faults(self.accelerator)
        elif self.machine_type is None:
            yield Fault(("machine_type",), "the pool has no shape", fix)
        elif self.machine_type not in MACHINES:
            cause = f"unknown TPU machine type {quoted(self.machine_type)}"
            if hardware.nearest_named(self.machine_type):
                yield Fault(("machine_type",), f"{cause}: that is the name of a slice", fix)
            else:
                yield Fault(("machine_type",), cause, choose_from(self.machine_type, MACHINES))
        elif self.topology is None:
            yield Fault(("topology",), "topology is missing", fix)
        elif not hardware.shape(self.machine_type, self.topology):
            yield _topology_fault(MACHINES[self.machine_type], self.topology)


def _hosts(shape: Shape) -> str:
    return "1 host" if shape.hosts == 1 else f"{shape.hosts} hosts"


def _spelt_out(shape: Shape) -> str:
    fields = f'machine_type "{shape.machine.name}" and topology "{shape.topology}"'
    return f"{fields} for {_hosts(shape)}"


def _name_faults(name: str) -> Iterator[Fault]:
    place, meant, near = ("accelerator",), hardware.readings(name), hardware.nearest_named(name)
    if len(meant) > 1:
        ways = " or ".join(f"{_hosts(one)} of {one.machine.chips} chips" for one in meant)
        fix = f"instead of accelerator, set {', or '.join(map(_spelt_out, meant))}"
        yield Fault(place, f"{quoted(name)} can mean {ways}", fix)
    elif not near:
        fix = f'write it like "v6e-16", starting with one of: {listed(GENERATIONS)}'
        yield Fault(place, f"{quoted(name)} is not the name of a TPU slice", fix)
    elif not meant:
        generation = near[0].machine.generation
        unit = "chips" if generation.counted_per_chip == 1 else "cores, two for each chip"
        cause = f"there is no {quoted(name)}; a {generation.name} name counts {unit}"
        names = dict.fromkeys(f'"{one.name}" (topology {one.topology})' for one in near)
        yield Fault(place, cause, f"write {' or '.join(names)}")


def _topology_fault(machine: Machine, topology: str) -> Fault:
    near = [Shape(machine, one) for one in hardware.nearest_topologies(machine, topology)]
    fix = "set topology to " + " or ".join(f'"{one.topology}" ({_hosts(one)})' for one in near)
    for other in hardware.shapes_of(machine.generation, topology):
        fix += f', or machine_type to "{other.machine.name}" ({_hosts(other)})'
    return Fault(("topology",), f"{machine.name} has no topology {quoted(topology)}", fix)


def _reservation_faults(reservation: Reservation) -> Iterator[Fault]:
    if not re.fullmatch(_RESERVATION, reservation.id):
        cause = f"{quoted(reservation.id)} is not the name of a reservation"
        fix = "give its name, or projects/PROJECT/reservations/NAME for a shared one"
        yield Fault(("id",), cause, fix)
    if reservation.placement_group is not None:
        yield Fault(("placement_group",), "only AWS has placement groups", "remove it")


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]


def system_pool(zone: str) -> Pool:
    name, vcpus, memory_gib = facts.SYSTEM_POOL, 8, 32
    return Pool(
        name=name,
        machine_type=SYSTEM_MACHINE_TYPE,
        nodes=SYSTEM_NODES,
        max_nodes=SYSTEM_NODES,
        labels={**_platform_labels(name, SYSTEM_MACHINE_TYPE, zone), facts.POOL_LABEL: name},
        taints=(),
        allocatable=_allocatable(vcpus, memory_gib, SYSTEM_PODS, SYSTEM_DISK_GIB),
        daemons=_DAEMONS,
        ceilings={MEMORY: memory_gib * GIB, STORAGE: SYSTEM_DISK_GIB * GIB},
        open_labels=_OPEN_LABELS,
        declared=name,
    )


def _allocatable(vcpus: int, memory_gib: int, pods: int, disk_gib: int) -> dict[str, int]:
    """What the kubelet leaves, by the formulas in "Plan GKE Standard node sizes".

    What the kernel and the file system take first is estimated, a little on the high side.
    """
    reserved_cpu = 80 + -(-(vcpus - 4) // 4) * 10
    reserved_mib, rest = 100, memory_gib
    for size_gib, percent in _MEMORY_TIERS:
        reserved_mib += min(rest, size_gib) * 1024 * percent // 100
        rest = max(rest - size_gib, 0)
    reserved_disk = min(disk_gib // 2, 6 + disk_gib * 35 // 100, 100)
    return {
        CPU: vcpus * 1000 - reserved_cpu,
        MEMORY: (memory_gib * 1024 * 97 // 100 - reserved_mib) * MIB,
        STORAGE: (disk_gib * 84 // 100 - reserved_disk) * GIB,
        PODS: pods,
    }


def _platform_labels(node_pool: str, machine_type: str, zone: str) -> dict[str, str]:
    return {
        facts.INSTANCE_TYPE_LABEL: machine_type,
        facts.REGION_LABEL: region_of(zone),
        facts.ZONE_LABEL: zone,
        hardware.NODE_POOL_LABEL: node_pool,
        "beta.kubernetes.io/instance-type": machine_type,
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "cloud.google.com/machine-family": machine_type.partition("-")[0],
        "cloud.google.com/gke-container-runtime": "containerd",
        "cloud.google.com/gke-os-distribution": "cos",
        hardware.PROVISIONING_LABEL: "standard",
        "iam.gke.io/gke-metadata-server-enabled": "true",
        "topology.gke.io/zone": zone,
    }

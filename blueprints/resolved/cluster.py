"""The facts that a scheduler would see. Terraform, jobs and checks all read this one value.

Amounts are whole numbers, as `blueprints.quantities` counts them. Where a fact may be None,
None means unknown: a snapshot does not know what it was not allowed to list.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from blueprints.catalog.quantities import EFA, NEURON, NEURON_CORE

if TYPE_CHECKING:
    from blueprints.catalog.ec2 import InstanceType
    from blueprints.resolved.placement import Placement

POOL_LABEL = "clusterfit/pool"
INSTANCE_TYPE_LABEL = "node.kubernetes.io/instance-type"
ZONE_LABEL = "topology.kubernetes.io/zone"
REGION_LABEL = "topology.kubernetes.io/region"
HOSTNAME_LABEL = "kubernetes.io/hostname"
EKS_GROUP_LABEL = "eks.amazonaws.com/nodegroup"
EKS_CAPACITY_LABEL = "eks.amazonaws.com/capacityType"
SYSTEM_POOL = "system"
SERVICE_ACCOUNT = "trainer"
ANY_NAMESPACE = "*"

VOLCANO_JOB = "batch.volcano.sh/Job"
POD_GROUP = "scheduling.volcano.sh/PodGroup"
JOBSET = "jobset.x-k8s.io/JobSet"
PYTORCH_JOB = "kubeflow.org/PyTorchJob"

# The keys through which a job names its queue, its gang and its exclusive placement.
KUEUE_LABEL = "kueue.x-k8s.io/queue-name"
VOLCANO_ANNOTATION = "scheduling.volcano.sh/queue-name"
GROUP_ANNOTATION = "scheduling.k8s.io/group-name"
EXCLUSIVE_ANNOTATION = "alpha.jobset.sigs.k8s.io/exclusive-topology"
KUEUE_TOTAL = "total."
"""Put before a resource's name, it names the Kueue quota that counts it over all pools."""

_NOTHING: Mapping[str, Any] = MappingProxyType({})


class NodeTaint(NamedTuple):
    key: str
    value: str
    effect: str


class Slice(NamedTuple):
    """The shape of one TPU slice. `name` is the short form, such as v6e-16."""

    name: str
    generation: str
    topology: str
    hosts: int
    devices_per_chip: int = 1


class Pool(NamedTuple):
    """Nodes that are alike. Each multi-host TPU slice is a pool of its own."""

    name: str
    machine_type: str
    nodes: int
    """How many are there with no autoscaling, when the cluster is not paused."""
    max_nodes: int | None
    labels: Mapping[str, str]
    taints: tuple[NodeTaint, ...]
    allocatable: Mapping[str, int]
    """What each node surely offers."""
    daemons: Mapping[str, int] = _NOTHING
    """What DaemonSets take of that."""
    ceilings: Mapping[str, int] = _NOTHING
    """For each amount in `allocatable` that is an estimate, the most that it can really be."""
    open_labels: frozenset[str] = frozenset()
    """Keys that the platform sets, with values that are not known. `prefix/*` stands for many."""
    accelerator: str | None = None
    """The resource that counts its chips."""
    declared: str = ""
    """The name of the blueprint's pool that it comes from, and the value of `POOL_LABEL`."""
    capacity: str = "on-demand"
    instance: "InstanceType | None" = None
    slice: Slice | None = None
    neuron_ami: str | None = None
    """The release of the AMI that brings its Neuron driver."""

    @property
    def chips(self) -> int:
        return self.allocatable.get(self.accelerator or "", 0)

    @property
    def efa(self) -> int:
        return self.allocatable.get(EFA, 0)

    @property
    def most_nodes(self) -> int:
        """The largest size that it is known to reach."""
        return self.nodes if self.max_nodes is None else self.max_nodes

    def room(self, resource: str) -> int:
        """What is surely left on one node for jobs."""
        return self.allocatable.get(resource, 0) - self.daemons.get(resource, 0)

    def template_values(self) -> dict[str, str]:
        """The hardware facts that `envsubst` templates for training jobs commonly ask for."""
        return {
            "INSTANCE_TYPE": self.machine_type,
            "NUM_NODES": str(self.most_nodes),
            "GPU_PER_NODE": str(self.chips),
            "EFA_PER_NODE": str(self.efa),
            **({"NEURON_PER_NODE": str(self.chips)} if self.accelerator == NEURON else {}),
        }


class ClusterQueue(NamedTuple):
    """A Volcano queue, or a Kueue LocalQueue together with its ClusterQueue."""

    name: str
    scheduler: str
    namespace: str | None = None
    """Where its jobs go. Kueue takes them only from there; None is anywhere."""
    limits: Mapping[str, int] | None = _NOTHING
    """The most that it ever admits, for the resources that it caps."""
    covered: frozenset[str] | None = None
    """Kueue holds back a job that asks for any other resource. None covers all."""
    weight: int = 1
    open: bool = True
    declared: bool = False
    """Whether a blueprint's `queues` holds it."""


class Claim(NamedTuple):
    """A PersistentVolumeClaim. `kind` is the declared volume's; None where it is not known."""

    namespace: str
    name: str
    kind: str | None = None
    shared: bool | None = None
    read_only: bool = False


class Cluster(NamedTuple):
    name: str
    platform: str | None
    """`eks` or `gke`, which both tolerate the taint of a resource that a pod asks for."""
    scheduler: str | None
    """`volcano` or `kueue`."""
    pools: tuple[Pool, ...] | None
    queues: tuple[ClusterQueue, ...] | None
    namespaces: frozenset[str] | None
    claims: tuple[Claim, ...] | None
    """A claim's namespace may be `ANY_NAMESPACE`, and so may a service account's."""
    service_accounts: frozenset[tuple[str, str]] | None
    """Namespace and name, apart from each namespace's `default`."""
    kinds: frozenset[str] | None
    """The custom job kinds, as `group/Kind`, or as `Kind` for any group."""
    priority_classes: frozenset[str] | None = None
    csi_drivers: frozenset[str] | None = None
    paused: bool = False
    """The accelerator pools have no nodes now, whatever their size says."""
    jobs: "tuple[Placement, ...]" = ()

    @property
    def accelerator_pools(self) -> tuple[Pool, ...]:
        return tuple(pool for pool in self.pools or () if pool.accelerator)

    @property
    def declared_queues(self) -> tuple[ClusterQueue, ...]:
        return tuple(queue for queue in self.queues or () if queue.declared)

    @property
    def autoscaled(self) -> bool:
        return any(pool.most_nodes > pool.nodes for pool in self.accelerator_pools)


def accelerator_limits(pools: tuple[Pool, ...], chips: int) -> dict[str, int]:
    """A cap in chips, in each resource through which a pod can take those chips."""
    limits = {pool.accelerator: chips for pool in pools if pool.accelerator}
    cores = [
        pool.allocatable[NEURON_CORE] // pool.chips for pool in pools if pool.accelerator == NEURON
    ]
    return {**limits, NEURON_CORE: chips * max(cores)} if cores else limits

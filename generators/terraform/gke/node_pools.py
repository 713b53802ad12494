"""GKE node pools: the system pool, and one for each multi-host TPU slice."""

from collections.abc import Mapping

from blueprints.catalog.quantities import PODS
from blueprints.common.capacity import Reservation, Spot
from blueprints.gke import tpu_pools
from blueprints.gke.blueprint import TpuBlueprint
from blueprints.gke.tpu_pools import TpuPool
from blueprints.resolved.cluster import POOL_LABEL, SYSTEM_POOL, Pool
from generators.terraform.core.resources import Resource, Resources

_TIMEOUTS = {"create": "60m", "update": "120m", "delete": "60m"}


def system_node_config(blueprint: TpuBlueprint, account: Resource) -> dict[str, object]:
    return {
        **_node_config(blueprint, account),
        "machine_type": tpu_pools.SYSTEM_MACHINE_TYPE,
        "disk_type": "pd-balanced",
        "disk_size_gb": tpu_pools.SYSTEM_DISK_GIB,
        "labels": {POOL_LABEL: SYSTEM_POOL},
    }


def _node_config(blueprint: TpuBlueprint, account: Resource) -> dict[str, object]:
    return {
        "image_type": "COS_CONTAINERD",
        "service_account": account["email"],
        # The account's roles are the limit. A narrower scope could not be widened in place.
        "oauth_scopes": ["https://www.googleapis.com/auth/cloud-platform"],
        "workload_metadata_config": {"mode": "GKE_METADATA"},
        "metadata": {"disable-legacy-endpoints": "true"},
        "shielded_instance_config": {
            "enable_secure_boot": True,
            "enable_integrity_monitoring": True,
        },
        "gvnic": {"enabled": True},
        "resource_labels": blueprint.tags or None,
    }


class NodePools:
    """Adds node pools to one cluster, and keeps them by name in `made`."""

    def __init__(
        self, resources: Resources, blueprint: TpuBlueprint, cluster: Resource, account: Resource
    ) -> None:
        self._resources = resources
        self._blueprint = blueprint
        self._cluster = cluster
        self._account = account
        self.made: dict[str, Resource] = {}

    def add_system(self) -> Resource:
        pool = tpu_pools.system_pool(self._blueprint.zone)
        return self._add(
            pool,
            node_count=pool.nodes,
            node_config=system_node_config(self._blueprint, self._account),
            upgrade_settings={"max_surge": 1, "max_unavailable": 0},
        )

    def add_tpus(self, declared: TpuPool) -> None:
        placement, config = self._placement(declared), self._tpu_config(declared)
        shape = self._shape_marker(declared)
        for pool in declared.resolve(self._blueprint.name, self._blueprint.zone):
            self._add(
                pool,
                **self._size(pool, multi_host=placement is not None),
                placement_policy=placement,
                node_config=config,
                lifecycle={"replace_triggered_by": [shape.address]},
                # There are seldom spare TPUs to surge into.
                upgrade_settings={"max_surge": 0, "max_unavailable": 1},
            )

    def _add(self, pool: Pool, /, **attributes: object) -> Resource:
        self.made[pool.name] = self._resources.add(
            "google_container_node_pool",
            pool.name,
            after=(),
            name=pool.name,
            cluster=self._cluster["id"],
            # Counts are for each zone, so there must be exactly one.
            node_locations=[self._blueprint.zone],
            max_pods_per_node=pool.allocatable[PODS],
            management={"auto_repair": True, "auto_upgrade": True},
            timeouts=_TIMEOUTS,
            **attributes,
        )
        return self.made[pool.name]

    def _shape_marker(self, declared: TpuPool) -> Resource:
        """The provider would try to change these in place, which a slice does not allow."""
        machine, topology = declared.shape
        fixed = [self._blueprint.zone, machine.name, topology]
        return self._resources.add(
            "terraform_data", f"{declared.name}_shape", triggers_replace=fixed
        )

    def _size(self, pool: Pool, multi_host: bool) -> dict[str, int]:
        """GKE holds a multi-host pool to the size of its topology (AI-Hypercomputer/xpk#751), so
        pausing deletes it. Its construct stays, for the code that overrides its attributes."""
        if not self._blueprint.paused:
            return {"node_count": pool.nodes}
        return {"node_count": pool.nodes, "count": 0} if multi_host else {"node_count": 0}

    def _placement(self, declared: TpuPool) -> Mapping[str, object] | None:
        shape, name = declared.shape, declared.policy_name(self._blueprint.name)
        if shape.hosts == 1:
            return None
        if name is None:
            return {"type": "COMPACT", "tpu_topology": shape.topology}
        policy = self._resources.add(
            "google_compute_resource_policy",
            declared.name,
            name=name,
            workload_policy={"type": "HIGH_THROUGHPUT", "accelerator_topology": shape.topology},
        )
        # GKE stores no type beside a policy, so any other value would replace the pool on every
        # apply: vllm-project/ci-infra#547.
        return {"type": "", "policy_name": policy["name"], "tpu_topology": shape.topology}

    def _tpu_config(self, declared: TpuPool) -> dict[str, object]:
        """GKE adds the TPU labels and taint itself. Repeating them would never settle."""
        machine = declared.shape.machine
        return {
            **_node_config(self._blueprint, self._account),
            "machine_type": machine.name,
            "disk_type": machine.generation.boot_disk,
            "disk_size_gb": tpu_pools.TPU_DISK_GIB,
            "labels": declared.own_labels,
            "spot": isinstance(declared.capacity, Spot),
            "reservation_affinity": _reservation_affinity(declared),
        }


def _reservation_affinity(declared: TpuPool) -> dict[str, object]:
    if not isinstance(declared.capacity, Reservation):
        return {"consume_reservation_type": "NO_RESERVATION"}
    return {
        "consume_reservation_type": "SPECIFIC_RESERVATION",
        "key": "compute.googleapis.com/reservation-name",
        "values": [declared.capacity.id],
    }

"""What each cloud cannot change without new nodes.

This mirrors `generators.terraform` and the providers' schemas, without starting either. The tests
hold it against real `terraform plan` for every field of a pool.
"""

from collections.abc import Mapping
from typing import NamedTuple

from blueprints.common.capacity import CapacityBlock, OnDemand, Spot
from blueprints.eks.blueprint import EksBlueprint
from blueprints.eks.pools import Ec2Pool
from blueprints.gke.blueprint import TpuBlueprint
from blueprints.gke.tpu_pools import TpuPool
from blueprints.resolved.cluster import SYSTEM_POOL

Facts = Mapping[str, object]
"""Values, each under the name that a message gives it."""


class ReplacementTriggers(NamedTuple):
    """Another value in `fixed` replaces the pool. One in `rolling` replaces its nodes in turn."""

    fixed: Facts
    rolling: Facts


def identity(blueprint: EksBlueprint | TpuBlueprint) -> Facts:
    """Another value of any of these replaces the whole cluster."""
    common = {"kind": blueprint.platform, "name": blueprint.name, "region": blueprint.region}
    if isinstance(blueprint, EksBlueprint):
        return {**common, "network": blueprint.network.vpc or blueprint.network.own_cidr}
    network = blueprint.network
    place = (network.vpc, network.subnetwork, network.pod_range, network.service_range)
    return {**common, "project": blueprint.project, "network": place}


def makeups(
    blueprint: EksBlueprint | TpuBlueprint, earlier: EksBlueprint | TpuBlueprint
) -> dict[str, ReplacementTriggers]:
    """For each pool, the system pool included, once `blueprint` is deployed over `earlier`."""
    if isinstance(blueprint, TpuBlueprint):
        shared: Facts = {"zone": blueprint.zone, "tags": blueprint.tags}
        pools = {pool.name: _tpu_pool(pool, blueprint.zone, shared) for pool in blueprint.pools}
    else:
        # Nodes keep their release when it is no longer named.
        kept = earlier if isinstance(earlier, EksBlueprint) else blueprint
        shared = {
            "kubernetes_version": blueprint.kubernetes_version,
            "ami_release": blueprint.ami_release or kept.ami_release,
            "tags": blueprint.tags,
        }
        own = {**shared, "ami_release": blueprint.pool_ami_release or kept.pool_ami_release}
        pools = {pool.name: _ec2_pool(pool, blueprint, own) for pool in blueprint.pools}
    return {**pools, SYSTEM_POOL: ReplacementTriggers({}, shared)}


def _ec2_pool(pool: Ec2Pool, blueprint: EksBlueprint, shared: Facts) -> ReplacementTriggers:
    hardware = blueprint.hardware(pool)
    own_placement_group = isinstance(pool.capacity, OnDemand | Spot) and hardware.efa_devices > 0
    layout = (hardware.efa_devices and hardware.cards, hardware.efa_devices, hardware.nvme_gb > 0)
    fixed: dict[str, object] = {
        "instance_type": (pool.instance_type, hardware.accelerator),
        "zone": (pool.zone, blueprint.network.subnets.get(pool.zone)),
        "capacity": pool.capacity,
        "placement group": own_placement_group,
        "subnet size": blueprint.needs_wide_subnet(pool),
    }
    rolling = {**shared, "interfaces or disks": layout}
    if isinstance(pool.capacity, CapacityBlock):
        # A block's group is replaced by any new version of its launch template.
        fixed |= {name: rolling[name] for name in ("tags", "interfaces or disks")}
    return ReplacementTriggers(fixed, rolling)


def _tpu_pool(pool: TpuPool, zone: str, shared: Facts) -> ReplacementTriggers:
    return ReplacementTriggers(
        {"shape": pool.shape, "zone": zone, "capacity": pool.capacity}, shared
    )

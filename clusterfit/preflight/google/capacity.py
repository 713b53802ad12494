"""TPU quota and reservations. GKE draws on Compute Engine's, not on the Cloud TPU API's."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from blueprints.catalog.tpu import MACHINES, Machine
from blueprints.gke.blueprint import GkeBlueprint
from blueprints.gke.nodes import region_of
from clusterfit.preflight.checks import Answer, Need
from clusterfit.preflight.google.project import Project, Record, belongs_to, last_part

_SERVICE = "compute.googleapis.com"
# A generation's own metric, which spot has with `preemptible_` before it, and its name in
# tpus_per_tpu_family, which stands in where there is no such metric.
_METRIC_AND_FAMILY = {
    "v4": ("tpu_podslice_v4", "CT4P"),
    "v5e": ("tpu_lite_podslice_v5", "CT5LP"),
    "v5p": ("tpu_v5p", "CT5P"),
    "v6e": ("tpu_v6e", "CT6E"),
    "tpu7x": ("tpu7x", "TPU7X"),
}
_PER_FAMILY = "tpus_per_tpu_family"
_UNLIMITED = -1


class Quota(NamedTuple):
    generation: str
    spot: bool

    def __str__(self) -> str:
        return f"{'spot' if self.spot else 'on-demand'} {self.generation} chips"


def quota(project: Project, blueprint: GkeBlueprint, which: Quota, need: Need) -> Answer:
    own, family = _METRIC_AND_FAMILY[which.generation]
    place = {"region": blueprint.region, "zone": blueprint.zone, "tpu_family": family}
    for metric in [f"preemptible_{own}"] if which.spot else [own, _PER_FAMILY]:
        if (limit := _limit(project.quota_metrics.get(f"{_SERVICE}/{metric}"), place)) is not None:
            break
    else:
        fix = f"look for {need.most} free chips on the console's Quotas page"
        return Answer("unknown", f"Google lists no quota for them in {blueprint.region}", fix)
    if limit == _UNLIMITED:
        return Answer("pass", f"needs {need.most} chips, and {metric} has no limit")
    used = sum(
        machine.chips
        for instance, machine in _tpu_hosts(project)
        if region_of(last_part(instance["zone"])) == blueprint.region
        and Quota(machine.generation.name, _is_spot(instance)) == which
        and (_reservation_of(instance) or not belongs_to(instance, blueprint.name))
    )
    free = max(limit - used, 0)
    fix = f"ask for {used + need.most} of {_SERVICE}/{metric} in {blueprint.region}"
    return need.against(free, "chips", f"{free} are free (quota {limit}, {used} in other use)", fix)


def _limit(metric: Record | None, place: dict[str, str]) -> int | None:
    """The tightest of a metric's limits. In each, the most specific bucket that fits counts."""
    values = []
    for limit in (metric or {}).get("consumerQuotaLimits", []):
        fitting = [
            bucket
            for bucket in limit.get("quotaBuckets", [])
            if bucket.get("dimensions", {}).items() <= place.items()
        ]
        if fitting:
            bucket = max(fitting, key=lambda bucket: len(bucket.get("dimensions", {})))
            values.append(int(bucket.get("effectiveLimit", 0)))
    return min(values, key=lambda value: (value == _UNLIMITED, value), default=None)


def _tpu_hosts(project: Project) -> Iterator[tuple[Record, Machine]]:
    for instance in project.instances:
        if machine := MACHINES.get(last_part(instance["machineType"])):
            yield instance, machine


def _is_spot(instance: Record) -> bool:
    scheduling = instance.get("scheduling", {})
    return bool(scheduling.get("preemptible") or scheduling.get("provisioningModel") == "SPOT")


def _reservation_of(instance: Record) -> str:
    return last_part(next(iter(instance.get("reservationAffinity", {}).get("values", [])), ""))


def reservation(
    project: Project, blueprint: GkeBlueprint, path: str, machines: Sequence[Machine], need: Need
) -> Answer:
    owner, name = path.split("/")[1] if "/" in path else project.id, last_part(path)
    method = "compute.reservations.get"
    found = project.get(method, method, project=owner, zone=blueprint.zone, reservation=name)
    if found is None:
        fix = "correct the name or the zone; a shared one is projects/OWNER/reservations/NAME"
        return Answer("fail", f"project {owner} has no such reservation in {blueprint.zone}", fix)
    if found.get("status") not in ("READY", "UPDATING"):
        return Answer("fail", f"it is {found.get('status')}", "wait for it, or use another")
    held, total, used = _holdings(found)
    for machine in machines:
        if held not in (machine.name, _METRIC_AND_FAMILY[machine.generation.name][1]):
            cause = f"it holds {held}, not {machine.name}"
            return Answer("fail", cause, "change the pool's shape, or use another reservation")
    ours = sum(
        machine.chips
        for instance, machine in _tpu_hosts(project)
        if belongs_to(instance, blueprint.name) and _reservation_of(instance) == name
    )
    free = total - used + ours
    until = f", until {found['deleteAtTime']}" if "deleteAtTime" in found else ""
    facts = f"{free} of {total} are free for this cluster{until}"
    return need.against(free, "chips", facts, "make the pool smaller, or reserve more")


def _holdings(found: Record) -> tuple[str, int, int]:
    """What it is for, and its chips in all and in use. Most TPU reservations name a family and
    no machine type: GoogleCloudPlatform/cluster-toolkit#4766."""
    if aggregate := found.get("aggregateReservation"):
        total, used = (
            sum(
                one.get("accelerator", {}).get("acceleratorCount", 0)
                for one in aggregate.get(key, [])
            )
            for key in ("reservedResources", "inUseResources")
        )
        return aggregate.get("vmFamily", "").rpartition("_")[2], total, used
    specific = found.get("specificReservation", {})
    machine_type = specific.get("instanceProperties", {}).get("machineType", "other machines")
    chips = MACHINES[machine_type].chips if machine_type in MACHINES else 0
    total, used = (int(specific.get(key, 0)) * chips for key in ("count", "inUseCount"))
    return machine_type, total, used

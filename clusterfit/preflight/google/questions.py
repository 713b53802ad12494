"""Which checks a TPU blueprint gets, and the short ones among them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

from blueprints.common.capacity import Reservation, Spot
from blueprints.common.state import GcsState, S3State
from blueprints.examples.fuji import image_repository
from blueprints.gke.blueprint import GkeBlueprint
from blueprints.gke.tpu_pools import TpuPool
from blueprints.validation.faults import listed, quoted
from clusterfit.preflight.checks import Answer, Check, Need, state_on_another_cloud
from clusterfit.preflight.google import capacity
from clusterfit.preflight.google.project import Project, last_part

_APIS = ("cloudresourcemanager", "compute", "container", "iam")


def checks(blueprint: GkeBlueprint) -> list[Check]:
    project = Project(blueprint.project)
    apis = [*_APIS, *(["artifactregistry"] if image_repository(blueprint.resolve()) else [])]
    machines = dict.fromkeys(pool.shape.machine.name for pool in blueprint.pools)
    return [
        Check("apis", f"project {project.id}", partial(_enabled, project, apis)),
        *(
            Check("offering", one, partial(_offering, project, one, blueprint.zone))
            for one in machines
        ),
        *_capacity_checks(project, blueprint),
        *_bucket_checks(project, blueprint),
    ]


def _bucket_checks(project: Project, blueprint: GkeBlueprint) -> Iterator[Check]:
    for volume in blueprint.volumes:
        yield Check("bucket", f"volume {volume.name}", partial(_bucket, project, volume.bucket))
    if isinstance(state := blueprint.state, GcsState):
        yield Check("bucket", "state", partial(_bucket, project, state.bucket))
    elif isinstance(state, S3State):
        yield state_on_another_cloud(state.bucket)


def _enabled(project: Project, apis: list[str]) -> Answer:
    pages = project.pages(
        "serviceusage.services.list",
        "serviceusage.services.list",
        parent=f"projects/{project.id}",
        filter="state:ENABLED",
        pageSize=200,
    )
    enabled = {last_part(one["name"]) for page in pages for one in page.get("services", [])}
    wanted = [f"{api}.googleapis.com" for api in apis]
    if missing := [api for api in wanted if api not in enabled]:
        fix = f"gcloud services enable {' '.join(missing)} --project {project.id}"
        return Answer("fail", f"not enabled: {listed(missing)}", fix)
    return Answer("pass", f"enabled: {listed(wanted)}")


def _offering(project: Project, machine_type: str, zone: str) -> Answer:
    pages = project.pages(
        "compute.machineTypes.aggregatedList",
        "compute.machineTypes.list",
        project=project.id,
        filter=f'name = "{machine_type}"',
    )
    places = (place for page in pages for place in page.get("items", {}).values())
    zones = sorted({last_part(one["zone"]) for at in places for one in at.get("machineTypes", [])})
    if zone in zones:
        return Answer("pass", f"{zone} offers it")
    if not zones:
        return Answer("fail", "no zone offers it to this project", "choose another generation")
    cause = f"{zone} does not offer it; these do: {listed(zones, most=40)}"
    return Answer("fail", cause, "set zone to one of them")


def _capacity_checks(project: Project, blueprint: GkeBlueprint) -> Iterator[Check]:
    """A reservation was counted against the quota when it was made."""
    by_quota, by_reservation = defaultdict(list), defaultdict(list)
    for pool in blueprint.pools:
        if isinstance(pool.capacity, Reservation):
            by_reservation[pool.capacity.id].append(pool)
        else:
            spot = isinstance(pool.capacity, Spot)
            by_quota[capacity.Quota(pool.shape.machine.generation.name, spot)].append(pool)
    for quota, pools in by_quota.items():
        need = _chips(blueprint, pools)
        yield Check("quota", str(quota), partial(capacity.quota, project, blueprint, quota, need))
    for name, pools in by_reservation.items():
        machines, need = [pool.shape.machine for pool in pools], _chips(blueprint, pools)
        ask = partial(capacity.reservation, project, blueprint, name, machines, need)
        yield Check("reservation", name, ask)


def _chips(blueprint: GkeBlueprint, pools: Iterable[TpuPool]) -> Need:
    chips = sum(pool.shape.chips * pool.slices for pool in pools)
    return Need(0 if blueprint.paused else chips, chips)


def _bucket(project: Project, name: str) -> Answer:
    found = project.get("storage.buckets.get", "storage.buckets.get", bucket=name)
    if found is None:
        return Answer("fail", f"there is no bucket {quoted(name)}", "make it, or correct its name")
    return Answer("pass", f"bucket {name} exists in {found.get('location', '').lower()}")

"""Volcano's and Kueue's objects, as queues."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from blueprints.resolved.cluster import KUEUE_TOTAL
from clusterfit.kubernetes.client import Object
from clusterfit.sources.snapshot import LiveQueue, amounts, quantities

_VOLCANO_ROOT = "root"


def volcano_queues(queues: Sequence[Object]) -> Iterator[LiveQueue]:
    specs = {queue["metadata"]["name"]: queue.get("spec") or {} for queue in queues}
    parents = {spec.get("parent") for spec in specs.values()}
    for queue in queues:
        name = queue["metadata"]["name"]
        state = (queue.get("status") or {}).get("state") or "Open"
        if name != _VOLCANO_ROOT:
            yield LiveQueue(
                name=name,
                scheduler="volcano",
                limits=quantities(_capability(name, specs)),
                weight=specs[name].get("weight", 1),
                # Only a queue with no children takes jobs.
                open=state == "Open" and name not in parents,
            )


def _capability(name: str, specs: Mapping[str, Object]) -> dict[str, int]:
    """The tightest caps of a queue and its ancestors. The root's only mirror today's nodes."""
    limits: dict[str, int] = {}
    unvisited = {key: spec for key, spec in specs.items() if key != _VOLCANO_ROOT}
    while spec := unvisited.pop(name, None):
        for resource, cap in amounts(spec.get("capability") or {}).items():
            limits[resource] = min(cap, limits.get(resource, cap))
        name = spec.get("parent", "")
    return limits


def kueue_queues(
    local_queues: Sequence[Object], cluster_queues: Sequence[Object] | None
) -> Iterator[LiveQueue]:
    specs = {queue["metadata"]["name"]: queue.get("spec") or {} for queue in cluster_queues or ()}
    for queue in local_queues:
        own = queue.get("spec") or {}
        backing = specs.get(own.get("clusterQueue"))
        backed = cluster_queues is None or (backing is not None and _admits(backing))
        yield LiveQueue(
            name=queue["metadata"]["name"],
            scheduler="kueue",
            namespace=queue["metadata"]["namespace"],
            limits=None if backing is None else quantities(_quotas(backing)),
            covered=None if backing is None else _covered(backing),
            open=_admits(own) and backed,
        )


def _admits(spec: Object) -> bool:
    return spec.get("stopPolicy") in (None, "None")


def _covered(spec: Object) -> list[str]:
    groups = spec.get("resourceGroups") or ()
    return sorted(resource for group in groups for resource in group["coveredResources"])


def _quotas(spec: Object) -> dict[str, int]:
    """What all flavors hold together. A queue in a cohort borrows without end unless limited."""
    borrows = spec.get("cohortName") or spec.get("cohort")
    totals: Counter[str] = Counter()
    endless = set()
    for group in spec.get("resourceGroups") or ():
        for quota in (quota for flavor in group["flavors"] for quota in flavor["resources"]):
            resource = quota["name"]
            totals.update(amounts({resource: quota["nominalQuota"]}))
            if borrows and "borrowingLimit" in quota:
                totals.update(amounts({resource: quota["borrowingLimit"]}))
            elif borrows:
                endless.add(resource)
    limits: dict[str, int] = {}
    for name in totals.keys() - endless:
        resource = name.removeprefix(KUEUE_TOTAL)
        limits[resource] = min(totals[name], limits.get(resource, totals[name]))
    return limits

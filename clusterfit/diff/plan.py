"""What deploying one blueprint over another would do."""

from collections.abc import Iterator, Mapping
from typing import Any

from blueprints.common.volumes import FsxScratch
from blueprints.eks.blueprint import EksBlueprint
from blueprints.gke.blueprint import TpuBlueprint
from blueprints.kinds import Blueprint
from blueprints.resolved.cluster import SYSTEM_POOL
from blueprints.slurm.blueprint import SlurmBlueprint
from blueprints.validation.faults import listed
from clusterfit.diff.changes import Change, Planned, counted
from clusterfit.diff.fields import differences
from clusterfit.diff.nodes import Facts, ReplacementTriggers, identity, makeups

Deployable = EksBlueprint | TpuBlueprint

_NAMED_LISTS = {
    "partitions": "partition",
    "queues": "queue",
    "volumes": "volume",
    "instance_types": "instance type",
    "jobs": "job",
}
_STATE_NOTE = "the state does not move by itself: migrate it, or Terraform starts from nothing"
_SCRATCH_NOTE = "its file system is deleted, with all that is on it"


def planned(old: Blueprint, new: Blueprint) -> Iterator[Change]:
    settings = differences(old, new, but={"pools", *_NAMED_LISTS})
    if isinstance(old, SlurmBlueprint) or isinstance(new, SlurmBlueprint):
        yield from [Change("site", new.name, "changed", settings)] if settings else []
    else:
        yield from _cluster(old, new, settings)
        yield from _pools(old, new)
    for field, subject in _NAMED_LISTS.items():
        yield from _named(subject, _by_name(old, field), _by_name(new, field))


def _unequal(old: Facts, new: Facts) -> list[str]:
    return [name for name in new if name in old and old[name] != new[name]]


def _cluster(old: Deployable, new: Deployable, settings: tuple[str, ...]) -> Iterator[Change]:
    notes = [_STATE_NOTE] if old.state != new.state else []
    if causes := _unequal(identity(old), identity(new)):
        notes.append(f"the change of {listed(causes)} needs a new cluster")
        scratch = (volume for volume in old.volumes if isinstance(volume, FsxScratch))
        notes += [f"volume {volume.name}: {_SCRATCH_NOTE}" for volume in scratch]
    if settings:
        yield Change("cluster", new.name, "replaced" if causes else "changed", (*settings, *notes))


def _pools(old: Deployable, new: Deployable) -> Iterator[Change]:
    before, after = makeups(old, old), makeups(new, old)
    new_cluster = bool(_unequal(identity(old), identity(new)))
    running, coming = _sizes(old), _sizes(new)
    for name in {**before, **after}:
        if name not in before:
            yield Change("pool", name, "added", (_size_text(coming[name]),))
            continue
        at_stake = name != SYSTEM_POOL and running[name][1] > 0
        if name not in after:
            yield Change("pool", name, "removed", (_size_text(running[name]),), at_stake)
            continue
        effect, why = _effect(before[name], after[name], new_cluster)
        edits = _edits(old, new, name)
        if running[name] != coming[name]:
            edits += (f"size: {_size_text(running[name])} -> {_size_text(coming[name])}",)
        if why:
            ends = f"{why}, which ends {_size_text(running[name])}" if running[name][1] else why
            yield Change("pool", name, effect, (*edits, ends), at_stake)
        elif edits:
            yield Change("pool", name, effect, edits)


def _effect(
    before: ReplacementTriggers, after: ReplacementTriggers, new_cluster: bool
) -> tuple[Planned, str]:
    if new_cluster:
        return "replaced", "it goes with the cluster"
    if causes := _unequal(before.fixed, after.fixed):
        return "replaced", f"the change of {listed(causes)} needs a new pool"
    if causes := _unequal(before.rolling, after.rolling):
        return "rolled", f"the change of {listed(causes)} needs new nodes"
    return "in place", ""


def _edits(old: Deployable, new: Deployable, pool: str) -> tuple[str, ...]:
    if pool == SYSTEM_POOL:
        return ()
    return differences(_by_name(old, "pools")[pool], _by_name(new, "pools")[pool], but={"nodes"})


def _sizes(blueprint: Deployable) -> dict[str, tuple[int, int]]:
    """For each declared pool, the least and the most nodes that it has."""
    sizes: dict[str, tuple[int, int]] = {}
    for pool in blueprint.resolve().pools or ():
        least, most = sizes.get(pool.declared, (0, 0))
        if not (blueprint.paused and pool.accelerator):
            least, most = least + pool.nodes, most + pool.most_nodes
        sizes[pool.declared] = least, most
    return sizes


def _size_text(size: tuple[int, int]) -> str:
    least, most = size
    return counted(most, "node") if least == most else f"{least} to {counted(most, 'node')}"


def _by_name(blueprint: "Blueprint | Deployable", field: str) -> dict[str, Any]:
    entries = getattr(blueprint, field, ())
    if entries is None:
        entries = (placed.job for placed in blueprint.resolve().jobs)
    return {entry.name: entry for entry in entries}


def _named(subject: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Change]:
    for name in {**old, **new}:
        lost = (_SCRATCH_NOTE,) if _loses_scratch(old.get(name), new.get(name)) else ()
        if name not in old:
            yield Change(subject, name, "added")
        elif name not in new:
            yield Change(subject, name, "removed", lost)
        elif edits := differences(old[name], new[name]):
            yield Change(subject, name, "changed", edits + lost)


def _loses_scratch(old: object, new: object) -> bool:
    if not isinstance(old, FsxScratch):
        return False
    return not isinstance(new, FsxScratch) or new.size_gib < old.size_gib

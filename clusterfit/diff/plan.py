"""What deploying one blueprint over another would do.

The declarations say what was edited. The two syntheses say what that does.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from blueprints.common.queues import Queue
from blueprints.kubernetes import KubernetesBlueprint
from blueprints.resolved.node_group import SYSTEM_POOL, Size
from blueprints.validation.faults import counted, listed
from clusterfit.diff.changes import Change
from clusterfit.diff.fields import differences
from clusterfit.diff.losses import clusters_lost, losses
from clusterfit.diff.nodes import addresses_by_pool, node_effect
from clusterfit.diff.resource_types import resource_type
from clusterfit.diff.terraform import Plan
from clusterfit.sources.stacks import Stack
from clusterfit.synth.synthesis import terraform_of
from generators.terraform.backends import backend, state_location

_NAMED_LISTS = {
    "partitions": "partition",
    "queues": "queue",
    "volumes": "volume",
    "repositories": "repository",
    "charts": "chart",
    "instance_types": "instance type",
    "jobs": "job",
}
_NO_NODES = Size(0, 0)


def planned(old: Stack, new: Stack, engine: str = "cdktf") -> list[Change]:
    if not isinstance(new.blueprint, KubernetesBlueprint):
        settings = _settings(old, new)
        site = [Change("site", new.cluster.name, "changed", settings)] if settings else []
        return [*site, *_lists(old, new)]
    if old.blueprint == new.blueprint and not (old.extend or new.extend):
        return []
    return planned_from(old, new, Plan(terraform_of(old, engine), terraform_of(new, engine)))


def planned_from(old: Stack, new: Stack, plan: Plan) -> list[Change]:
    pools, lost = addresses_by_pool(plan), clusters_lost(plan)
    told = {*lost, *(address for addresses in pools.values() for address in addresses)}
    changes = [
        *_cluster(old, new, plan, lost),
        *_pools(old, new, plan, pools, new_cluster=bool(lost)),
        *_lists(old, new),
        *losses(plan, told),
    ]
    if old.extend or new.extend:
        changes += _extended(plan, changes)
    return _merged(changes)


def _settings(old: Stack, new: Stack) -> tuple[str, ...]:
    return differences(old.declared(), new.declared(), but={"pools", *_NAMED_LISTS})


def _cluster(old: Stack, new: Stack, plan: Plan, lost: list[str]) -> Iterator[Change]:
    before, after = old.declared(), new.declared()
    assert isinstance(before, KubernetesBlueprint)
    assert isinstance(after, KubernetesBlueprint)
    harms = []
    for address in lost:
        causes = listed(plan.step(address).causes or ["name or cloud"])
        harms.append(f"the change of {causes} needs a new cluster")
        harms.append(f"{address}: {resource_type(address).loss}")
    if lost and before.deletion_protection:
        harms.append("deletion_protection makes the cloud refuse this, part of the way through")
    if not lost:
        harms += _version_refusals(
            *(getattr(b, "kubernetes_version", None) for b in (before, after))
        )
    if before.scheduler != after.scheduler:
        harms.append("the other scheduler knows none of the jobs that run or wait")
    # The two files may be copies of one stack's, under other names.
    here, there = (state_location(backend(each, new.name)) for each in (before, after))
    if here != there:
        harms.append(
            f"the state does not move by itself from {here} to {there}: migrate it, or Terraform "
            "starts from nothing"
        )
    if details := (*_settings(old, new), *harms):
        yield Change("cluster", after.name, "replaced" if lost else "changed", details, bool(harms))


def _version_refusals(old: str | None, new: str | None) -> Iterator[str]:
    if not (old and new):
        return
    before, after = (int(version.split(".")[1]) for version in (old, new))
    if after < before:
        yield f"the cloud refuses to take a cluster back from {old}"
    elif after > before + 1:
        yield f"the cloud refuses to skip a minor version: deploy 1.{before + 1} first"


def _pools(
    old: Stack, new: Stack, plan: Plan, addresses: Mapping[str, list[str]], new_cluster: bool
) -> Iterator[Change]:
    running, coming = _sizes(old), _sizes(new)
    for name in {**running, **coming}:
        if name not in running:
            yield Change("pool", name, "added", (_size_text(coming[name]),))
            continue
        # Launchers and Ray heads run on the system pool, and their jobs end with them.
        users = running.keys() - {SYSTEM_POOL} if name == SYSTEM_POOL else [name]
        at_stake = any(running[each].most for each in users)
        size = _size_text(running[name])
        if name not in coming:
            yield Change("pool", name, "removed", (size, *addresses[name]), at_stake)
            continue
        edits = _pool_edits(old, new, name, running[name], coming[name])
        effect, causes, refusals = node_effect(plan, addresses[name], running[name].most > 0)
        if new_cluster:
            effect, why, refusals = "replaced", "it goes with the cluster", ()
        elif causes:
            needed = "a new pool" if effect == "replaced" else "new nodes"
            why = f"the change of {listed(causes)} needs {needed}"
        else:
            evictions = _evictions(old, new, name) if at_stake else ()
            if edits:
                yield Change("pool", name, effect, edits + evictions, harmful=bool(evictions))
            continue
        why += f", which ends {size}" if running[name].most else ""
        yield Change("pool", name, effect, (*edits, why, *refusals), at_stake or bool(refusals))


def _evictions(old: Stack, new: Stack, name: str) -> tuple[str, ...]:
    before, after = (
        {
            taint
            for pool in each.cluster.pools or ()
            if pool.declared == name
            for taint in pool.taints
        }
        for each in (old, new)
    )
    added = (taint for taint in sorted(after - before) if taint.effect == "NoExecute")
    return tuple(f"the NoExecute taint {taint.key} evicts its running jobs" for taint in added)


def _pool_edits(old: Stack, new: Stack, name: str, running: Size, coming: Size) -> tuple[str, ...]:
    edits: list[str] = []
    if name != SYSTEM_POOL:
        before, after = (_by_name(each, "pools")[name] for each in (old, new))
        edits += differences(before, after, but={"nodes"})
    if running != coming:
        edits.append(f"size: {_size_text(running)} -> {_size_text(coming)}")
    if coming.most < running.most:
        edits.append("let the jobs on the nodes that go finish first")
    return tuple(edits)


def _sizes(stack: Stack) -> dict[str, Size]:
    sizes: dict[str, Size] = {}
    for group in stack.cluster.pools or ():
        least, most = sizes.get(group.declared, _NO_NODES)
        sizes[group.declared] = Size(least + group.size.least, most + group.size.most)
    return sizes


def _size_text(size: Size) -> str:
    least, most = size
    return counted(most, "node") if least == most else f"{least} to {counted(most, 'node')}"


def _by_name(stack: Stack, field: str) -> dict[str, Any]:
    entries = getattr(stack.declared(), field, ())
    if entries is None:
        entries = (placed.job for placed in stack.cluster.jobs)
    return {entry.name: entry for entry in entries}


def _lists(old: Stack, new: Stack) -> Iterator[Change]:
    for field, subject in _NAMED_LISTS.items():
        # Which of the standard examples fit is no edit, and nothing is deployed for them.
        if all(getattr(each.blueprint, field, ()) is None for each in (old, new)):
            continue
        before, after = _by_name(old, field), _by_name(new, field)
        for name in {**before, **after}:
            if name not in before:
                yield Change(subject, name, "added")
            elif name not in after:
                yield Change(subject, name, "removed")
            elif edits := differences(before[name], after[name]):
                harms = tuple(_lost_grants(before[name], after[name])) if subject == "queue" else ()
                yield Change(subject, name, "changed", edits + harms, harmful=bool(harms))


def _lost_grants(old: Queue, new: Queue) -> Iterator[str]:
    for had in old.buckets:
        if not any(
            has.name == had.name
            and had.prefix.startswith(has.prefix)
            and (had.read_only or not has.read_only)
            for has in new.buckets
        ):
            yield f"its running jobs lose rights to the bucket {had.name}"
    for policy in sorted({*old.iam_policies} - {*new.iam_policies}):
        yield f"its running jobs lose {policy}"


def _extended(plan: Plan, changes: list[Change]) -> Iterator[Change]:
    """Where no field was edited, whatever changes comes from `extend`."""
    if any(
        change.subject == "cluster" or change.subject in _NAMED_LISTS.values() for change in changes
    ):
        return
    for address in plan.resources():
        action, causes = plan.step(address)
        if action == "create":
            yield Change("resource", address, "added")
        elif action == "update":
            yield Change("resource", address, "in place", (f"changes {listed(causes)}",))


def _merged(changes: Iterable[Change]) -> list[Change]:
    """One entry for a queue that leaves both the blueprint and the cluster."""
    merged: dict[object, Change] = {}
    for change in changes:
        first = merged.setdefault(change[:3], change)
        details = tuple(dict.fromkeys((*first.details, *change.details)))
        merged[change[:3]] = first._replace(
            details=details, harmful=first.harmful or change.harmful
        )
    return list(merged.values())

"""Whatever leaves the Terraform or a Helm release, and what is lost with it."""

import math
from collections.abc import Collection, Iterator

from blueprints.catalog.add_ons import OPERATORS, SCHEDULERS
from blueprints.validation.faults import listed
from clusterfit.diff.changes import Change, Planned
from clusterfit.diff.releases import is_kept, objects_of
from clusterfit.diff.resource_types import (
    CLUSTERS,
    UNKNOWN_LOSS,
    object_kind,
    resource_type,
    type_name,
)
from clusterfit.diff.terraform import Body, Plan

# They hold nothing, and a stack drops those that jobs need only with the last pool that they serve.
_HARMLESS_ADD_ONS = (
    "neuron",
    "nvidia",
    "efa",
    "autoscaler",
    "cloudwatch",
    "eks-node-monitoring-agent",
)
_STOPS = "the stack no longer runs it: jobs of its kinds may stop, or be deleted"


def losses(plan: Plan, told: Collection[str]) -> Iterator[Change]:
    """`told` are the addresses that are reported as a pool or as the cluster."""
    changes: list[Change] = []
    for address in plan.resources():
        if address in plan.old and address not in told:
            changes += _resource(plan, address)
            if type_name(address) == "helm_release":
                changes += _objects(plan, address)
    yield from (change for change in changes if change.subject)
    for effect in ("removed", "replaced"):
        if names := [each.name for each in changes if not each.subject and each.effect == effect]:
            yield Change("supporting parts", "", effect, tuple(names))


def _resource(plan: Plan, address: str) -> Iterator[Change]:
    """One that only supports others has no subject."""
    step, body = plan.step(address), plan.old[address]
    if step.action == "keep":
        return
    noun, name, loss = _described(address, body)
    if step.action == "update":
        field = resource_type(address).retention
        if field and (plan.new[address].get(field) or math.inf) < (body.get(field) or math.inf):
            detail = f"a lower {field} deletes what is older"
            yield Change(noun or "resource", name, "changed", (address, detail), harmful=True)
        return
    if step.action == "forget" or _outlives_the_stack(address, body, step.action):
        stays = "it leaves the stack, and stays in the cloud"
        yield Change(noun or "resource", name, "removed", (address, stays))
        return
    effect: Planned = "removed" if step.action == "delete" else "replaced"
    if effect == "replaced" and type_name(address) == "terraform_data" and noun != "repository":
        return
    if noun is None:
        yield Change("", address, effect)
        return
    details = [address]
    if step.causes:
        certainty = "may need" if noun == "resource" else "needs"
        details.append(f"the change of {listed(step.causes)} {certainty} a new one")
    yield Change(noun, name, effect, (*details, *filter(None, [loss])), harmful=bool(loss))


def _outlives_the_stack(address: str, body: Body, action: str) -> bool:
    if _is_repository_step(address, body):
        # Terraform runs a step's last command only while the configuration still holds it.
        return action == "delete" or body["input"]["KEEP"] != "false"
    return body.get("skip_destroy") is True or body.get("deletion_policy") == "ABANDON"


def _is_repository_step(address: str, body: Body) -> bool:
    """On EKS a command makes each declared repository, and deletes it unless it is kept."""
    given = body.get("input")
    return type_name(address) == "terraform_data" and isinstance(given, dict) and "KEEP" in given


def _described(address: str, body: Body) -> tuple[str | None, str, str | None]:
    """What it is, its name, and what is lost with it."""
    type_ = resource_type(address)
    name = body.get(type_.name_attribute)
    if not isinstance(name, str) or "${" in name:
        name = address.rpartition(".")[2].split("_", 1)[-1]
    if declared := address.partition(".")[2].partition("_repository_")[2]:
        name = declared
    if _is_repository_step(address, body):
        return "repository", name, resource_type("aws_ecr_repository").loss
    if type_name(address) == "helm_release" and objects_of(body) is not None:
        return None, name, None
    if "_chart-" in address:
        return type_.noun, name, type_.loss
    if type_name(address) in ("helm_release", "terraform_data"):
        if name in OPERATORS:
            return "operator", name, _STOPS
        if name in SCHEDULERS:
            return "scheduler", name, _STOPS
    if name in _HARMLESS_ADD_ONS and type_.noun in ("chart", "add-on"):
        return "add-on", name, None
    if type_name(address) == "terraform_data" and _acts_on_destroy(body):
        return "step", name, "it runs a command as it is destroyed"
    return type_.noun, name, type_.loss


def _acts_on_destroy(body: Body) -> bool:
    steps = (step for each in body.get("provisioner", ()) for step in each.values())
    return any(step.get("when") == "destroy" for step in steps)


def _objects(plan: Plan, address: str) -> Iterator[Change]:
    before = objects_of(plan.old[address]) or {}
    after = objects_of(plan.new.get(address, {})) or {}
    replaced = plan.step(address).action == "replace"
    for (kind, name), held in before.items():
        if (kind, name) in after and (is_kept(held) or not replaced):
            continue
        noun, loss = object_kind(kind)
        effect: Planned = "replaced" if (kind, name) in after else "removed"
        if is_kept(held):
            yield Change(noun or kind, name, effect, ("it leaves the stack, and stays",))
        elif noun is None:
            yield Change("", f"{kind} {name}", effect)
        else:
            yield Change(noun, name, effect, (loss or UNKNOWN_LOSS,), harmful=True)


def clusters_lost(plan: Plan) -> list[str]:
    addresses = (address for address in plan.old if type_name(address) in CLUSTERS)
    return [each for each in addresses if plan.step(each).action in ("delete", "replace")]

"""Whatever leaves the Terraform or a Helm release, and what is lost with it."""

from collections.abc import Collection, Iterator

from blueprints.catalog import ec2_add_ons
from blueprints.catalog.add_ons import OPERATORS, SCHEDULERS
from blueprints.validation.faults import listed
from clusterfit.diff.changes import Change, Planned
from clusterfit.diff.releases import is_kept, objects_of
from clusterfit.diff.resource_types import CLUSTERS, object_kind, resource_type, type_name
from clusterfit.diff.terraform import Body, Plan

# A stack drops these only with the last pool that they serve, and they hold nothing.
_SERVE_POOLS = {
    add_on.name
    for add_on in (ec2_add_ons.NEURON, ec2_add_ons.NVIDIA, ec2_add_ons.EFA, ec2_add_ons.AUTOSCALER)
}
_ONLY_WATCH = ("amazon-cloudwatch-observability", "eks-node-monitoring-agent", "metrics-server")
_STOPS = "it is uninstalled: jobs of its kinds stop being run, and may be deleted"


def losses(plan: Plan, told: Collection[str]) -> Iterator[Change]:
    """`told` are the addresses that are reported as a pool or as the cluster."""
    changes = []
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
    if step.action not in ("delete", "replace", "forget"):
        return
    noun, name, loss = _described(address, body)
    if step.action == "forget" or _outlives_the_stack(body):
        stays = "it leaves the stack, and stays in the cloud"
        yield Change(noun or "resource", name, "removed", (address, stays))
        return
    effect: Planned = "removed" if step.action == "delete" else "replaced"
    if effect == "replaced" and type_name(address) == "terraform_data":
        return
    if noun is None:
        yield Change("", address, effect)
        return
    details = [address]
    if step.causes:
        certainty = "may need" if noun == "resource" else "needs"
        details.append(f"the change of {listed(step.causes)} {certainty} a new one")
    yield Change(noun, name, effect, (*details, *filter(None, [loss])), harmful=bool(loss))


def _outlives_the_stack(body: Body) -> bool:
    return body.get("skip_destroy") is True or body.get("deletion_policy") == "ABANDON"


def _described(address: str, body: Body) -> tuple[str | None, str, str | None]:
    """What it is, its name, and what is lost with it."""
    type_ = resource_type(address)
    name = body.get(type_.name_attribute)
    if not isinstance(name, str) or "${" in name:
        name = address.rpartition(".")[2].split("_", 1)[-1]
    if type_name(address) == "helm_release" and objects_of(body) is not None:
        return None, name, None
    if type_name(address) in ("helm_release", "terraform_data"):
        if name in OPERATORS:
            return "operator", name, _STOPS
        if name in SCHEDULERS:
            return "scheduler", name, _STOPS
    if name in (*_SERVE_POOLS, *_ONLY_WATCH) and type_.noun in ("chart", "add-on"):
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
            yield Change(noun, name, effect, (loss or "its data stays",), harmful=bool(loss))


def clusters_lost(plan: Plan) -> list[str]:
    addresses = (address for address in plan.old if type_name(address) in CLUSTERS)
    return [each for each in addresses if plan.step(each).action in ("delete", "replace")]

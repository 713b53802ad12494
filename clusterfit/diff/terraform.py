"""What Terraform would do to each resource, worked out from two syntheses and no state.

The providers' schemas do not say which attributes force a new resource, so `resource_types` does.
The tests hold the result against real `terraform plan`.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from clusterfit.diff.resource_types import resource_type

Body = Mapping[str, Any]

_META = ("//", "depends_on", "lifecycle", "provider", "provisioner", "timeouts")
_REFERENCE = re.compile(
    r"(?<![\w.-])((?:data\.)?[a-z]\w*\.[\w-]+)(?:\[[^\]]*\])?\.(\w+(?:\[0\]\.\w+)?)"
)
_PLACE_SETTINGS = ("region", "project")


class Step(NamedTuple):
    """`causes` are the attributes that call for the action."""

    action: Literal["keep", "create", "update", "replace", "delete", "forget"]
    causes: tuple[str, ...] = ()


class Plan:
    def __init__(self, old: Body, new: Body) -> None:
        self.old, self.new = dict(_blocks(old)), dict(_blocks(new))
        for move in new.get("moved", ()):
            if move["from"] in self.old:
                self.old[move["to"]] = self.old.pop(move["from"])
        self._forgotten = {
            each["from"]
            for each in new.get("removed", ())
            if each.get("lifecycle", {}).get("destroy") is False
        }
        self._places = _places(old), _places(new)
        self._steps: dict[str, Step] = {}

    def resources(self) -> list[str]:
        """The addresses on either side, without data sources and locals."""
        addresses = {**self.old, **self.new}
        return [each for each in addresses if not each.startswith(("data.", "local."))]

    def step(self, address: str) -> Step:
        if address not in self._steps:
            # Text that only looks like a reference could lead back here.
            self._steps[address] = Step("keep")
            self._steps[address] = self._step(address)
        return self._steps[address]

    def _step(self, address: str) -> Step:
        if address not in self.old:
            return Step("create" if address in self.new else "keep")
        if address not in self.new:
            return Step("forget" if address in self._forgotten else "delete")
        old, new = self.old[address], self.new[address]
        type_ = resource_type(address)
        changed = self._changed(address)
        forcing = [name for name in changed if type_.forces_new(name, old.get(name), new.get(name))]
        forcing += self._moved(address)
        if forcing or (forcing := list(self._triggers(new))):
            return Step("replace", tuple(dict.fromkeys(forcing)))
        return Step("update", tuple(changed)) if changed else Step("keep")

    def _changed(self, address: str) -> list[str]:
        """The attributes, and those inside blocks that the table takes apart, that get a value."""
        old, new = self.old[address], self.new[address]
        ignored = new.get("lifecycle", {}).get("ignore_changes", ())
        if ignored == "all":
            return []
        kept = resource_type(address).kept_when_unset
        changed = []
        for name in {**old, **new}:
            outer = name.partition(".")[0]
            if outer in (*_META, *ignored) or (name in kept and name not in new):
                continue
            if old.get(name) != new.get(name) or self._follows_a_change(new.get(name)):
                changed.append(name)
        return changed

    def _follows_a_change(self, value: object) -> bool:
        text = json.dumps(value)
        if "${" not in text:
            return False
        references = _REFERENCE.findall(text)
        references += [(local, "value") for local in re.findall(r"\blocal\.[\w-]+", text)]
        return any(self._changes(address, name) for address, name in references)

    def _changes(self, address: str, attribute: str | None) -> bool:
        """Whether an attribute of a block gets another value. None stands for any attribute."""
        step = self.step(address)
        if step.action != "update":
            return step.action in ("create", "replace")
        if attribute is None or attribute in ("latest_version", "output"):
            return True
        path = attribute.replace("[0]", "")
        return any(
            f"{path}.".startswith(f"{cause}.") or cause.startswith(f"{path}.")
            for cause in step.causes
        )

    def _moved(self, address: str) -> list[str]:
        """The provider's settings that put the resource somewhere else."""
        if resource_type(address).is_global:
            return []
        bodies = self.old[address], self.new[address]
        before, after = (
            places.get(body.get("provider") or address.removeprefix("data.").partition("_")[0], {})
            for places, body in zip(self._places, bodies, strict=True)
        )
        return [name for name in _PLACE_SETTINGS if before.get(name) != after.get(name)]

    def _triggers(self, body: Body) -> Iterator[str]:
        for trigger in body.get("lifecycle", {}).get("replace_triggered_by", ()):
            type_, name, *attributes = trigger.split(".")
            address, attribute = f"{type_}.{name}", next(iter(attributes), None)
            step = self.step(address)
            if step.action != "create" and self._changes(address, attribute):
                yield from step.causes if attribute else [name.rpartition("_")[2]]


def _blocks(terraform: Body) -> Iterator[tuple[str, Body]]:
    for section, prefix in (("resource", ""), ("data", "data.")):
        for type_, named in terraform.get(section, {}).items():
            for name, body in named.items():
                address = f"{prefix}{type_}.{name}"
                if body.get("count") != 0:
                    yield address, _taken_apart(body, resource_type(address).blocks)
    for name, body in terraform.get("module", {}).items():
        yield f"module.{name}", body
    for name, value in terraform.get("locals", {}).items():
        yield f"local.{name}", {"value": value}


def _taken_apart(body: Body, blocks: tuple[str, ...]) -> Body:
    """With each attribute inside these blocks under a name like `node_config.labels`."""
    flat = dict(body)
    for block in blocks:
        if isinstance(flat.get(block), dict):
            flat |= {f"{block}.{name}": value for name, value in flat.pop(block).items()}
    return flat


def _places(terraform: Body) -> dict[str, Body]:
    """Each provider's settings, by the name that a resource gives it."""
    return {
        f"{type_}.{settings['alias']}" if "alias" in settings else type_: settings
        for type_, configured in terraform.get("provider", {}).items()
        for settings in configured
    }

"""The objects that decide whether a job is admitted, cut down to what decides it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

_WITH_SPEC = ("ResourceQuota", "LimitRange", "ClusterTrainingRuntime", "TrainingRuntime")
_NAMED = ("ServiceAccount", "PersistentVolumeClaim", "PriorityClass", "WorkloadPriorityClass")
_KEPT_LABELS = ("pod-security.kubernetes.io/", "trainer.kubeflow.org/")


def admission_objects(
    objects: Iterable[Mapping[str, Any]], *, names_too: bool = False
) -> Iterator[dict[str, Any]]:
    """`names_too` adds the objects that a job only has to find."""
    for each in objects:
        kind, metadata, spec = each["kind"], each["metadata"], each.get("spec")
        if kind not in ("Namespace", *_WITH_SPEC) and not (names_too and kind in _NAMED):
            continue
        kept = {key: metadata[key] for key in ("name", "namespace") if key in metadata}
        if isinstance(labels := metadata.get("labels"), dict):
            kept["labels"] = {k: v for k, v in labels.items() if k.startswith(_KEPT_LABELS)}
        trimmed = {"apiVersion": each.get("apiVersion"), "kind": kind, "metadata": kept}
        if kind in (*_WITH_SPEC, "PersistentVolumeClaim"):
            trimmed["spec"] = _without_values(spec)
        yield trimmed


def _without_values(value: Any, key: str = "") -> Any:
    """A runtime's environment may hold a token. Each value becomes one that is not known."""
    if isinstance(value, list):
        return [_without_values(each, key) for each in value]
    if not isinstance(value, dict):
        return value
    if key == "env" and "value" in value:
        return {"name": value.get("name"), "value": f"<{value.get('name')}>"}
    return {
        name: _without_values(each, name) for name, each in value.items() if name != "annotations"
    }

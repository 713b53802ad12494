"""The objects of the input by file and by namespace, so that each fix need not search them."""

from collections import defaultdict
from collections.abc import Iterable

from clusterfit.kubernetes.readers.objects import Manifest

_SUPPORT_KINDS = ("ConfigMap", "Secret", "Service")


class Neighbours:
    def __init__(self, manifests: Iterable[Manifest]) -> None:
        self._by_place: dict[tuple[str, str], list[Manifest]] = defaultdict(list)
        self._support: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for manifest in manifests:
            self._by_place[manifest.file, manifest.namespace.value].append(manifest)
            if manifest.kind in _SUPPORT_KINDS:
                self._support[manifest.namespace.value].add((manifest.kind, manifest.name.value))

    def in_file(self, manifest: Manifest) -> list[Manifest]:
        """The objects in the same file and namespace, itself included."""
        return self._by_place[manifest.file, manifest.namespace.value]

    def support(self, namespace: str) -> set[tuple[str, str]]:
        """The kind and name of each ConfigMap, Secret and Service that the input has there."""
        return self._support[namespace]

"""Every kind of blueprint, without importing the platforms that are not in use."""

from typing import TYPE_CHECKING, TypeAlias, TypeGuard

import blueprints
from blueprints.validation.model import ByKind

if TYPE_CHECKING:
    from blueprints import (
        EksBlueprint,
        GkeBlueprint,
        P5Blueprint,
        SlurmBlueprint,
        TpuBlueprint,
        TrainiumBlueprint,
    )

Blueprint: TypeAlias = (
    "EksBlueprint | TrainiumBlueprint | P5Blueprint | GkeBlueprint | TpuBlueprint | SlurmBlueprint"
)

_CLASSES = {
    "eks": "EksBlueprint",
    "trainium": "TrainiumBlueprint",
    "p5": "P5Blueprint",
    "gke": "GkeBlueprint",
    "tpu": "TpuBlueprint",
    "slurm": "SlurmBlueprint",
}
KINDS = tuple(_CLASSES)


def by_kind(kind: object = None) -> ByKind:
    """What reads a blueprint of this kind. Given no known kind, it reads any."""
    kinds = [each for each in KINDS if each == kind] or KINDS
    return ByKind(*(getattr(blueprints, _CLASSES[each]) for each in kinds))


def is_blueprint(value: object) -> TypeGuard[Blueprint]:
    return isinstance(value, tuple(by_kind(getattr(value, "kind", None)).models.values()))

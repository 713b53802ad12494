"""CDKTF constructs for your own stacks. Using either name starts Node."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from generators.terraform.eks import EksCluster
    from generators.terraform.gke import GkeCluster

__all__ = ["EksCluster", "GkeCluster"]

_MODULES = {"EksCluster": "eks", "GkeCluster": "gke"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

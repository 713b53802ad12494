"""Rules come one after another with the same workload, so what they derive from it is kept."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from clusterfit.kubernetes.workload import Workload

T = TypeVar("T")


def for_latest_workload(derive: Callable[[Workload], T]) -> Callable[[Workload], T]:
    """A cache of one entry, by identity: workloads hold dictionaries and cannot be hashed."""
    latest: tuple[Workload, T] | None = None

    @wraps(derive)
    def kept(workload: Workload) -> T:
        nonlocal latest
        entry = latest
        if entry is None or entry[0] is not workload:
            entry = latest = workload, derive(workload)
        return entry[1]

    return kept

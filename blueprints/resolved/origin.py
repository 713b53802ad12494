"""Where a cluster's facts came from, which decides how far they go and how a repair is worded."""

from typing import NamedTuple


class Origin(NamedTuple):
    kind: str
    size_field: str | None = None
    """What the source calls a fixed pool's size. None where there is no file to edit."""
    max_size_field: str | None = None
    all_objects: bool = True
    """Whether `Cluster.objects` holds all that the cluster has, and not only some."""
    growth_known: bool = True
    """Whether an autoscaler is known to take a pool from `nodes` up to `max_nodes`."""
    namespace: str | None = None
    """The one namespace that was looked at. None is all of them."""


BLUEPRINT = Origin("blueprint", "nodes", "max_nodes")
SNAPSHOT = Origin("snapshot")

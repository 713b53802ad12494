"""Where a cluster's facts came from, which decides how a repair is worded."""

from typing import NamedTuple


class Origin(NamedTuple):
    kind: str
    size_field: str | None = None
    """What the source calls a fixed pool's size. None where there is no file to edit."""
    max_size_field: str | None = None


BLUEPRINT = Origin("blueprint", "nodes", "max_nodes")
SNAPSHOT = Origin("snapshot")

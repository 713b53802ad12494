"""One difference, in the user's terms."""

from typing import Literal, NamedTuple

Planned = Literal["added", "removed", "changed", "in place", "rolled", "replaced"]
Drifted = Literal["missing", "differs", "extra", "unknown"]


class Change(NamedTuple):
    """`subject` and `name` say what differs, such as the pool trn1.

    It is `harmful` when it deletes data, ends jobs or will be refused, or leaves a cluster short
    of what was expected of it.
    """

    subject: str
    name: str
    effect: Planned | Drifted
    details: tuple[str, ...] = ()
    harmful: bool = False

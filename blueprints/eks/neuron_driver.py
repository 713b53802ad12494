"""Which images start on a pool's Neuron driver. The driver is the node's, the runtime the image's.

Source: the known issues in aws-neuron/aws-neuron-sdk, release-notes/components/runtime.rst.
"""

import re
from typing import Literal, NamedTuple

from blueprints.catalog.neuron import FIRST_AMI, NEWEST
from blueprints.catalog.quantities import NEURON
from blueprints.resolved.node_group import NodeGroup

# Neuron 2.32 came out on this day. Its notes neither repeat nor lift the two known issues.
_KNOWN_UNTIL = "20260817"


class Mismatch(NamedTuple):
    fails: Literal["surely", "likely", "perhaps"]
    cause: str
    fix: str


def neuron_sdk(image: str) -> tuple[int, int] | None:
    """The release that an image's tag shows."""
    found = re.search(r"sdk-?2\.([0-9]{1,3})", image)
    return (2, int(found[1])) if found else None


def mismatch(image: str, pool: NodeGroup) -> Mismatch | None:
    """None also where the tag shows no release, or the pool's AMI is not known."""
    shown = neuron_sdk(image)
    if pool.accelerator != NEURON or pool.node_image is None or shown is None:
        return None
    runtime, date = shown[1], pool.node_image.rpartition("-")[2]
    known = pool.node_image != NEWEST and date < _KNOWN_UNTIL
    drivers = (sdk for sdk, first in FIRST_AMI.items() if first <= date or not known)
    driver = max(drivers, default=min(FIRST_AMI))
    both = f"the image's tag shows Neuron 2.{runtime}, and the AMI of pool {pool.name} "
    both += f"({pool.node_image}) has the driver of Neuron 2.{driver}{'' if known else ' or later'}"
    if runtime < 31 <= driver:
        cause = f"{both}; that of 2.31 refuses every older runtime"
        older = f"give the pool an ami_release from before {FIRST_AMI[31]}"
        fix = f"use an image of Neuron 2.31 or later, or {older}"
        return Mismatch("surely" if known else "likely", cause, fix)
    if runtime <= driver or not known:
        return None
    fix = "set ami_release to a newer release, which replaces the nodes, or use an older image"
    if driver < 29 < runtime:
        cause = f"{both}; the runtime of 2.30 needs that of 2.29 or later"
        return Mismatch("surely" if runtime == 30 else "likely", cause, fix)
    if runtime >= 33:
        return Mismatch("likely", f"{both}; parts of 2.33's runtime need its own driver", fix)
    return Mismatch("perhaps", f"{both}, which may be too old for it", fix)

"""Which Neuron driver an EKS AMI holds, and which images start on it.

The driver is the node's and the runtime is the image's. Sources: awslabs/amazon-eks-ami
(CHANGELOG.md, to July 2026), and aws-neuron/aws-neuron-sdk (src/helperscripts/n2-manifest.json,
and the known issues in release-notes/components/runtime.rst, to Neuron 2.32).
"""

import re
from typing import Literal, NamedTuple

from blueprints.resolved.cluster import Pool

NEWEST = "newest"

# The last releases whose driver takes AWS's PyTorch training images, which end with Neuron 2.30.
# An entry never changes: that would replace the nodes of every cluster that relies on it.
DEFAULT_AMI_RELEASE = {
    "1.30": "1.30.14-20260625",
    "1.31": "1.31.14-20260625",
    "1.32": "1.32.13-20260625",
    "1.33": "1.33.13-20260625",
    "1.34": "1.34.9-20260625",
    "1.35": "1.35.6-20260625",
    "1.36": "1.36.2-20260625",
}
# For each Neuron 2.x, the date of the first AMI with its driver.
_FIRST_AMI = {
    20: "20240924",
    21: "20241225",
    22: "20250410",
    23: "20250620",
    24: "20250627",
    25: "20250807",
    26: "20250920",
    27: "20260107",
    28: "20260304",
    29: "20260409",
    30: "20260610",
    31: "20260714",
}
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


def mismatch(image: str, pool: Pool) -> Mismatch | None:
    """None also where the tag shows no release, or the pool's AMI is not known."""
    if pool.node_image is None or (shown := neuron_sdk(image)) is None:
        return None
    runtime, date = shown[1], pool.node_image.rpartition("-")[2]
    known = pool.node_image != NEWEST and date < _KNOWN_UNTIL
    drivers = (sdk for sdk, first in _FIRST_AMI.items() if first <= date or not known)
    driver = max(drivers, default=min(_FIRST_AMI))
    both = f"the image's tag shows Neuron 2.{runtime}, and the AMI of pool {pool.name} "
    both += f"({pool.node_image}) has the driver of Neuron 2.{driver}{'' if known else ' or later'}"
    if runtime < 31 <= driver:
        cause = f"{both}; that of 2.31 refuses every older runtime"
        older = f"give the nodes an ami_release from before {_FIRST_AMI[31]}"
        fix = f"use an image of Neuron 2.31 or later, or {older}"
        return Mismatch("surely" if known else "likely", cause, fix)
    if runtime <= driver or not known:
        return None
    fix = "set ami_release to a newer release, which replaces the nodes, or use an older image"
    if driver < 29 < runtime:
        cause = f"{both}; the runtime of 2.30 needs that of 2.29 or later"
        return Mismatch("surely" if runtime == 30 else "likely", cause, fix)
    return Mismatch("perhaps", f"{both}, which may be too old for it", fix)

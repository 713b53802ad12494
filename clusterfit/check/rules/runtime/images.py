"""Images whose tag shows software from before the chip that they are sent to."""

import re
from collections.abc import Iterator

from blueprints.quantities import GPU, TPU
from clusterfit.check.context import Context
from clusterfit.check.findings import Result, Rule
from clusterfit.check.pods import Container
from clusterfit.check.rules.runtime.hardware import pools_of
from clusterfit.check.rules.runtime.processes import processes
from clusterfit.check.workload import Workload

Release = tuple[int, int]

_SDK = re.compile(r"sdk-?(2)\.([0-9]{1,3})")
_CUDA = re.compile(r"(?:cuda[-:]?|[-+:_]cu)(1[0-9])\.?([0-9])(?![0-9])")
# The first release of the Neuron SDK or of CUDA for each family of instance types.
_FIRST_RELEASE = {
    "trn2": (2, 21),
    "trn2u": (2, 21),
    "p5": (11, 8),
    "p5e": (11, 8),
    "p5en": (11, 8),
    "p6-b200": (12, 8),
    "p6-b300": (12, 9),
}


def _release(pattern: re.Pattern[str], container: Container) -> Release | None:
    found = pattern.search(container.image.value) if container.image else None
    return (int(found[1]), int(found[2])) if found else None


def neuron_sdk(container: Container) -> Release | None:
    return _release(_SDK, container)


def _check(workload: Workload, context: Context) -> Iterator[Result]:
    for process in processes(workload):
        image = process.container.image
        if image is None or process.accelerator in (None, TPU):
            continue
        software, pattern = ("CUDA", _CUDA) if process.accelerator == GPU else ("Neuron", _SDK)
        release = _release(pattern, process.container)
        pools = pools_of(process, context) if release else []
        for machine in dict.fromkeys(pool.machine_type for pool in pools):
            first = _FIRST_RELEASE.get(machine.partition(".")[0])
            if release and first and release < first:
                needed = f"{software} {first[0]}.{first[1]} or later"
                yield IMAGE_TOO_OLD.warning(
                    image.line,
                    f"the image's tag shows {software} {release[0]}.{release[1]}, but {machine} "
                    f"needs {needed}",
                    f"use an image with {needed}",
                )


IMAGE_TOO_OLD = Rule(
    "image-too-old",
    "The image's tag shows a Neuron SDK or CUDA release from before the pool's chip. The node's "
    "driver comes with its AMI and is not compared.",
    "Use a newer image.",
    "https://github.com/aws-neuron/aws-neuron-sdk/issues/655",
    check=_check,
)

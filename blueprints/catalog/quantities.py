"""Kubernetes resource names, and their quantities as whole numbers.

CPU is counted in thousandths of a core and everything else in units (bytes, devices), rounded
up, which is how the scheduler counts.
"""

import re
from functools import lru_cache

CPU = "cpu"
MEMORY = "memory"
STORAGE = "ephemeral-storage"
HUGEPAGES = "hugepages-2Mi"
PODS = "pods"
GPU = "nvidia.com/gpu"
NEURON = "aws.amazon.com/neuron"
NEURON_CORE = "aws.amazon.com/neuroncore"
EFA = "vpc.amazonaws.com/efa"
TPU = "google.com/tpu"

MIB = 2**20
GIB = 2**30

_BINARY = {"Ei": 2**60, "Pi": 2**50, "Ti": 2**40, "Gi": GIB, "Mi": MIB, "Ki": 2**10}
_EXPONENTS = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_QUANTITY = r"\+?(\d{0,30})(?:\.(\d{0,30}))?(?:[eE]([-+]?\d{1,2})|([KMGTPE]i)|([numkMGTPE]?))"


@lru_cache(maxsize=1024)
def amount(resource: str, quantity: str) -> int | None:
    """The number that a quantity stands for, or None where Kubernetes would refuse it."""
    match = re.fullmatch(_QUANTITY, quantity.strip(), re.ASCII)
    if not match or not (match[1] or match[2]):
        return None
    whole, fraction, exponent, binary, decimal = match.groups("")
    digits = int(whole + fraction) * _BINARY.get(binary, 1)
    power = int(exponent or _EXPONENTS[decimal]) - len(fraction) + (3 if resource == CPU else 0)
    return int(digits * 10**power if power >= 0 else -(-digits // 10**-power))


def quantity(resource: str, number: int) -> str:
    """The shortest exact quantity for a number."""
    if resource == CPU:
        return f"{number}m" if number % 1000 else str(number // 1000)
    if number and (resource in (MEMORY, STORAGE) or resource.startswith("hugepages-")):
        for suffix, size in _BINARY.items():
            if number % size == 0:
                return f"{number // size}{suffix}"
    return str(number)

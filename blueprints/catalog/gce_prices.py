"""Google Cloud's on-demand list prices."""

from blueprints.catalog import gce
from blueprints.catalog.prices import Price
from blueprints.catalog.tpu import MACHINES

# skypilot-org/skypilot-catalog at 006059e0, catalogs/v8/gcp/vms.csv: for one chip, host included.
# The catalog carries no date, so this is when it was read.
_DATE = "2026-12-25"
_TPU = {
    "v5e": {
        1.2: ("us-central1", "us-east1", "us-east4", "us-east5", "us-west1", "us-west4"),
        1.416: ("us-south1",),
        1.56: ("asia-southeast1", "europe-west4"),
    },
    "v5p": {
        4.2: ("us-central1", "us-east1", "us-east5"),
        4.2525: ("europe-west4",),
        4.779: ("us-south1",),
    },
    "v6e": {
        2.7: ("us-central1", "us-east1", "us-east4", "us-east5", "us-south1", "us-west1"),
        2.97: ("asia-southeast1", "europe-west4"),
        3.24: ("asia-northeast1", "asia-south1"),
    },
}
# Google's price pages for us-central1, as several third parties quote them. A4 has no such price.
_REGION = "us-central1"
_MACHINES = {
    "a2-megagpu-16g": 55.7395,
    "a3-highgpu-8g": 88.49,
    "a3-megagpu-8g": 93.4007,
    "a3-ultragpu-8g": 84.8069,
}
# For each series: for one GPU, and for one vCPU with its memory.
_SERIES = {
    "a2-highgpu": (3.673385, 0),
    "a2-ultragpu": (5.068798, 0),
    "g2-standard": (0.56004, 0.036698),
    "e2-standard": (0, 0.033506),
    "n2-standard": (0, 0.048559),
    "n4-standard": (0, 0.04535),
}


def price(machine_type: str, region: str) -> Price | None:
    if machine := MACHINES.get(machine_type):
        for per_chip, regions in _TPU.get(machine.generation.name, {}).items():
            if region in regions:
                return Price(per_chip * machine.chips, region, _DATE)
    if machine_type in _MACHINES:
        return Price(_MACHINES[machine_type], _REGION, _DATE)
    host, rates = gce.MACHINES.get(machine_type), _SERIES.get(machine_type.rpartition("-")[0])
    if host and rates:
        return Price(rates[0] * host.gpus + rates[1] * host.vcpus, _REGION, _DATE)
    return None

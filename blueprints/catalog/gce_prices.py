"""Google Cloud's on-demand list prices."""

from blueprints.catalog.prices import Price
from blueprints.catalog.tpu import MACHINES

# skypilot-org/skypilot-catalog at 006059e0, catalogs/v8/gcp/vms.csv: for one chip, host included.
# The catalog carries no date, so this is when it was read.
_TPU_DATE = "2026-12-25"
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


def price(machine_type: str, region: str) -> Price | None:
    if machine := MACHINES.get(machine_type):
        for per_chip, regions in _TPU.get(machine.generation.name, {}).items():
            if region in regions:
                return Price(per_chip * machine.chips, region, _TPU_DATE)
    return None

"""On-demand list prices in US dollars, as a guide. `clusterfit preflight` asks AWS for today's."""

from typing import NamedTuple

from blueprints.resolved.cluster import Pool

# aws/karpenter-provider-aws, zz_generated.pricing_aws.go: Linux, for one instance.
_EC2_DATE = "2026-07-20"
_EC2_REGION = "us-east-1"
_EC2 = {
    "m6i.xlarge": 0.192,
    "p4d.24xlarge": 21.957642,
    "p4de.24xlarge": 27.44705,
    "p5.4xlarge": 6.88,
    "p5.48xlarge": 55.04,
    "p5en.48xlarge": 63.296,
    "p6-b200.48xlarge": 113.9328,
    "p6-b300.48xlarge": 142.416,
    "trn1.2xlarge": 1.34375,
    "trn1.32xlarge": 21.5,
    "trn1n.32xlarge": 24.78,
}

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


class Price(NamedTuple):
    """What one node costs for an hour, and where and when that was the list price."""

    dollars: float
    region: str
    date: str

    def for_nodes(self, nodes: int) -> str:
        total = f"${self.dollars * nodes:,.2f} an hour"
        return f"{total} (list price in {self.region}, {self.date})"


def hourly_price(pool: Pool, region: str) -> Price | None:
    """None where it is not known, and for spot and Capacity Blocks, which have no list price.

    EC2 prices are known for one region only: `Price.region` says which.
    """
    if pool.capacity not in ("on-demand", "reservation"):
        return None
    if pool.slice:
        for per_chip, regions in _TPU.get(pool.slice.generation, {}).items():
            if region in regions:
                return Price(per_chip * pool.chips, region, _TPU_DATE)
    elif pool.machine_type in _EC2:
        return Price(_EC2[pool.machine_type], _EC2_REGION, _EC2_DATE)
    return None

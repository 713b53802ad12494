"""EC2's on-demand list prices for Linux, in dollars an hour.

Source: aws/karpenter-provider-aws, zz_generated.pricing_aws.go.
"""

from blueprints.catalog.ec2 import CATALOG
from blueprints.catalog.prices import Price

_DATE = "2026-07-20"
_REGION = "us-east-1"
_PER_INSTANCE = {
    "g5.xlarge": 1.006, "g5.2xlarge": 1.212, "g5.4xlarge": 1.624, "g5.8xlarge": 2.448,
    "g5.12xlarge": 5.672, "g5.16xlarge": 4.096, "g5.24xlarge": 8.144, "g5.48xlarge": 16.288,
    "g6.xlarge": 0.8048, "g6.2xlarge": 0.9776, "g6.4xlarge": 1.3232, "g6.8xlarge": 2.0144,
    "g6.12xlarge": 4.6016, "g6.16xlarge": 3.3968, "g6.24xlarge": 6.6752, "g6.48xlarge": 13.3504,
    "g6e.xlarge": 1.861, "g6e.2xlarge": 2.24208, "g6e.4xlarge": 3.00424, "g6e.8xlarge": 4.52856,
    "g6e.12xlarge": 10.49264, "g6e.16xlarge": 7.57719, "g6e.24xlarge": 15.06559,
    "g6e.48xlarge": 30.13118,
    "p4d.24xlarge": 21.957642, "p4de.24xlarge": 27.44705,
    "p5.4xlarge": 6.88, "p5.48xlarge": 55.04, "p5en.48xlarge": 63.296,
    "p6-b200.48xlarge": 113.9328, "p6-b300.48xlarge": 142.416,
    "trn1.2xlarge": 1.34375, "trn1.32xlarge": 21.5, "trn1n.32xlarge": 24.78,
}  # fmt: skip
# In these families every size costs the same for each vCPU.
_PER_VCPU = {
    "c5": 0.0425, "c5a": 0.0385, "c5ad": 0.043, "c5d": 0.048, "c5n": 0.054,
    "c6a": 0.03825, "c6i": 0.0425, "c6id": 0.0504, "c6in": 0.0567,
    "c7a": 0.05132, "c7i": 0.044625, "c7i-flex": 0.042394,
    "c8a": 0.053885, "c8i": 0.046855, "c8i-flex": 0.04451, "c8ib": 0.06804, "c8id": 0.05544,
    "c8in": 0.06804, "c8ine": 0.08505,
    "m5": 0.048, "m5a": 0.043, "m5ad": 0.0515, "m5d": 0.0565, "m5dn": 0.068, "m5n": 0.0595,
    "m5zn": 0.082585,
    "m6a": 0.0432, "m6i": 0.048, "m6id": 0.059325, "m6idn": 0.07956, "m6in": 0.069615,
    "m7a": 0.05796, "m7i": 0.0504, "m7i-flex": 0.04788,
    "m8a": 0.06086, "m8azn": 0.10323, "m8i": 0.05292, "m8i-flex": 0.050275, "m8ib": 0.08354,
    "m8id": 0.06526, "m8idb": 0.09547, "m8idn": 0.09547, "m8in": 0.08354, "m8ine": 0.104425,
    "r5": 0.063, "r5a": 0.0565, "r5ad": 0.0655, "r5b": 0.0745, "r5d": 0.072, "r5dn": 0.0835,
    "r5n": 0.0745,
    "r6a": 0.0567, "r6i": 0.063, "r6id": 0.0756, "r6idn": 0.097695, "r6in": 0.087165,
    "r7a": 0.076075, "r7i": 0.06615, "r7iz": 0.093,
    "r8a": 0.07988, "r8i": 0.06946, "r8i-flex": 0.065985, "r8ib": 0.1046, "r8id": 0.08316,
    "r8idb": 0.117235, "r8idn": 0.117235, "r8in": 0.1046,
}  # fmt: skip


def price(instance_type: str) -> Price | None:
    """Prices are known for one region only: `Price.region` says which."""
    if instance_type in _PER_INSTANCE:
        return Price(_PER_INSTANCE[instance_type], _REGION, _DATE)
    family = instance_type.partition(".")[0]
    if family in _PER_VCPU and instance_type in CATALOG:
        return Price(_PER_VCPU[family] * int(CATALOG[instance_type]["vcpus"]), _REGION, _DATE)
    return None

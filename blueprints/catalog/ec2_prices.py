"""EC2's on-demand list prices."""

from blueprints.catalog.prices import Price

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


def price(instance_type: str) -> Price | None:
    """Prices are known for one region only: `Price.region` says which."""
    if instance_type not in _EC2:
        return None
    return Price(_EC2[instance_type], _EC2_REGION, _EC2_DATE)

import pytest

from blueprints import Ec2Pool, TpuBlueprint, TpuPool, TrainiumBlueprint
from blueprints.resolved.prices import hourly_price


def trainium(instance_type="trn1.32xlarge", **fields):
    pool = Ec2Pool(name="trn", instance_type=instance_type, zone="usw2-az4", nodes=2, **fields)
    blueprint = TrainiumBlueprint(
        name="lab", region="us-west-2", kubernetes_version="1.35", pools=[pool]
    )
    return blueprint.resolve().pools[0]


def tpu(accelerator):
    pools = [TpuPool(name="tpu", accelerator=accelerator)]
    return TpuBlueprint(name="lab", zone="us-east5-b", pools=pools).resolve().pools[0]


def test_a_price_from_another_region_says_so():
    price = hourly_price(trainium(), "us-west-2")
    assert price.for_nodes(2) == "$43.00 an hour (list price in us-east-1, 2026-07-20)"


@pytest.mark.parametrize(
    ("accelerator", "region", "catalog_price_of_slice"),
    [
        ("v6e-16", "us-east5", 43.2),
        ("v6e-256", "europe-west4", 760.32),
        ("v5p-128", "us-south1", 305.856),
        ("v5e-32", "us-west4", 38.4),
    ],
)
def test_the_nodes_of_a_slice_add_up_to_its_price(accelerator, region, catalog_price_of_slice):
    pool = tpu(accelerator)
    assert hourly_price(pool, region).dollars * pool.nodes == pytest.approx(catalog_price_of_slice)


def test_no_price_is_guessed():
    assert hourly_price(trainium(capacity="spot"), "us-east-1") is None
    assert hourly_price(trainium("trn2.48xlarge"), "us-east-1") is None
    assert hourly_price(tpu("v6e-16"), "me-west1") is None
    assert hourly_price(tpu("tpu7x-16"), "us-central1") is None

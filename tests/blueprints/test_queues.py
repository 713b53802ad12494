import pytest
from pydantic import ValidationError

from blueprints import Ec2Pool, P5Blueprint, Queue, TrainiumBlueprint
from blueprints.common.existing import Existing
from blueprints.resolved.queue_faults import queue_faults
from blueprints.resolved.queues import resolve_queues

PLACE = {"name": "lab", "region": "us-east-2", "kubernetes_version": "1.35", "jobs": []}


def group(kind, name, instance_type, **size):
    pool = Ec2Pool(name=name, instance_type=instance_type, zone="use2-az3", **size)
    return kind(**PLACE, pools=[pool]).resolve().pools[0]


GROUPS = [
    group(P5Blueprint, "burst", "p5.48xlarge", min_nodes=0, max_nodes=2),
    group(P5Blueprint, "h100", "p5.48xlarge", nodes=4),
    group(TrainiumBlueprint, "trn", "trn1.32xlarge", nodes=2),
]
GPUS = ["burst", "h100"]


def queue(name="a", **fields):
    return Queue(name=name, **fields)


def resolved(*queues):
    assert faults(*queues) == []
    return list(resolve_queues(queues, "kueue", GROUPS, Existing()))


def faults(*queues):
    return list(queue_faults(queues, "volcano", {each.declared: [each] for each in GROUPS}))


@pytest.mark.parametrize(
    ("queues", "place", "fix"),
    [
        ([queue(max_accelerators=8)], (0, "max_accelerators"), '{"gpu": 8, "neuron": 8}'),
        ([queue(min_accelerators=8)], (0, "min_accelerators"), '{"gpu": 8, "neuron": 8}'),
        ([queue(max_accelerators={"tpu": 8})], (0, "max_accelerators", "tpu"), "remove tpu"),
        (
            [queue(pools=["trn"], min_accelerators={"gpu": 8})],
            (0, "min_accelerators", "gpu"),
            "remove gpu",
        ),
        ([queue(pools=["h100", "brust"])], (0, "pools", 1), 'write "burst"'),
        (
            [queue(pools=GPUS, min_accelerators=16, max_accelerators=8)],
            (0, "min_accelerators"),
            "lower min_accelerators to 8",
        ),
        (
            [queue(pools=["h100"], min_accelerators=33)],
            (0, "min_accelerators"),
            "lower min_accelerators to 32",
        ),
        (
            [queue(min_accelerators={"gpu": 40}), queue("b", min_accelerators={"gpu": 9})],
            (1, "min_accelerators"),
            "lower min_accelerators to 8",
        ),
        ([queue(), queue("b", namespace="a", pools=GPUS)], (1, "pools"), "the same pools"),
        ([queue("default", min_accelerators={"gpu": 8})], (0, "name"), "another name"),
    ],
)
def test_a_contradiction_is_refused_with_its_place_and_repair(queues, place, fix):
    (fault,) = faults(*queues)
    assert fault.place == ("queues", *place)
    assert fix in fault.fix


def test_a_queue_needs_a_pool():
    with pytest.raises(ValidationError, match="pools"):
        queue(pools=[])


def test_a_cap_holds_only_for_its_kind_and_counts_neuron_cores_too():
    gpus, neuron = resolved(
        queue(max_accelerators={"gpu": 8}), queue("b", pools=["trn"], max_accelerators=4)
    )
    assert gpus.limits == {"nvidia.com/gpu": 8}
    assert neuron.limits == {"aws.amazon.com/neuron": 4, "aws.amazon.com/neuroncore": 8}


def test_a_guarantee_is_set_aside_in_fixed_pools_first():
    (found,) = resolved(queue(min_accelerators={"gpu": 40, "neuron": 16}))
    assert found.guarantees == {"h100": 32, "burst": 8, "trn": 16}


def test_a_guarantee_leaves_a_pool_to_the_queue_that_has_no_other():
    wide, narrow = resolved(
        queue(min_accelerators={"gpu": 24}), queue("b", pools=["h100"], min_accelerators=24)
    )
    assert (wide.guarantees, narrow.guarantees) == ({"h100": 8, "burst": 16}, {"h100": 24})

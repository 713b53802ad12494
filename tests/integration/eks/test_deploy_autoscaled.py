"""A live cluster with an autoscaled pool and a scratch file system, as its blueprint changes."""

import json

import pytest

from blueprints import FsxScratch, Reservation
from tests.rig.aws import project
from tests.rig.aws_stacks import cluster_of, pool

REGION = "us-east-2"
GROUP, AUTOSCALER = "aws_eks_node_group.lab_main", "helm_release.lab_autoscaler"
FIXED = pool("trn1.32xlarge", "fixed", zone="use2-az2", nodes=1)
TEMPLATE = "k8s.io/cluster-autoscaler/node-template"


def declare(it, least=0, most=8, before=(), after=(FIXED,), **fields):
    main = pool("trn1.32xlarge", zone="use2-az3", min_nodes=least, max_nodes=most)
    volumes = [FsxScratch(name="scratch", size_gib=1200)]
    blueprint = cluster_of(*before, main, *after, volumes=volumes, jobs=[], **fields)
    text = f"blueprint = TrainiumBlueprint.model_validate_json({blueprint.model_dump_json()!r})"
    return it.declare(f"from blueprints import TrainiumBlueprint\n{text}").terraform()


def apply(it, changes, **fields):
    terraform = declare(it, **fields)
    assert terraform.plan().changes == dict.fromkeys(changes, "update")
    terraform.apply("tfplan")
    return it.sizes("lab", REGION, "main")


@pytest.fixture(scope="module")
def it(tmp_path_factory):
    with project(tmp_path_factory.mktemp("lab"), "lab") as deployed:
        deployed.empty = deployed.aws.inventory(REGION)
        declare(deployed).init().apply()
        yield deployed


def test_the_autoscaler_finds_only_its_pool_and_knows_what_a_node_would_offer(it):
    values = json.loads(it.document["resource"]["helm_release"]["lab_autoscaler"]["values"][0])
    key, value = values["autoDiscovery"]["tags"][0].split("=")
    (group,) = it.aws.client("autoscaling", REGION).describe_auto_scaling_groups(
        Filters=[{"Name": f"tag:{key}", "Values": [value]}]
    )["AutoScalingGroups"]
    tags = {tag["Key"].removeprefix(f"{TEMPLATE}/"): tag["Value"] for tag in group["Tags"]}
    assert tags.items() >= {
        ("eks:nodegroup-name", "main"),
        ("label/clusterfit/pool", "main"),
        ("taint/aws.amazon.com/neuron", "true:NoSchedule"),
        ("resources/aws.amazon.com/neuron", "16"),
        ("resources/vpc.amazonaws.com/efa", "8"),
        ("resources/hugepages-2Mi", "5Gi"),
    }
    (identity,) = it.aws.eks.identities.values()
    assert identity["serviceAccount"] == values["rbac"]["serviceAccount"]["name"]


def test_the_live_size_is_kept_until_a_bound_or_a_pause_moves_it(it):
    assert it.sizes("lab", REGION, "main") == (0, 0, 8)
    it.aws.client("eks", REGION).update_nodegroup_config(
        clusterName="lab", nodegroupName="main", scalingConfig={"desiredSize": 3}
    )
    assert declare(it).plan().changes == {}
    assert apply(it, [GROUP], least=5) == (5, 5, 8)
    everything = [GROUP, AUTOSCALER, "aws_eks_node_group.lab_fixed"]
    assert apply(it, everything, least=2, paused=True) == (0, 0, 8)
    assert (
        json.loads(it.document["resource"]["helm_release"]["lab_autoscaler"]["values"][0])[
            "replicaCount"
        ]
        == 0
    )
    assert apply(it, everything, least=2) == (2, 2, 8)


def test_swapping_one_pool_for_another_touches_nothing_else(it):
    # The new pool comes first in the list and in the alphabet. The old one shared a zone with
    # the file system.
    new = pool("trn1.32xlarge", "added", zone="use2-az1")
    least = it.sizes("lab", REGION, "main")[0]
    changes = declare(it, least, before=[new], after=[]).plan().changes

    def own(name, zone):
        return [
            *(
                f"aws_{kind}.lab_{name}"
                for kind in ("eks_node_group", "launch_template", "placement_group")
            ),
            *(f"aws_{kind}.lab_{zone}" for kind in ("subnet", "route_table_association")),
        ]

    created, deleted = own("added", "use2-az1"), own("fixed", "use2-az2")
    assert changes == dict.fromkeys(created, "create") | dict.fromkeys(deleted, "delete")


def test_moving_into_a_reservation_replaces_the_group_and_drops_its_placement_group(it):
    reserved = FIXED.model_copy(update={"capacity": Reservation(id="cr-0123")})
    least = it.sizes("lab", REGION, "main")[0]
    assert declare(it, least, after=[reserved]).plan().changes == {
        "aws_eks_node_group.lab_fixed": "replace",
        "aws_launch_template.lab_fixed": "update",
        "aws_placement_group.lab_fixed": "delete",
    }


def test_a_pool_too_large_for_its_zones_subnet_gets_a_range_of_its_own(it):
    large = pool("trn1.32xlarge", "large", zone="use2-az2", nodes=1024)
    terraform = declare(it, it.sizes("lab", REGION, "main")[0], after=[FIXED, large])
    assert set(terraform.plan().changes.values()) == {"create"}
    terraform.apply("tfplan")
    ids = it.node_group("lab", REGION, "large")["subnets"]
    (subnet,) = it.aws.client("ec2", REGION).describe_subnets(SubnetIds=ids)["Subnets"]
    assert (subnet["CidrBlock"], subnet["AvailabilityZoneId"]) == ("100.66.0.0/16", "use2-az2")


def test_the_scratch_file_system_is_claimed_and_goes_with_the_stack(it):
    (file_system,) = it.aws.client("fsx", REGION).describe_file_systems()["FileSystems"]
    (volume,) = it.kube.list("v1", "PersistentVolume")
    assert volume["spec"]["csi"]["volumeAttributes"] == {
        "dnsname": file_system["DNSName"],
        "mountname": file_system["LustreConfiguration"]["MountName"],
    }
    declare(it).destroy()
    assert it.aws.inventory(REGION) == it.empty

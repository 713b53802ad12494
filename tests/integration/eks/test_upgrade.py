"""A cluster that release 0.1.0 deployed: the upgrade to today's code, then changes to its
blueprint. The tests run in order, on one deployment."""

import json
import shutil
from pathlib import Path

import pytest

from blueprints import Reservation
from clusterfit.sources.stacks import load_stack
from tests.rig.aws import project
from tests.rig.aws_stacks import pool
from tests.rig.upgrades import harm, restore

REGION = "us-east-2"
GROUP = "aws_eks_node_group.lab_main"
TEMPLATE = "k8s.io/cluster-autoscaler/node-template"
RELEASED = Path(__file__).with_name("released")
BLUEPRINT = load_stack(str(RELEASED / "lab.py")).blueprint
MAIN, FIXED, TRN2 = BLUEPRINT.pools


def declare(it, least=0, before=(), after=(FIXED,), paused=False):
    main = MAIN.model_copy(update={"min_nodes": least, "paused": paused})
    blueprint = BLUEPRINT.model_copy(update={"pools": [*before, main, *after, TRN2]})
    text = f"blueprint = TrainiumBlueprint.model_validate_json({blueprint.model_dump_json()!r})"
    return it.declare(f"from blueprints import TrainiumBlueprint\n{text}").terraform()


def apply(it, changes, **fields):
    terraform = declare(it, **fields)
    assert terraform.plan().changes == changes
    terraform.apply("tfplan")
    return it.sizes("lab", REGION, "main")


@pytest.fixture(scope="module")
def it(tmp_path_factory):
    with project(tmp_path_factory.mktemp("lab"), "lab") as deployed:
        deployed.empty = deployed.aws.inventory(REGION)
        place = {"LocationConstraint": REGION}
        deployed.aws.client("s3", REGION).create_bucket(
            Bucket="corpus", CreateBucketConfiguration=place
        )
        operators = "https://github.com/kubeflow/"
        local = {
            BLUEPRINT.chart_mirror: deployed.mirror.url,
            operators: deployed.local_source(operators),
        }
        deployed.mirror.stock(restore(RELEASED / "lab", deployed.output, local))
        deployed.terraform().init().apply("-parallelism=30")
        # The copy lacks the list by which `synth` knows its own files. The state is elsewhere.
        shutil.rmtree(deployed.folder / "cdktf.out")
        yield deployed


def release_of(it, name):
    return it.node_group("lab", REGION, name)["releaseVersion"]


def test_an_upgrade_replaces_rolls_and_destroys_nothing_and_adds_nothing_that_bills(it):
    terraform = it.declare((RELEASED / "lab.py").read_text()).terraform().init()
    plan = terraform.plan()
    # This only waits for the scheduler again, after a change of its settings.
    assert harm(plan).keys() <= {"terraform_data.lab_volcano_webhook"}
    created = [address for address, action in plan.changes.items() if action == "create"]
    assert {address.partition(".")[0] for address in created} <= {"terraform_data", "helm_release"}
    terraform.apply("tfplan")
    assert {release_of(it, name) for name in ("main", "fixed", "trn2")} == {"1.35.6-20260625"}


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
    accounts = {identity["serviceAccount"] for identity in it.aws.eks.identities.values()}
    assert values["rbac"]["serviceAccount"]["name"] in accounts


@pytest.mark.thorough
def test_the_live_size_is_kept_until_a_bound_or_a_pause_moves_it(it):
    assert it.sizes("lab", REGION, "main") == (0, 0, 8)
    it.aws.client("eks", REGION).update_nodegroup_config(
        clusterName="lab", nodegroupName="main", scalingConfig={"desiredSize": 3}
    )
    assert declare(it).plan().changes == {}
    assert apply(it, {GROUP: "update"}, least=5) == (5, 5, 8)
    # The autoscaler must lose sight of a paused pool, or a waiting job would wake it.
    tag = 'aws_autoscaling_group_tag.lab_main["clusterfit/autoscaled"]'
    assert apply(it, {GROUP: "update", tag: "delete"}, least=2, paused=True) == (0, 0, 8)
    assert apply(it, {GROUP: "update", tag: "create"}, least=2) == (2, 2, 8)


@pytest.mark.thorough
def test_swapping_one_pool_for_another_touches_nothing_else(it):
    # The new pool comes first in the list and in the alphabet. The old one shared a zone with
    # the file system.
    new = pool("trn1.32xlarge", "added", zone="use2-az1", nodes=1)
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


@pytest.mark.thorough
def test_moving_into_a_reservation_replaces_the_group_and_drops_its_placement_group(it):
    reserved = FIXED.model_copy(update={"capacity": Reservation(id="cr-0123")})
    least = it.sizes("lab", REGION, "main")[0]
    assert declare(it, least, after=[reserved]).plan().changes == {
        "aws_eks_node_group.lab_fixed": "replace",
        "aws_launch_template.lab_fixed": "update",
        "aws_placement_group.lab_fixed": "delete",
    }


def test_a_new_large_pool_gets_a_range_of_its_own_and_the_sound_ami(it):
    large = pool("trn1.32xlarge", "large", zone="use2-az2", nodes=1024)
    terraform = declare(it, it.sizes("lab", REGION, "main")[0], after=[FIXED, large])
    changes = terraform.plan().changes
    assert {action for address, action in changes.items() if "aws_" in address} == {"create"}
    terraform.apply("tfplan")
    assert release_of(it, "large") == "1.35.6-20260618"
    ids = it.node_group("lab", REGION, "large")["subnets"]
    (subnet,) = it.aws.client("ec2", REGION).describe_subnets(SubnetIds=ids)["Subnets"]
    assert (subnet["CidrBlock"], subnet["AvailabilityZoneId"]) == ("100.66.0.0/16", "use2-az2")


def test_the_scratch_file_system_is_claimed_and_goes_with_the_stack(it):
    (file_system,) = it.aws.client("fsx", REGION).describe_file_systems()["FileSystems"]
    volume = it.kube.get("v1", "PersistentVolume", "training.scratch")
    assert volume["spec"]["csi"]["volumeAttributes"] == {
        "dnsname": file_system["DNSName"],
        "mountname": file_system["LustreConfiguration"]["MountName"],
    }
    declare(it).destroy()
    assert it.aws.inventory(REGION) == it.empty

"""`diff` says of each pool what real `terraform plan` says, over a really deployed stack.

Each edit gets a pool of its own, so that one plan judges many.
"""

import os

import pytest

from blueprints import (
    AwsNetwork,
    CapacityBlock,
    Ec2Pool,
    GcePool,
    GkeBlueprint,
    GoogleNetwork,
    InstanceType,
    Reservation,
    Taint,
    TpuPool,
    TrainiumBlueprint,
)
from blueprints.catalog.ec2 import instance_type
from clusterfit.diff.plan import planned
from clusterfit.sources.stacks import Stack
from tests.rig.aws import project
from tests.rig.google import synthesized
from tests.rig.google_apis import GoogleApis
from tests.rig.terraform import Terraform

RESERVED, OTHER = "cr-0123456789abcdef0", "cr-0123456789abcdef1"
AUTOSCALED = {"nodes": None, "min_nodes": 0, "max_nodes": 4}
# For each pool, its fields before, and the edit.
EC2_EDITS = {
    "idle": ({}, {}),
    "name": ({}, {"name": "renamed"}),
    "type": ({}, {"instance_type": "trn1n.32xlarge"}),
    "zone": ({}, {"zone": "usw2-az1"}),
    "nodes": ({}, {"nodes": 4}),
    "huge": ({}, {"nodes": 500}),
    "scaled": ({}, AUTOSCALED),
    "least": (AUTOSCALED, {"min_nodes": 1}),
    "most": (AUTOSCALED, {"max_nodes": 8}),
    "labels": ({}, {"labels": {"team": "a"}}),
    "taints": ({}, {"taints": [Taint(key="team")]}),
    "spot": ({}, {"capacity": "spot"}),
    "reserve": ({}, {"capacity": Reservation(id=RESERVED)}),
    "held": ({"capacity": Reservation(id=RESERVED)}, {"capacity": Reservation(id=OTHER)}),
    "block": ({"capacity": CapacityBlock(id=RESERVED)}, {"nodes": 1}),
    "pause": ({}, {"paused": True}),
    "disk": ({}, {"disk_gib": 800}),
    "ami": ({"ami_release": "1.34.9-20260625"}, {"ami_release": "1.34.9-20260714"}),
    "own": ({"instance_type": "trn2.3xlarge"}, {}),
}
TPU_EDITS = {
    "idle": ({}, {}),
    "name": ({}, {"name": "renamed"}),
    "more": ({}, {"slices": 2}),
    "fewer": ({"slices": 2}, {"slices": 1}),
    "labels": ({}, {"labels": {"team": "a"}}),
    "larger": ({}, {"accelerator": "v6e-32"}),
    "older": ({}, {"accelerator": "v5e-16"}),
    "single": ({}, {"accelerator": "v6e-4"}),
    "spelt": ({}, {"accelerator": None, "machine_type": "ct6e-standard-4t", "topology": "4x4"}),
    "hosts": ({"accelerator": "v6e-4"}, {"slices": 3}),
    "machine": ({"accelerator": "v6e-4"}, {"accelerator": "v6e-1"}),
    "spot": ({}, {"capacity": "spot"}),
    "held": ({"capacity": Reservation(id="ours")}, {"capacity": Reservation(id="theirs")}),
    "scaled": ({}, {"min_slices": 0, "max_slices": 2}),
    "disk": ({}, {"disk_gib": 300}),
    "cards": ({}, {"multislice_network": True}),
}
GCE_EDITS = {
    "cname": ({}, {"name": "crenamed"}),
    "ctype": ({}, {"machine_type": "g2-standard-8"}),
    "cscaled": ({}, AUTOSCALED),
    "cfixed": (AUTOSCALED, {"nodes": 1, "min_nodes": None, "max_nodes": None}),
    "cmarks": ({}, {"labels": {"team": "a"}, "taints": [Taint(key="team")]}),
    "cspot": ({}, {"capacity": "spot"}),
    "cdisk": ({}, {"disk_gib": 300}),
}
EKS = TrainiumBlueprint(
    name="lab",
    region="us-west-2",
    kubernetes_version="1.34",
    jobs=[],
    pools=[
        Ec2Pool(
            **{
                "name": name,
                "instance_type": "trn1.32xlarge",
                "zone": "usw2-az4",
                "nodes": 2,
                **fields,
            }
        )
        for name, (fields, _) in EC2_EDITS.items()
    ],
)
GKE = GkeBlueprint(
    name="lab",
    project="example-project",
    zone="us-east5-b",
    jobs=[],
    pools=[
        *(
            TpuPool(**{"name": name, "accelerator": "v6e-16", **fields})
            for name, (fields, _) in TPU_EDITS.items()
        ),
        *(
            GcePool(**{"name": name, "machine_type": "n2-standard-8", "nodes": 1, **fields})
            for name, (fields, _) in GCE_EDITS.items()
        ),
    ],
)
UNPINNED = [pool.model_copy(update={"ami_release": None}) for pool in EKS.pools]
# Terraform updates these in place, and the cloud then replaces the nodes in turn.
ROLLING = {
    "aws_eks_node_group": ["launch_template", "version", "release_version"],
    "google_container_node_pool": [
        "node_locations",
        "machine_type",
        "resource_labels",
        "disk_size_gb",
    ],
}


def edited(blueprint, edits):
    return [pool.model_copy(update=edits[pool.name][1]) for pool in blueprint.pools]


def own_type(**changes):
    fields = dict(instance_type("trn2.3xlarge"))
    return [InstanceType(**fields | changes)]


def test_every_pool_field_is_edited():
    for model, edits in ((Ec2Pool, EC2_EDITS), (TpuPool, TPU_EDITS), (GcePool, GCE_EDITS)):
        assert {field for _, edit in edits.values() for field in edit} == set(model.model_fields)


def rolls(kind, change):
    before, after = (
        {**v, **v.get("node_config", [{}])[0]} for v in (change["before"], change["after"])
    )
    return any((before.get(key) or None) != (after.get(key) or None) for key in ROLLING[kind])


def terraform_says(plan):
    """For each declared pool, what the plan does to the nodes that it has."""
    actions = {}
    for resource in plan["resource_changes"]:
        if resource["type"] in ROLLING and resource["mode"] == "managed":
            action = plan.changes.get(resource["address"], "keep")
            if action == "update" and rolls(resource["type"], resource["change"]):
                action = "roll"
            actions.setdefault(resource["name"].split("_")[1].split("-")[0], set()).add(action)
    return {pool: verdict(each) for pool, each in actions.items()}


def verdict(actions):
    if "replace" in actions or {"create", "delete"} <= actions:
        return "replaced"
    if "roll" in actions:
        return "rolled"
    return {frozenset({"create"}): "added", frozenset({"delete"}): "removed"}.get(
        frozenset(actions), "in place"
    )


def assert_agreement(old, new, plan):
    real = terraform_says(plan)
    changes = planned(Stack.of(old), Stack.of(new))
    ours = {change.name: change.effect for change in changes if change.subject == "pool"}
    assert dict.fromkeys(real, "in place") | ours == real
    return set(real.values())


def cloud_only(blueprint, root, env):
    """The stack without what it installs in Kubernetes, on which no node pool depends."""
    folder, document = synthesized(blueprint, root)
    resources = document["resource"]
    del resources["helm_release"]
    markers = resources["terraform_data"].items()
    resources["terraform_data"] = {name: one for name, one in markers if "provisioner" not in one}
    for group in resources.get("aws_eks_node_group", {}).values():
        group["depends_on"] = [one for one in group["depends_on"] if "helm_release" not in one]
    return Terraform(folder, env=env).write(document)


@pytest.fixture(scope="module")
def plan_eks(tmp_path_factory):
    with project(tmp_path_factory.mktemp("eks"), "it") as rig:
        cloud_only(EKS, rig.folder, rig.env).init().apply("-parallelism=50")
        yield lambda new: cloud_only(new, rig.folder, rig.env).plan("-refresh=false")


@pytest.fixture(scope="module")
def plan_gke(tmp_path_factory):
    root = tmp_path_factory.mktemp("gke")
    with GoogleApis() as google:
        env = {**google.environment(root), "PATH": f"{root}{os.pathsep}{os.environ['PATH']}"}
        cloud_only(GKE, root, env).init().apply("-parallelism=50")
        yield lambda new: cloud_only(new, root, env).plan("-refresh=false")


@pytest.mark.parametrize(
    ("changes", "seen"),
    [
        (
            {"pools": edited(EKS, EC2_EDITS), "instance_types": own_type(nvme_gb=0)},
            {"in place", "rolled", "replaced", "added", "removed"},
        ),
        pytest.param(
            {"paused": True, "instance_types": own_type(efa_devices=0)},
            {"in place", "replaced"},
            marks=pytest.mark.thorough,
        ),
        pytest.param({"tags": {"team": "a"}}, {"rolled", "replaced"}, marks=pytest.mark.thorough),
        pytest.param(
            {"kubernetes_version": "1.35", "pools": UNPINNED},
            {"rolled"},
            marks=pytest.mark.thorough,
        ),
        pytest.param(
            {"network": AwsNetwork(cidr="10.8.0.0/16")}, {"replaced"}, marks=pytest.mark.thorough
        ),
    ],
    ids=["pools", "paused", "tags", "version", "network"],
)
def test_eks(plan_eks, changes, seen):
    new = EKS.model_copy(update=changes)
    assert assert_agreement(EKS, new, plan_eks(new)) == seen


@pytest.mark.parametrize(
    ("changes", "seen"),
    [
        (
            {"pools": edited(GKE, TPU_EDITS | GCE_EDITS)},
            {"in place", "rolled", "replaced", "added", "removed"},
        ),
        pytest.param({"tags": {"team": "a"}}, {"rolled"}, marks=pytest.mark.thorough),
        pytest.param({"zone": "us-east5-c"}, {"rolled", "replaced"}, marks=pytest.mark.thorough),
        pytest.param({"zone": "us-central1-b"}, {"replaced"}, marks=pytest.mark.thorough),
        ({"network": GoogleNetwork(vpc="ours", subnetwork="ml")}, {"replaced"}),
    ],
    ids=["pools", "tags", "zone", "region", "network"],
)
def test_gke(plan_gke, changes, seen):
    new = GKE.model_copy(update=changes)
    assert assert_agreement(GKE, new, plan_gke(new)) == seen

"""Terraform's JSON, in the shape that the terraform-aws-eks module gives it."""

import base64
import json
from pathlib import Path

import pytest

from clusterfit.sources.stacks import load_stack
from tests.rig.cli import clusterfit

JOB = (Path(__file__).with_name("cases") / "jobs/trainium-fits.yaml").read_text()
SECRET = "hunter2-do-not-leak"
QUEUE = "apiVersion: scheduling.volcano.sh/v1beta1\nkind: Queue\nmetadata: {name: %s}"


def resource(type_, name="this", /, **values):
    return {
        "address": f"{type_}.{name}",
        "mode": "managed",
        "type": type_,
        "name": name,
        "values": values,
    }


def group_module(name, instance_type, desired, most, efa=0):
    template = resource(
        "aws_launch_template",
        network_interfaces=[{"interface_type": "efa"}]
        + [{"interface_type": "efa-only"}] * (efa - 1)
        if efa
        else [],
        user_data=base64.b64encode(f"TOKEN={SECRET}".encode()).decode(),
    )
    group = resource(
        "aws_eks_node_group",
        node_group_name_prefix=f"{name}-",
        instance_types=[instance_type],
        labels=None,
        launch_template=[{}],
        scaling_config=[{"min_size": 0, "desired_size": desired, "max_size": most}],
        taint=[{"key": "aws.amazon.com/neuron", "value": "true", "effect": "NO_SCHEDULE"}]
        if efa
        else [],
    )
    address = f'module.eks.module.eks_managed_node_group["{name}"]'
    return {"address": address, "resources": [template, group]}


def chart(name):
    values = [f"token: {SECRET}"]
    return resource(
        "helm_release", name, name=name, chart=name, repository="https://example.com", values=values
    )


def manifest(text):
    return resource("kubectl_manifest", yaml_body=text)


@pytest.fixture
def plan(tmp_path):
    def write(*resources, desired=0, section="planned_values"):
        groups = [
            group_module("core", "m5.xlarge", 2, 4),
            group_module("trn1", "trn1.32xlarge", desired, 4, efa=8),
        ]
        eks = {
            "address": "module.eks",
            "resources": [resource("aws_eks_cluster", name="theirs")],
            "child_modules": groups,
        }
        root = {"resources": resources, "child_modules": [eks]}
        document = {
            "format_version": "1.2",
            "terraform_version": "1.9.0",
            section: {"root_module": root},
        }
        (tmp_path / "plan.json").write_text(
            json.dumps(document | {"variables": {"a": {"value": SECRET}}})
        )
        return tmp_path / "plan.json"

    return write


def check(plan):
    job = plan.with_name("job.yaml")
    assert "queue: training" in JOB
    job.write_text(JOB.replace("queue: training", "queue: test"))
    report = json.loads(clusterfit("check", plan, job, "--format=json").stdout)
    errors = {
        each["rule"]: each["fix"] for each in report["findings"] if each["severity"] == "error"
    }
    return errors, " ".join(each["reason"] for each in report["unchecked"])


@pytest.mark.parametrize("section", ["planned_values", "values"])
def test_a_group_at_zero_and_a_missing_queue_are_both_named(plan, section):
    errors, unchecked = check(plan(chart("volcano"), section=section))
    assert errors.keys() == {"queue-missing", "gang-too-large"}
    assert "scaling_config.desired_size" in errors["gang-too-large"]
    assert "batch.volcano.sh" not in unchecked


def test_and_both_can_be_repaired(plan):
    assert check(plan(chart("volcano"), manifest(QUEUE % "test"), desired=2))[0] == {}
    assert (
        check(plan(chart("volcano"), manifest(QUEUE % "test"), chart("cluster-autoscaler")))[0]
        == {}
    )


@pytest.mark.parametrize("other", [chart("argo-cd"), manifest(None), manifest(f"a: [{SECRET}")])
def test_what_may_be_installed_out_of_sight_is_unchecked(plan, other):
    errors, unchecked = check(plan(chart("volcano"), other))
    assert (errors, "queue" in unchecked, "autoscaler" in unchecked) == ({}, True, True)


def test_each_group_gets_the_template_of_its_own_module(plan):
    pools = load_stack(plan()).cluster.pools
    assert [(pool.name, pool.chips, pool.efa) for pool in pools] == [
        ("core", 0, 0),
        ("trn1", 16, 8),
    ]


def test_no_secret_is_repeated(plan):
    secret = f"apiVersion: v1\nkind: Secret\nmetadata: {{name: a}}\nstringData: {{a: {SECRET}}}"
    file = plan(chart("volcano"), manifest(secret), manifest(f"a: [{SECRET}"))
    assert SECRET not in repr(load_stack(file))
    file.write_text(file.read_text()[:-5])
    result = clusterfit("describe", file)
    assert (result.exit_code, SECRET in result.output) == (2, False)


def test_a_plan_may_be_larger_than_other_files(plan):
    padding = resource("aws_s3_object", content="x" * 17 * 2**20)
    assert load_stack(plan(padding)).cluster.name == "theirs"


def test_gke_counts_nodes_for_each_zone(tmp_path):
    config = [
        {
            "machine_type": "n1-standard-8",
            "guest_accelerator": [{"type": "nvidia-tesla-t4", "count": 2}],
        }
    ]
    limits = [{"min_node_count": 1, "max_node_count": 2}]
    resources = [
        resource("google_container_cluster", location="us-central1", remove_default_node_pool=True),
        resource(
            "google_container_node_pool", "t4", name="t4", autoscaling=limits, node_config=config
        ),
    ]
    document = {"format_version": "1.0", "values": {"root_module": {"resources": resources}}}
    (tmp_path / "a.json").write_text(json.dumps(document))
    (pool,) = load_stack(tmp_path / "a.json").cluster.pools
    assert (pool.size, pool.chips, pool.taints[0].key) == ((3, 6), 2, "nvidia.com/gpu")

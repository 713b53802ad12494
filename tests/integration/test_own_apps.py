"""The constructs in users' own CDKTF apps."""

import json
import shutil
import sys

import pytest

from clusterfit.sources.stacks import load_stack
from clusterfit.synth.review import addresses
from tests.rig.terraform import Terraform
from tests.rig.tools import ROOT, require, run, tool_python

PREBUILT = """
# The package's own __init__ would import two thousand modules, which takes minutes when cold.
import importlib.util, sys
spec = importlib.util.find_spec("cdktf_cdktf_provider_aws")
sys.modules[spec.name] = importlib.util.module_from_spec(spec)

from cdktf_cdktf_provider_aws.provider import AwsProvider
from cdktf_cdktf_provider_aws.iam_role_policy_attachment import IamRolePolicyAttachment

app = App()
stack = Research(app, "research")
AwsProvider(stack, "aws", region="eu-west-1")
role = stack.node.find_child("gpu").roles["node"].get_string_attribute("name")
IamRolePolicyAttachment(stack, "mine", role=role, policy_arn="arn:aws:iam::aws:policy/Mine")
app.synth()
"""


@pytest.fixture(autouse=True)
def node():
    require("node")


def synthesize(folder, python=sys.executable, edit=str):
    shutil.copytree(ROOT / "examples/custom-stack", folder, dirs_exist_ok=True)
    (folder / "main.py").write_text(edit((folder / "main.py").read_text()))
    run(python, "main.py", cwd=folder)
    return json.loads((folder / "cdktf.out/stacks/research/cdk.tf.json").read_text())


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    require("node")
    folder = tmp_path_factory.mktemp("example")
    return folder, synthesize(folder)


def test_the_example_holds_two_clusters_and_its_own_resource(example):
    folder, stack = example
    assert {"aws_eks_cluster.gpu", "aws_eks_cluster.neuron"} <= set(addresses(stack))
    assert stack["resource"]["aws_eks_node_group"]["gpu_h200"]["timeouts"]["create"] == "2h"
    assert stack["resource"]["aws_s3_bucket"]["results"]["provider"] == "aws.gpu"
    assert (folder / "generated/gpu/train.yaml").exists()
    assert Terraform(folder / "cdktf.out/stacks/research").init().validate() == []
    assert "1 passed" in run(sys.executable, "-m", "pytest", cwd=folder).stdout


def test_cdktn_gives_the_same_terraform(example, tmp_path):
    edit = lambda text: text.replace("from cdktf", "from cdktn")  # noqa: E731
    stack = synthesize(tmp_path, tool_python("bindings"), edit)
    parts = ("resource", "data", "provider", "output")
    assert {part: stack[part] for part in parts} == {part: example[1][part] for part in parts}


@pytest.mark.thorough
def test_beside_the_prebuilt_bindings(tmp_path):
    edit = lambda text: text.partition("app = App()")[0] + PREBUILT  # noqa: E731
    stack = synthesize(tmp_path, tool_python("bindings"), edit)
    assert [one.get("alias") for one in stack["provider"]["aws"]] == ["gpu", "neuron", None]
    mine = stack["resource"]["aws_iam_role_policy_attachment"]["mine"]
    assert mine["role"] == "${aws_iam_role.gpu_node.name}"
    Terraform(tmp_path / "cdktf.out/stacks/research").init().validate()


@pytest.mark.parametrize("name", ["trainium", "tpu"])
def test_addresses_do_not_depend_on_nesting_and_a_name_is_used_once(name, tmp_path):
    from cdktf import App, TerraformStack
    from constructs import Construct

    from generators.terraform import EksCluster, GkeCluster

    build = GkeCluster if name == "tpu" else EksCluster
    blueprint, app = load_stack(ROOT / f"stacks/{name}.py").blueprint, App(outdir=str(tmp_path))
    flat, nested = TerraformStack(app, "flat"), TerraformStack(app, "nested")
    build(flat, "a", blueprint)
    build(Construct(nested, "deep"), "b", blueprint)
    assert addresses(flat.to_terraform()) == addresses(nested.to_terraform())
    with pytest.raises(ValueError, match="a name of its own"):
        build(nested, "c", blueprint)

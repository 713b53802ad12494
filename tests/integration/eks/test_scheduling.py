"""The real scheduler places the generated jobs on nodes that come from the Terraform alone."""

import json

import pytest

from blueprints import CapacityBlock, Spot, Taint
from blueprints.catalog.quantities import amount
from clusterfit.sources.stacks import load_stack
from generators.jobs.stack import job_files
from tests.rig.aws_nodes import EFA, GPU, GROUP, chart_values, daemon_sets, nodes_of
from tests.rig.aws_stacks import cluster_of, pool, synthesized
from tests.rig.kube import load_objects
from tests.rig.tools import ROOT, shared_folder

TOPOLOGY_KIND = "kueue/kueue.x-k8s.io_topologies.yaml"
TAINTS = [Taint(key="team", value="a"), Taint(key="example.com/drain", effect="NoExecute")]
BLUEPRINTS = {
    "trainium": load_stack(str(ROOT / "stacks/trainium.py")).blueprint,
    "p5": load_stack(str(ROOT / "stacks/p5.py")).blueprint,
    "company": load_stack(str(ROOT / "examples/company.py")).blueprint,
    "two-pools": cluster_of(
        pool("trn2.48xlarge", "big", taints=TAINTS, labels={"team": "a"}),
        pool("trn1.2xlarge", "small", nodes=1, capacity=Spot()),
        scheduler="kueue",
    ),
    "b300": cluster_of(pool("p6-b300.48xlarge", capacity=CapacityBlock(id="cr-1"), taints=TAINTS)),
}


@pytest.fixture(scope="module", params=BLUEPRINTS)
def stack(request, tmp_path_factory):
    blueprint = BLUEPRINTS[request.param]
    return blueprint, synthesized(tmp_path_factory.mktemp("stack"), blueprint)


def examples(blueprint):
    files = job_files(blueprint)
    found = [text for path, text in files.items() if path.endswith(".yaml") and "/" not in path]
    assert len(found) >= len(blueprint.resolve().jobs) > 0
    return found


def group_of(node):
    return node["metadata"]["labels"][GROUP]


def test_each_example_is_bound_beside_the_plugins_and_not_with_a_node_fewer(judge, stack):
    blueprint, document = stack
    nodes = nodes_of(document, judge)
    for text in examples(blueprint):
        verdict = judge.schedule(nodes, *daemon_sets(document), text)
        assert verdict.fits, verdict.unbound
        used = sorted(set(verdict.bound.values()))
        assert len(used) == len(verdict.bound) > 0

        own = used[0].rpartition("-")[0]
        fewer = [n for n in nodes if group_of(n) != own or n["metadata"]["name"] in used[1:]]
        assert len(judge.schedule(fewer, text).unbound) == 1


def test_every_object_passes_a_strict_dry_run(kube, stack):
    blueprint, document = stack
    releases = document["resource"]["helm_release"]
    ours = [releases[f"{blueprint.name}_{name}"]["values"][0] for name in ("namespaces", "queues")]
    objects = [each for text in ours for each in json.loads(text)["objects"]]
    kube.create_crds(load_objects(shared_folder("controllers") / TOPOLOGY_KIND))
    assert len(kube.dry_run(objects, *examples(blueprint))) > len(load_objects(objects))


def test_the_checker_promises_no_more_than_terraform_makes(judge, stack):
    blueprint, document = stack
    nodes = nodes_of(document, judge)
    for known in blueprint.resolve().pools:
        made = [node for node in nodes if group_of(node) == known.name]
        assert len(made) == known.nodes
        assert made[0]["spec"]["taints"] == [taint._asdict() for taint in known.taints]
        labels = made[0]["metadata"]["labels"]
        unknown = {key for key, _ in labels.items() - known.labels.items()}
        assert {key.partition("/")[0] for key in unknown} <= {"kubernetes.io", "topology.k8s.aws"}
        offered = {key: amount(key, n) for key, n in made[0]["status"]["allocatable"].items()}
        for name in known.allocatable.keys() - {"aws.amazon.com/neuroncore"}:
            assert known.allocatable[name] <= offered[name], name
        assert (known.chips, known.efa) == (offered.get(known.accelerator, 0), offered.get(EFA, 0))


def test_a_plugin_that_misses_a_taint_leaves_the_nodes_without_its_device(judge, tmp_path):
    document = synthesized(tmp_path, BLUEPRINTS["b300"])
    assert len(chart_values(document, "aws-efa-k8s-device-plugin")["tolerations"]) == 3
    release = document["resource"]["helm_release"]["lab_efa"]
    release["values"] = [release["values"][0].replace('"team"', '"other"')]
    offered = nodes_of(document, judge)[0]["status"]["allocatable"]
    assert GPU in offered
    assert EFA not in offered

"""Our own stacks' real first plans, read as anybody's, give the verdicts of their blueprints."""

import json

import pytest

from clusterfit.check import check_texts
from clusterfit.sources.stacks import load_stack
from generators.jobs.stack import job_files
from tests.rig.aws import project
from tests.rig.google import synthesized
from tests.rig.google_apis import GoogleApis
from tests.rig.terraform import Terraform
from tests.rig.tools import ROOT

CASES = ROOT / "tests/clusterfit/check/cases/jobs"


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    root = tmp_path_factory.mktemp("plans")
    with project(root, "it") as aws, GoogleApis() as google:
        yield aws.mirror, {"eks": aws.env, "gke": google.environment(root)}


def verdicts(jobs, cluster):
    reports = (check_texts({name: text}, cluster) for name, text in jobs.items())
    return {(one.file, one.rule, one.severity) for report in reports for one in report.findings}


@pytest.mark.parametrize(
    "name", ["trainium", pytest.param("tpu-multislice", marks=pytest.mark.thorough), "gke-gpu"]
)
def test_the_plan_gives_the_blueprints_verdicts(name, rig, tmp_path):
    stack = load_stack(ROOT / f"stacks/{name}.py")
    mirror, environments = rig
    mirrored = stack.blueprint.model_copy(update={"chart_mirror": mirror.url})
    folder, document = synthesized(mirrored, tmp_path)
    mirror.stock(document)
    plan = Terraform(folder, env=environments[stack.cluster.platform]).init().plan()
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    read_back = load_stack(tmp_path / "plan.json").cluster

    jobs = {path.name: path.read_text() for path in CASES.glob("*.yaml")}
    jobs |= {
        file: text for file, text in job_files(stack.blueprint).items() if file.endswith(".yaml")
    }
    expected = verdicts(jobs, stack.cluster)
    assert len({rule for _, rule, _ in expected}) > 5
    assert verdicts(jobs, read_back) == expected

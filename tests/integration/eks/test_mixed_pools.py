"""The real controllers put each job of company.yaml on its own pool."""

from pathlib import Path

import pytest

from clusterfit.sources.stacks import load_stack
from tests.rig.controllers.stack import examples

BLUEPRINT = load_stack(str(Path(__file__).with_name("company.yaml"))).blueprint


@pytest.mark.parametrize("job", BLUEPRINT.jobs, ids=lambda job: job.name)
def test_a_job_runs_on_its_pool(cluster_for, job):
    cluster = cluster_for(BLUEPRINT, operators=["jobset"])
    for woken in ("eval", "cpu"):
        cluster.scale(woken, 1)
    cluster.submit(examples(BLUEPRINT)[job.name])
    pods = cluster.wait_running(job.name, job.nodes or 1)
    own = {node["metadata"]["name"] for node in cluster.nodes(job.pool)}
    assert {pod["spec"]["nodeName"] for pod in pods} <= own

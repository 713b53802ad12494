"""The judges can say no as well as yes."""

import pytest

from tests.rig.judge import daemon_set, node
from tests.rig.kube import ApiError
from tests.rig.pods import EXCLUSIVE_TOPOLOGY

GPU = "nvidia.com/gpu"


def nodes(count, pool="a"):
    offers = {"cpu": 4, GPU: 8}
    return [node(f"{pool}{i}", {"pool": pool}, [f"{GPU}:NoSchedule"], offers) for i in range(count)]


def job(pods, cpu="1", **spec):
    container = {"name": "main", "image": "none", "resources": {"limits": {GPU: 8, "cpu": cpu}}}
    template = {"spec": {"restartPolicy": "Never", "containers": [container], **spec}}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "train", "namespace": "team"},
        "spec": {"parallelism": pods, "template": template},
    }


def test_pods_bind_only_while_there_are_nodes(judge):
    assert sorted(judge.schedule(nodes(2), job(2)).bound.values()) == ["a0", "a1"]
    (reason,) = judge.schedule(nodes(1), job(2)).unbound.values()
    assert f"Insufficient {GPU}" in reason
    assert not judge.schedule([], job(1)).fits


def test_daemons_take_their_share_first_and_need_tolerations(judge):
    agent = daemon_set("agent", requests={"cpu": "1"}, tolerations=[{"operator": "Exists"}])
    verdict = judge.schedule(nodes(2), agent, daemon_set("timid"), job(2, cpu="3"))
    assert verdict.fits
    assert verdict.daemons == {"agent": ["a0", "a1"], "timid": []}
    assert not judge.schedule(nodes(2), agent, job(2, cpu="3001m")).bound


def test_a_claim_must_exist(judge):
    mounts = job(1, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    assert judge.schedule(nodes(1), mounts, claims=["team/data"]).fits
    assert not judge.schedule(nodes(1), mounts, claims=["other/data"]).fits


def test_an_exclusive_job_does_not_span_pools(judge):
    jobset = {
        "apiVersion": "jobset.x-k8s.io/v1alpha2",
        "kind": "JobSet",
        "metadata": {"name": "set", "annotations": {EXCLUSIVE_TOPOLOGY: "pool"}},
        "spec": {"replicatedJobs": [{"name": "slice", "replicas": 2, "template": job(2)}]},
    }
    assert judge.schedule(nodes(2, "a") + nodes(2, "b"), jobset).fits
    assert not judge.schedule(nodes(4, "a"), jobset).fits


def test_the_dry_run_refuses_an_unknown_field(kube):
    queue = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue"}
    queue["metadata"] = {"name": "q"}
    assert kube.dry_run({**queue, "spec": {"weight": 1}}, job(1))
    with pytest.raises(ApiError, match="wieght"):
        kube.dry_run({**queue, "spec": {"wieght": 1}})

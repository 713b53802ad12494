"""Caps and pools bind a member, and `check` says beforehand what the API server will."""

import pytest

from blueprints import Queue
from clusterfit.check import check_objects
from tests.generators.kubernetes.queue_cases import cases_for
from tests.integration.queues.support import (
    SCHEDULERS,
    bound,
    job,
    pool,
    run,
    stack,
    submit,
    wait_held,
)
from tests.rig.kube import ApiError

QUEUES = [
    Queue(name="research"),
    Queue(name="interns", max_accelerators=16),
    Queue(name="evals", pools=["second"]),
]
POOLS = [pool("first", nodes=2), pool("second", nodes=2)]
OPERATORS = ["jobset", "pytorchjob"]


def refusal(member, manifest):
    try:
        member.create(manifest, dryRun="All")
    except ApiError as error:
        return str(error)
    return None


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_the_server_refuses_with_a_repair_just_what_check_does(cluster_for, scheduler):
    blueprint = stack(scheduler, POOLS, QUEUES, operators=OPERATORS)
    cluster, facts = cluster_for(blueprint), blueprint.resolve()
    wrong = []
    for title, (manifest, repair) in cases_for(scheduler).items():
        message = refusal(cluster.member(manifest["metadata"]["namespace"]), manifest)
        errors = {each.rule for each in check_objects([manifest], facts).errors}
        is_flagged = bool(errors & {"queue-refused", "queue-missing"})
        is_right = message is None if repair is None else f"Fix: {repair}" in (message or "")
        if not is_right or is_flagged != (repair is not None):
            wrong.append((title, message, errors))
    assert not wrong, "\n".join(map(str, wrong))


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_a_cap_holds_for_two_pools_together(cluster_for, scheduler):
    cluster = cluster_for(stack(scheduler, POOLS, QUEUES, operators=OPERATORS))
    first = run(cluster, job("one", "interns", pool="first"))
    run(cluster, job("two", "interns", pool="second"))
    submit(cluster, job("three", "interns", pool="second"))
    wait_held(cluster, "three")
    run(cluster, job("other", "research", pool="first", operator="pytorchjob"))
    assert not bound(cluster, "three")
    cluster.kubelet.finish(*first)
    cluster.wait_running("three", 1)


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_a_member_cannot_edit_a_job_out_of_its_queue(cluster_for, scheduler):
    cluster = cluster_for(stack(scheduler, POOLS, QUEUES, operators=OPERATORS))
    member = cluster.member("interns")
    if scheduler == "volcano":
        manifest, _ = cases_for(scheduler)["a PodGroup in its own queue"]
        edit = {"spec": {"queue": "research"}}
    else:
        manifest, _ = cases_for(scheduler)["a JobSet in its own queue"]
        manifest["spec"]["suspend"] = True
        manifest["spec"]["replicatedJobs"][0]["replicas"] = 3  # Over the cap, so that it waits.
        edit = {"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "research"}}}
    member.create(manifest)
    member.patch(manifest, {"metadata": {"labels": {"note": "harmless"}}})
    with pytest.raises(ApiError, match="must name its queue"):
        member.patch(manifest, edit)


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_a_job_outside_the_queue_runs_on_when_a_cap_comes(cluster_for, scheduler):
    cluster = cluster_for(stack(scheduler, POOLS, [Queue(name="interns")], operators=OPERATORS))
    manifest, _ = cases_for(scheduler)["a Job that goes round the scheduler"]
    cluster.member("interns").create(manifest)
    (pod,) = cluster.wait_running("train", 1)
    cluster.upgrade(stack(scheduler, POOLS, QUEUES, operators=OPERATORS))
    assert refusal(
        cluster.member("interns"), manifest | {"metadata": {"name": "a", "namespace": "interns"}}
    )
    cluster.member("interns").delete(pod)
    cluster.wait(
        lambda: [
            p for p in bound(cluster, "train") if p["metadata"]["name"] != pod["metadata"]["name"]
        ],
        "a new pod",
    )


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_the_only_uncapped_team_is_kept_only_from_other_teams_queues(cluster_for, scheduler):
    blueprint = stack(scheduler, POOLS, QUEUES[:2], operators=OPERATORS)
    cluster, cases = cluster_for(blueprint), cases_for(scheduler)
    titles = ["a plain pod", "a PyTorchJob with no queue", "a JobSet in its own queue"]
    verdicts = []
    for manifest, _ in map(cases.get, titles):
        manifest["metadata"]["namespace"] = "research"
        errors = {each.rule for each in check_objects([manifest], blueprint.resolve()).errors}
        is_refused = bool(refusal(cluster.member("research"), manifest))
        verdicts.append((is_refused, bool(errors & {"queue-refused", "queue-missing"})))
    assert verdicts == [(False, False), (False, False), (True, True)]

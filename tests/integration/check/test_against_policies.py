"""The real API server holds the table of namespace policies to what it admits."""

import copy

import pytest

from tests.clusterfit.check.policy_cases import POLICIES
from tests.rig.kube import ApiError
from tests.rig.tools import wait_for


def is_refused(kube, case, namespace):
    (job,) = case.objects()
    job["metadata"]["namespace"] = namespace
    try:
        kube.create(job, dryRun="All")
    except ApiError:
        return True
    return False


@pytest.mark.parametrize("index", range(len(POLICIES)))
def test_a_policy(kube, index):
    policy, cases = POLICIES[index]
    policy, namespace = copy.deepcopy(policy), f"policy-{index}"
    kube.ensure_namespace(namespace)
    if policy["kind"] == "Namespace":
        policy["metadata"]["name"] = namespace
        kube.patch(policy, {"metadata": policy["metadata"]})
    else:
        policy["metadata"]["namespace"] = namespace
        kube.create(policy)
    if hard := policy.get("spec", {}).get("hard"):
        # The quota controller's work.
        kube.patch(policy, {"status": {"hard": hard, "used": dict.fromkeys(hard, 0)}}, "status")
    wait_for(lambda: is_refused(kube, cases[0], namespace), "the policy to take effect")
    wait_for(lambda: not is_refused(kube, cases[-1], namespace), "a valid pod to be admitted")

    assert [is_refused(kube, case, namespace) for case in cases] == [bool(c.rule) for c in cases]

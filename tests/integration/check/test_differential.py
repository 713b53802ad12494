"""The checker and the real kube-scheduler are asked the same questions."""

import random
from collections import Counter

import pytest

from blueprints.catalog.quantities import amount
from blueprints.resolved.cluster import Cluster
from blueprints.resolved.node_group import NodeGroup, NodeTaint
from blueprints.resolved.origin import Origin
from tests.clusterfit.check.support import as_text, check
from tests.rig.judge import daemon_set, node

CASES_IN_A_BATCH = 125
GPU, EFA, PAGES = "nvidia.com/gpu", "vpc.amazonaws.com/efa", "hugepages-2Mi"
LABELS = {"type": ["a", "b"], "zone": ["east", "west"], "size": ["4", "16", "big"]}
TAINT_KEYS = [GPU, EFA, "team"]
EFFECTS = ["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"]
OFFERED = {
    "cpu": ["3920m", "4", "8", "16"],
    "memory": ["8Gi", "16G", "32Gi"],
    "ephemeral-storage": ["20Gi"],
    "pods": ["3", "110", "110"],
    GPU: ["0", "4", "8", "8"],
    EFA: ["4", "8"],
    PAGES: ["0", "1Gi", "1Gi"],
}
ASKED = {
    "cpu": ["100m", "0.5", 1, 2, "1960m", "3920m", 4, "1e0"],
    "memory": ["512Mi", "1G", "4Gi", "8Gi", "8e9", "1.5Gi"],
    "ephemeral-storage": ["1Gi", "10Gi", "11G"],
    GPU: [0, 1, 2, 4, "8"],
    EFA: [1, 4],
    PAGES: ["512Mi"],
}
DAEMON = {"cpu": "80m", "memory": "100Mi"}


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def some(self, make, *counts):
        return [make(self) for _ in range(self.choice(counts))]


def a_pool(dice):
    taints = {
        (dice.choice(TAINT_KEYS), dice.choice(EFFECTS)): dice.choice(["", "true"])
        for _ in range(dice.choice([0, 0, 1, 1, 2]))
    }
    return {
        "nodes": dice.choice([1, 1, 2]),
        "labels": {key: dice.choice(values) for key, values in LABELS.items() if dice.chance(0.85)},
        "taints": [NodeTaint(key, value, effect) for (key, effect), value in taints.items()],
        "allocatable": {name: dice.choice(values) for name, values in OFFERED.items()},
    }


def a_container(dice):
    requests, limits = {}, {}
    for name, values in ASKED.items():
        if not dice.chance(0.12 if name in (PAGES, "ephemeral-storage") else 0.35):
            continue
        value, style = dice.choice(values), dice.random()
        if name in (GPU, EFA, PAGES) and style < 0.97:
            limits[name] = value
            requests |= {name: value} if style < 0.4 else {}
        elif style < 0.9:
            dice.choice([requests, limits])[name] = value
        else:
            requests[name], limits[name] = value, dice.choice(values)
    return {"image": "none", "resources": {"requests": requests, "limits": limits}}


def a_requirement(dice):
    key = dice.choice(list(LABELS))
    operator = dice.choice(["In", "In", "NotIn", "Exists", "Exists", "DoesNotExist", "Gt", "Lt"])
    if operator in ("Gt", "Lt"):
        return {
            "key": "size",
            "operator": operator,
            "values": [dice.choice(["2", "4", "16", "32"])],
        }
    values = dice.sample(LABELS[key], dice.choice([1, 2])) if operator.endswith("In") else []
    return {"key": key, "operator": operator, "values": values}


def a_toleration(dice):
    if dice.chance(0.2):
        toleration = {"operator": "Exists"}
    elif dice.chance(0.5):
        toleration = {"key": dice.choice(TAINT_KEYS), "operator": "Exists"}
    else:
        toleration = {"key": dice.choice(TAINT_KEYS), "value": dice.choice(["", "true"])}
    return toleration | ({"effect": dice.choice(EFFECTS)} if dice.chance(0.5) else {})


def an_affinity(dice, name):
    required, affinity = "requiredDuringSchedulingIgnoredDuringExecution", {}
    if dice.chance(0.35):
        terms = dice.some(
            lambda d: {"matchExpressions": d.some(a_requirement, 0, 1, 1, 1, 2)}, 1, 2
        )
        affinity["nodeAffinity"] = {required: {"nodeSelectorTerms": terms}}
    if dice.chance(0.15):
        key = dice.choice(["kubernetes.io/hostname", "kubernetes.io/hostname", "case"])
        term = {"labelSelector": {"matchLabels": {"job-name": name}}, "topologyKey": key}
        affinity["podAntiAffinity"] = {required: [term]}
    return affinity


def a_job(dice, name):
    containers = dice.some(a_container, 1, 1, 2)
    starters = dice.some(a_container, 0, 0, 0, 1, 2)
    for index, container in enumerate(containers + starters):
        container["name"] = f"c{index}"
    for container in starters:
        container |= {"restartPolicy": "Always"} if dice.chance(0.5) else {}
    if dice.chance(0.15):
        port = dice.choice([{"containerPort": 80}, {"containerPort": 80, "hostPort": 80}])
        containers[0]["ports"] = [port]
    key = dice.choice(list(LABELS))
    spec = {
        "restartPolicy": "Never",
        "subdomain": "peers",
        "hostNetwork": dice.chance(0.3),
        "nodeSelector": {"case": name}
        | ({key: dice.choice(LABELS[key])} if dice.chance(0.2) else {}),
        "affinity": an_affinity(dice, name),
        "tolerations": dice.some(a_toleration, 0, 1, 2, 3),
        "initContainers": starters,
        "containers": containers,
    }
    pods = dice.choice([1, 1, 1, 2, 2, 3])
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {
            "completionMode": "Indexed",
            "parallelism": pods,
            "completions": pods,
            "template": {"spec": spec},
        },
    }


def as_cluster(name, pools, daemons):
    def amounts(quantities):
        return {resource: amount(resource, value) for resource, value in quantities.items()}

    resolved = tuple(
        NodeGroup(
            name=f"pool{index}",
            machine_type="any",
            nodes=pool["nodes"],
            max_nodes=pool["nodes"],
            labels={**pool["labels"], "case": name},
            taints=tuple(pool["taints"]),
            allocatable=amounts(pool["allocatable"]),
            daemons=amounts({**DAEMON, "pods": "1"}) if daemons else {},
        )
        for index, pool in enumerate(pools)
    )
    cluster = Cluster(name, "eks", None, resolved, (), frozenset({"default"}), (), None, None)
    # Unlike a snapshot's, these are all the pools that there can be.
    return cluster._replace(origin=Origin("test"))


def as_nodes(name, pools):
    for index, pool in enumerate(pools):
        taints = [taint._asdict() for taint in pool["taints"]]
        for number in range(pool["nodes"]):
            labels = {**pool["labels"], "case": name}
            yield node(f"{name}-{index}-{number}", labels, taints, pool["allocatable"])


def placement_errors(job, cluster):
    errors = check(job, cluster).errors
    # The scheduler knows nothing of what a pod does once it runs.
    return [each for each in errors if not each.rule.startswith(("efa-", "host-network"))]


@pytest.mark.parametrize(
    ("seed", "daemons"),
    [(1, False), (4, True), *(pytest.param(n, False, marks=pytest.mark.thorough) for n in (2, 3))],
)
def test_the_checker_and_the_scheduler_agree(judge, seed, daemons):
    dice = Dice(seed)
    names = [f"case{number}" for number in range(CASES_IN_A_BATCH)]
    cases = {name: (dice.some(a_pool, 1, 1, 2), a_job(dice, name)) for name in names}
    nodes = [each for name, (pools, _) in cases.items() for each in as_nodes(name, pools)]
    agents = [daemon_set("agent", requests=DAEMON, tolerations=[{"operator": "Exists"}])] * daemons

    verdict = judge.schedule(nodes, *agents, *(job for _, job in cases.values()))

    reasons = {pod.rpartition("-")[0]: reason for pod, reason in verdict.unbound.items()}
    outcomes = Counter()
    for name, (pools, job) in cases.items():
        errors = placement_errors(job, as_cluster(name, pools, daemons))
        evidence = f"{errors}\nscheduler: {reasons.get(name)}\n{pools}\n{as_text(job)}"
        assert bool(errors) == (name in reasons), evidence
        outcomes.update({each.rule for each in errors} or {"fits"})
    assert outcomes["fits"] >= CASES_IN_A_BATCH // 5
    for rule in (
        "selector-unmatched",
        "taint-not-tolerated",
        "resource-too-large",
        "gang-too-large",
    ):
        assert outcomes[rule] >= 3, outcomes

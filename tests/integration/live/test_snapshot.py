"""`clusterfit snapshot` against a real API server, on a cluster that we did not make."""

import json
import sys
from pathlib import Path

import pytest

from clusterfit.kubernetes import client as kubectl
from clusterfit.sources.snapshot import read_snapshot
from tests.rig.cli import clusterfit
from tests.rig.judge import daemon_set, node
from tests.rig.kube import Kube, load_objects
from tests.rig.tools import ROOT, free_port, require, wait_for

GPU, EFA = "nvidia.com/gpu", "vpc.amazonaws.com/efa"
SECRET = "hunter2-do-not-leak"
OBJECTS = Path(__file__).with_name("eksctl_objects.yaml")


def gpu_node(name, gpus=8, taints=()):
    labels = {
        "eks.amazonaws.com/nodegroup": "h100",
        "node.kubernetes.io/instance-type": "p5.48xlarge",
        "topology.k8s.aws/network-node-layer-3": f"nn-{name}",
    }
    memory = "2000Gi" if name == "gpu-0" else "1999Gi"
    offers = {"cpu": "191450m", "memory": memory, GPU: gpus, EFA: 32, "hugepages-1Gi": 0}
    return node(name, labels, [f"{GPU}:NoSchedule", *taints], offers)


def nodes():
    cordoned = gpu_node("gpu-cordoned", taints=["node.kubernetes.io/unschedulable:NoSchedule"])
    cordoned["spec"]["unschedulable"] = True
    broken = gpu_node("gpu-broken")
    broken["status"]["conditions"][0]["status"] = "Unknown"
    broken["metadata"]["annotations"] = {"note": SECRET}
    amd = node("rack-1", allocatable={"cpu": 96, "memory": "1Ti", "amd.com/gpu": 8})
    return [gpu_node("gpu-0"), gpu_node("gpu-1"), gpu_node("gpu-odd", 7), cordoned, broken, amd]


def daemon_sets():
    everywhere = daemon_set("logs", requests={"cpu": "100m"}, tolerations=[{"operator": "Exists"}])
    everywhere["spec"]["template"]["spec"]["containers"][0]["env"] = [
        {"name": "K", "value": SECRET}
    ]
    on_gpus = daemon_set(
        "nvidia-device-plugin",
        requests={"cpu": "50m", "memory": "1Gi"},
        tolerations=[{"key": GPU, "operator": "Exists"}],
        nodeSelector={"node.kubernetes.io/instance-type": "p5.48xlarge"},
    )
    return [everywhere, on_gpus, daemon_set("timid", requests={"cpu": "2"})]


@pytest.fixture(scope="module")
def cluster():
    require("kubectl")
    with Kube() as kube:
        kube.install_crds("volcano", "queues", "workloadpriority")
        kube.ensure_namespace("team", "trainer")
        kube.ensure_namespace("kube-system")
        for manifest in load_objects(nodes(), daemon_sets(), OBJECTS):
            kube.create(manifest)
        yield kube


def take(kubeconfig):
    result = clusterfit("snapshot", "--kubeconfig", kubeconfig)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def taken(cluster):
    return take(cluster.kubeconfig)


def by_name(records):
    return {record["name"]: record for record in records}


def test_alike_nodes_form_a_pool_and_an_odd_one_stands_apart(taken):
    pools = by_name(taken["pools"])
    assert {name: pool["nodes"] for name, pool in pools.items()} == {
        "h100": ["gpu-0", "gpu-1"],
        "h100~2": ["gpu-odd"],
        "nodes": ["rack-1"],
    }
    h100 = pools["h100"]
    assert h100["unavailable"] == {"gpu-broken": "not ready", "gpu-cordoned": "cordoned"}
    assert (h100["allocatable"]["memory"], h100["ceilings"]) == ("1999Gi", {"memory": "2000Gi"})
    assert "topology.k8s.aws/network-node-layer-3" in h100["varying_labels"]
    assert h100["taints"] == [{"key": GPU, "value": "", "effect": "NoSchedule"}]


def test_any_hardware_is_understood_and_no_size_limit_is_claimed(taken):
    pools = read_snapshot(taken).pools
    assert [(pool.accelerator, pool.chips) for pool in pools] == [
        (GPU, 8),
        (GPU, 7),
        ("amd.com/gpu", 8),
    ]
    assert {pool.max_nodes for pool in pools} == {None}


def test_daemons_are_counted_where_the_real_controller_puts_them(taken, cluster):
    cluster.start_controllers("daemonset")

    def placed():
        pods = cluster.list("v1", "Pod")
        on = [pod for pod in pods if '"gpu-0"' in json.dumps(pod["spec"]["affinity"])]
        names = sorted(pod["metadata"]["labels"]["name"] for pod in on)
        sets = cluster.list("apps/v1", "DaemonSet")
        return all(one["status"]["currentNumberScheduled"] for one in sets) and names

    assert wait_for(placed, "the DaemonSets' pods") == ["logs", "nvidia-device-plugin"]
    pools = by_name(taken["pools"])
    assert pools["h100"]["daemons"] == {"cpu": "150m", "memory": "1Gi", "pods": "2"}
    assert pools["nodes"]["daemons"] == {"cpu": "2100m", "pods": "2"}


def test_queues_of_both_schedulers(taken):
    assert {queue["name"]: (queue["limits"], queue["open"]) for queue in taken["queues"]} == {
        "research": ({GPU: "16"}, False),
        "interns": ({"cpu": "10", GPU: "16"}, True),
        "batch": ({GPU: "28"}, True),
        "orphan": (None, False),
    }
    assert by_name(taken["queues"])["batch"]["covered"] == ["cpu", GPU]


def test_the_other_facts(taken):
    assert (taken["platform"], taken["unknown"]) == ("eks", {})
    assert "team" in taken["namespaces"]
    assert taken["service_accounts"] == {"team": ["trainer"]}
    assert taken["claims"] == [
        {"namespace": "team", "name": "data", "kind": "s3", "shared": True, "read_only": True}
    ]
    assert taken["kinds"] == ["batch.volcano.sh/Job", "scheduling.volcano.sh/PodGroup"]


def test_no_secret_is_kept(taken):
    assert SECRET not in json.dumps(taken)


def test_the_documented_role_is_enough_and_can_only_list(cluster, taken):
    page = (ROOT / "docs/guides/existing-clusters.md").read_text()
    (role,) = load_objects(page.split("```yaml")[1].split("```")[0])
    assert {verb for rule in role["rules"] for verb in rule["verbs"]} == {"list"}
    assert not {"secrets", "configmaps", "*"} & {r for u in role["rules"] for r in u["resources"]}
    cluster.create(role)
    name = role["metadata"]["name"]
    cluster.kubectl("create", "clusterrolebinding", "bob", f"--clusterrole={name}", "--user=bob")
    seen = take(cluster.kubeconfig_for("bob"))
    assert seen["unknown"] == {}
    assert read_snapshot(seen) == read_snapshot(taken)


def test_what_a_restricted_account_cannot_list_is_unknown(cluster, tmp_path):
    cluster.kubectl("create", "clusterrole", "nodes", "--verb=list", "--resource=nodes")
    cluster.kubectl("create", "clusterrolebinding", "nodes", "--clusterrole=nodes", "--user=alice")
    result = clusterfit("snapshot", "--kubeconfig", cluster.kubeconfig_for("alice"))
    assert "warning: namespaces are unknown: not allowed" in result.stderr
    document = json.loads(result.stdout)
    seen = read_snapshot(document)
    assert len(seen.pools) == 3
    assert {pool["daemons"] for pool in document["pools"]} == {None}
    assert {seen.queues, seen.namespaces, seen.claims, seen.service_accounts} == {None}

    (tmp_path / "alice.json").write_text(result.stdout)
    pod = {"containers": [{"name": "main", "image": "busybox"}], "serviceAccountName": "other"}
    metadata = {"name": "a", "namespace": "elsewhere"}
    job = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod}
    (tmp_path / "job.json").write_text(json.dumps(job))
    checked = clusterfit("check", tmp_path / "alice.json", tmp_path / "job.json", "--format=json")
    report = json.loads(checked.stdout)
    assert not report["findings"]
    assert report["unchecked"]


def test_a_member_of_one_namespace_gets_errors_there_and_none_elsewhere(cluster, tmp_path):
    resources = "--resource=serviceaccounts,persistentvolumeclaims,resourcequotas,limitranges"
    cluster.kubectl("create", "role", "look", "-n", "team", "--verb=list", resources)
    cluster.kubectl("create", "rolebinding", "look", "-n", "team", "--role=look", "--user=eve")
    result = clusterfit("snapshot", "--kubeconfig", cluster.kubeconfig_for("eve"), "-n", "team")
    (tmp_path / "eve.json").write_text(result.stdout)
    pod = {"containers": [{"name": "main", "image": "busybox"}], "serviceAccountName": "other"}
    job = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": pod}
    (tmp_path / "job.json").write_text(json.dumps(job))
    files = (tmp_path / "eve.json", tmp_path / "job.json")
    here, elsewhere = (clusterfit("check", *files, "-n", name) for name in ("team", "vision"))
    assert (here.exit_code, "service-account-missing" in here.stdout) == (1, True)
    assert (elsewhere.exit_code, "only namespace team" in elsewhere.stdout) == (0, True)


def test_an_idle_karpenter_pool_and_a_quota_are_seen(fresh_kube):
    require("kubectl")
    fresh_kube.serve_kind("karpenter.sh", "NodePool", "Cluster")
    fresh_kube.kubectl("wait", "--for=condition=Established", "crd/nodepools.karpenter.sh")
    fresh_kube.kubectl("create", "-f", ROOT / "tests/clusterfit/sources/cases/karpenter.yaml")
    fresh_kube.ensure_namespace("team")
    fresh_kube.kubectl("create", "quota", "cap", "-n", "team", "--hard=pods=3")
    seen = read_snapshot(take(fresh_kube.kubeconfig))
    assert {(pool.chips, pool.max_nodes) for pool in seen.pools} == {(1, 32), (8, 4)}
    (quota,) = [each for each in seen.objects if each["kind"] == "ResourceQuota"]
    assert quota["spec"] == {"hard": {"pods": "3"}}


def edited_kubeconfig(cluster, folder, user=None, server=None):
    config = json.loads(cluster.kubeconfig.read_text())
    config["users"][0]["user"] = user or config["users"][0]["user"]
    config["clusters"][0]["cluster"]["server"] = server or cluster.url
    (folder / "config").write_text(json.dumps(config))
    return folder / "config"


def plugin(code):
    version = "client.authentication.k8s.io/v1beta1"
    return {"exec": {"apiVersion": version, "command": sys.executable, "args": ["-Sc", code]}}


def test_exec_credentials(cluster, taken, tmp_path):
    credential = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "kind": "ExecCredential",
        "status": {"token": cluster.token},
    }
    user = plugin(f"print({json.dumps(credential)!r})")
    assert read_snapshot(take(edited_kubeconfig(cluster, tmp_path, user))) == read_snapshot(taken)


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({"token": "expired"}, "must be logged in"),
        (plugin("raise SystemExit('your session has expired')"), "your session has expired"),
    ],
)
def test_bad_credentials_are_told_plainly(cluster, tmp_path, user, cause):
    result = clusterfit("snapshot", "--kubeconfig", edited_kubeconfig(cluster, tmp_path, user))
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert "fix: sign in again" in result.stderr


def test_a_server_that_is_down_is_told_plainly(cluster, tmp_path):
    config = edited_kubeconfig(cluster, tmp_path, server=f"https://127.0.0.1:{free_port()}")
    result = clusterfit("snapshot", "--kubeconfig", config)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "refused" in result.stderr


def test_no_kubeconfig_no_context_and_no_kubectl(cluster, monkeypatch):
    assert "names no cluster" in clusterfit("snapshot").stderr
    result = clusterfit("snapshot", "--kubeconfig", cluster.kubeconfig, "--context", "prod")
    assert result.exit_code == 2
    assert "prod" in result.stderr
    monkeypatch.setenv("PATH", "")
    assert "kubectl is not on PATH" in clusterfit("snapshot").stderr


def test_a_thousand_nodes_in_pages_one_of_which_expires(fresh_kube, monkeypatch):
    require("kubectl")
    for index in range(1001):
        fresh_kube.create(gpu_node(f"gpu-{index}"))
    pages, get = [], kubectl.Api.get

    def spy(api, path):
        if "/nodes?" in path:
            pages.append(path)
            if len(pages) == 2:
                raise kubectl.RefusedError("Expired", "the continue parameter is too old")
        return get(api, path)

    monkeypatch.setattr(kubectl.Api, "get", spy)
    taken = take(fresh_kube.kubeconfig)
    (pool,) = taken["pools"]
    assert sorted(pool["nodes"]) == sorted(f"gpu-{index}" for index in range(1001))
    assert ["continue=" in path for path in pages] == [False, True, False, True, True]
    assert (taken["scheduler"], taken["queues"], taken["kinds"]) == (None, [], [])

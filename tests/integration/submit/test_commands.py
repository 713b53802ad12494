"""submit, status, logs and cancel, as a member, against the real controllers."""

import json
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml

from blueprints import Queue
from clusterfit.submit import logs
from tests.integration.controllers.support import SCHEDULERS, lab, pool
from tests.rig.cli import clusterfit
from tests.rig.tools import ROOT


class Lab:
    """A cluster with the pools `h100` (3 nodes), `elastic` (0 to 2) and `resting` (paused)."""

    def __init__(self, cluster, folder):
        self.cluster, self.kubelet, self.folder = cluster, cluster.kubelet, folder
        self.stack = self.write("lab", cluster.stack.blueprint)
        self.member = cluster.member("training")

    def write(self, name, blueprint):
        file = self.folder / f"{name}.py"
        file.write_text(f"from blueprints import *\nblueprint = {blueprint!r}\n")
        return file

    def __call__(self, verb, *arguments, stack=None, by=None):
        access = f"--kubeconfig={(by or self.member).kubeconfig}"
        return clusterfit(verb, stack or self.stack, access, *arguments)

    def submit(self, name, *options, queue="training", pool="h100"):
        place = (f"--name={name}", f"--queue={queue}", f"--pool={pool}")
        result = self("submit", *place, *options, "--", "train", by=self.cluster.member(queue))
        assert result.exit_code == 0, result.output

    def job(self, name):
        result = self("status", name, "--format=json")
        assert result.stdout, result.output
        return json.loads(result.stdout)["jobs"][0]

    def cause(self, name, wanted):
        seen = []

        def probe():
            seen.append(self.job(name)["cause"])
            return seen[-1] if seen[-1] and seen[-1]["id"] == wanted else None

        try:
            return SimpleNamespace(**self.cluster.wait(probe, f"the cause {wanted}", 90))
        except TimeoutError as error:
            error.add_note(f"the last cause: {seen[-1]}")
            raise


@pytest.fixture(scope="module", params=SCHEDULERS)
def scheduler(request):
    return request.param


@pytest.fixture
def run(cluster_for, scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "POLL_SECONDS", 0.2)
    pools = [
        pool(nodes=3),
        pool("elastic", min_nodes=0, max_nodes=2),
        pool("resting", nodes=1, paused=True),
    ]
    queues = [Queue(name="training", weight=3), Queue(name="small", max_accelerators=8)]
    return Lab(cluster_for(lab(scheduler, pools=pools, queues=queues, jobs=[])), tmp_path)


def test_from_a_folder_to_logs_to_nothing_left(run, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.py").write_text("print(1)\n")
    options = ("--queue=training", "--pool=h100", f"--source={tmp_path / 'code'}")
    first = run("submit", *options, "--nodes=2", "--", "torchrun", "train.py")
    assert (first.exit_code, first.stdout) == (0, "train\n"), first.output
    pods = run.cluster.wait_running("train", 2)
    for index, text in ((0, "one"), (1, "two"), (0, "three")):
        run.kubelet.write_log(pods[index], text)
    assert run("logs", "train").stdout == "[0] one\n[1] two\n[0] three\n"
    assert run("logs", "train", "--rank=1").stdout == "two\n"

    report = json.loads(run("status", "--format=json").stdout)
    (job,) = report["jobs"]
    assert (job["state"], job["accelerators"], job["cause"]) == ("running", 16, None)
    assert job["owner"]
    (idle,) = report["idle"]
    assert (idle["ready"], idle["idle"], idle["dollars_per_hour"] > 20) == (24, 8, True)
    assert [(each["cap"], each["share"]) for each in report["queues"]] == [(None, 0.75), (8, 0.25)]
    assert "namespace small" in report["unknown"][0]

    assert "already exists" in run("submit", *options, "--name=train", "--", "a").stderr
    run.kubelet.on_start = lambda pod: (run.kubelet.write_log(pod, "done"), run.kubelet.finish(pod))
    second = run("submit", *options, "--follow", "--", "torchrun", "train.py")
    assert (second.exit_code, second.stdout) == (0, "[0] done\n"), second.output
    assert "train-2 succeeded" in second.stderr

    assert run("cancel", "train").exit_code == 0
    assert [pod["metadata"]["labels"]["clusterfit/job"] for pod in run.cluster.pods()] == [
        "train-2"
    ]

    def files():
        return [
            each["metadata"]["name"] for each in run.cluster.list("v1", "ConfigMap", "training")
        ]

    run.cluster.wait(lambda: "train-files" not in files(), "the source to go with its job")
    assert "train-2-files" in files()


def test_status_says_why_a_job_waits(run):
    run.submit("theirs", queue="small")
    run.cluster.wait_running("theirs", 1)
    run.submit("more", queue="small")
    member, run.member = run.member, run.cluster.member("small")
    cap = run.cause("more", "cap")
    assert ("holds 8 of its cap of 8" in cap.message, "theirs" in cap.fix) == (True, True)

    run.member = member
    run.submit("first")
    run.cluster.wait_running("first", 1)
    run.submit("second", "--nodes=2")
    run.cause("second", "ahead")
    run.cluster.wait(lambda: '"small" with 8' in run.job("second")["cause"]["message"], "the queue")
    assert "first (" in run.job("second")["cause"]["message"]

    for node in run.cluster.nodes("h100")[:2]:
        run.cluster.patch(node, {"spec": {"unschedulable": True}})
    assert node["metadata"]["name"] in run.cause("second", "nodes-not-ready").message

    run.submit("early", pool="elastic")
    assert "autoscaler" in run.cause("early", "nodes-coming").message
    before = run.folder / "before.py"
    before.write_text(run.stack.read_text().replace("paused=True", "paused=False"))
    sent = run("submit", "--queue=training", "--pool=resting", "--", "asleep", stack=before)
    assert sent.exit_code == 0, sent.output
    assert "paused=False" in run.cause("asleep", "paused").fix
    for node in run.cluster.nodes("h100"):
        run.cluster.patch(node, {"spec": {"unschedulable": False}})


def test_status_says_why_a_job_does_not_start_or_has_failed(run):
    run.kubelet.hold("typo", "ImagePullBackOff", "not found")
    run.kubelet.hold("token", "CreateContainerConfigError", 'secret "hub" not found')
    run.submit("typo", "--accelerators=1", "--image=example.com/trian:1")
    run.submit("token", "--accelerators=1", "--secret=HF_TOKEN=hub/token")
    run.submit("greedy", "--accelerators=1")
    assert "example.com/trian:1" in run.cause("typo", "image").message
    assert "create secret generic hub" in run.cause("token", "secret").fix
    run.kubelet.finish(*run.cluster.wait_running("greedy", 1), exit_code=137, reason="OOMKilled")
    assert "memory_gib" in run.cause("greedy", "memory").fix

    run.submit("crash", "--nodes=2")
    pods = run.cluster.wait_running("crash", 2)
    run.kubelet.write_log(pods[1], "step 1\nValueError: nan")
    run.kubelet.finish(pods[1], exit_code=3)
    result = run("logs", "crash", "--follow")
    assert (result.exit_code, "[1] ValueError: nan\n" in result.stdout) == (1, True)
    assert "rank 1 (pod crash-" in result.stderr
    assert "exit code 3\n  | step 1\n  | ValueError: nan\n" in result.stderr


def test_logs_wait_follow_a_restart_and_leave_the_job_on_ctrl_c(run):
    run.kubelet.hold("long")
    run.submit("long", "--max-restarts=1")
    start = "from clusterfit import cli; from clusterfit.submit import logs; "
    start += "logs.POLL_SECONDS = 0.2; cli.main()"
    access = f"--kubeconfig={run.member.kubeconfig}"
    command = [sys.executable, "-c", start, "logs", run.stack, "long", "--follow", access]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        ["timeout", "--foreground", "300", *command], cwd=ROOT, **pipes
    ) as process:
        assert process.stderr.readline().startswith("long: ")
        run.kubelet.release("long")
        (first,) = run.cluster.wait_running("long", 1)
        run.kubelet.write_log(first, "first try")
        assert process.stdout.readline() == "[0] first try\n"
        run.kubelet.finish(first, exit_code=1)
        run.kubelet.write_log(*run.cluster.wait_running("long", 1), "second try")
        assert process.stdout.readline() == "[0] second try\n"
        process.send_signal(signal.SIGINT)
        rest, notes = process.communicate()
    assert (process.returncode, rest) == (130, "")
    assert f"clusterfit logs {run.stack} long --follow {access}" in notes
    assert run.job("long")["state"] == "running"


def test_a_snapshot_and_a_manifest_work_and_another_cluster_is_refused(run, tmp_path):
    snapshot = tmp_path / "cluster.json"
    snapshot.write_text(clusterfit("snapshot", f"--kubeconfig={run.cluster.kubeconfig}").stdout)
    sent = run("submit", "--queue=training", "--nodes=2", "--", "train", stack=snapshot)
    assert sent.exit_code == 0, sent.output
    run.cluster.wait_running("train", 2)
    assert "running" in run("status", "train", stack=snapshot).stdout

    text = run("submit", "--queue=training", "--pool=h100", "--dry-run", "--", "own").stdout
    (tmp_path / "own.yaml").write_text(text)
    other = run.write("other", run.cluster.stack.blueprint.model_copy(update={"name": "other"}))
    refused = run("submit", tmp_path / "own.yaml", stack=other)
    assert (refused.exit_code, 'it is "lab"' in refused.stderr) == (2, True), refused.output
    assert run("submit", tmp_path / "own.yaml").stdout == "own\n"
    run.cluster.wait_running("own", 1)

    job = {**list(yaml.safe_load_all(text))[-1]}
    job["metadata"] = {"name": "bad", "namespace": "training", "finalizers": ["not a name"]}
    job["metadata"]["labels"] = list(yaml.safe_load_all(text))[-1]["metadata"].get("labels", {})
    files = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "bad", "namespace": "training"},
    }
    (tmp_path / "bad.yaml").write_text(yaml.safe_dump_all([files, job]))
    failed = run("submit", tmp_path / "bad.yaml")
    assert (failed.exit_code, "the cluster refused" in failed.stderr) == (1, True), failed.output

    def left():
        return [
            each["metadata"]["name"] for each in run.cluster.list("v1", "ConfigMap", "training")
        ]

    run.cluster.wait(lambda: "bad" not in left(), "the refused job's ConfigMap to go")


def test_every_operators_job_is_one_job_with_its_pods(cluster_for, tmp_path):
    operators = ["jobset", "ray", "mpijob", "trainjob", "lws"]
    cluster = cluster_for(lab("volcano", pools=[pool(nodes=8)], jobs=[]), operators=operators)
    text = (ROOT / "tests/integration/controllers/operator_jobs.yaml").read_text()
    cluster.submit_patiently(text.replace("$SCHEDULER", "volcano"))
    cluster.wait_running("", 8)
    run = Lab(cluster, tmp_path)
    jobs = json.loads(run("status", "--format=json").stdout)["jobs"]
    kinds = ("LeaderWorkerSet", "MPIJob", "RayCluster", "TrainJob")
    seen = sorted((job["kind"], job["state"], job["accelerators"]) for job in jobs)
    assert seen == [(kind, "running", 16) for kind in kinds]

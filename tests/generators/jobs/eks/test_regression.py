"""The workflow, and its watcher against a real API server. The tests play the controllers."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from blueprints import AxlearnFuji, BertPretrain, Job
from clusterfit.sources.stacks import load_stack
from generators.jobs.stack import job_files
from generators.output import write_files
from tests.generators.jobs.eks.support import blueprint, files
from tests.rig.kube import Kube, load_objects
from tests.rig.pods import pods_of
from tests.rig.tools import ROOT, require, run, wait_for

WORKFLOW = "regression/workflow.yml"


@pytest.mark.integration
@pytest.mark.parametrize("instance_type", ["p5.48xlarge", "trn1.32xlarge"])
def test_actionlint_and_shellcheck_pass_the_workflow(instance_type):
    lint = (require("actionlint"), f"-shellcheck={require('shellcheck')}", "-")
    assert run(*lint, stdin=files(instance_type)[WORKFLOW]).stdout == ""


@pytest.mark.integration
def test_a_gke_stack_has_a_workflow_that_passes_actionlint_and_shellcheck():
    generated = job_files(load_stack(ROOT / "stacks/tpu.py").blueprint)
    lint = (require("actionlint"), f"-shellcheck={require('shellcheck')}", "-")
    assert run(*lint, stdin=generated[WORKFLOW]).stdout == ""
    assert "jax-smoke" in json.loads(generated["regression/examples.json"])


def test_the_workflow_holds_no_hardware_fact():
    assert files("p5.48xlarge", nodes=4)[WORKFLOW] == files("p4d.24xlarge", nodes=1)[WORKFLOW]


def test_it_names_the_stack_though_the_cluster_has_another_name():
    workflow = yaml.safe_load(job_files(blueprint("p5.48xlarge"), "production")[WORKFLOW])
    assert workflow["on"]["workflow_dispatch"]["inputs"]["stack"]["default"] == "production"


def test_the_runbook_submits_an_unbuilt_job_once_and_never_unfilled():
    runbook = files("p5.48xlarge", AxlearnFuji())["README.md"]
    assert runbook.count("axlearn/image.sh fill <fuji.yaml | kubectl apply -f -") == 1
    assert "fill <fuji.yaml >fuji.filled\nregression/watch.py fuji.filled\n" in runbook


def test_it_runs_the_examples_in_order_and_never_somebodys_own_job():
    own = Job(name="own", image="a:1", command="train")
    listed = files("trn1.32xlarge", own, BertPretrain())["regression/examples.json"]
    assert json.loads(listed) == ["bert-precompile", "bert"]
    assert WORKFLOW not in files("trn1.32xlarge", own)


def test_its_first_job_generates_checks_and_lists_the_examples(tmp_path):
    require("node")
    steps = yaml.safe_load(files("p5.48xlarge")[WORKFLOW])["jobs"]["generate"]["steps"]
    (script,) = (step["run"] for step in steps if step.get("id") == "jobs")
    env = {"STACK": ROOT / "stacks/p5.py", "GITHUB_OUTPUT": tmp_path / "output"}
    run("bash", "-eo", "pipefail", "-c", script, cwd=tmp_path, env=env)
    examples = json.loads((tmp_path / "output").read_text().removeprefix("examples="))
    assert sorted(examples) == sorted(p.stem for p in tmp_path.glob("jobs.generated/*.yaml"))
    assert len(examples) == 7


@pytest.fixture(scope="module")
def cluster():
    require("kubectl")
    with Kube() as kube:
        kube.install_crds("volcano", "jobset", "pytorch").ensure_namespace("training", "trainer")
        kube.start_controllers("garbagecollector")
        yield kube


class Watch:
    def __init__(self, kube, folder, example):
        self.kube, self.folder, self.file = kube, folder, f"{example}.yaml"
        write_files(folder, files("p5.48xlarge"))
        self.objects = load_objects(folder / self.file)
        self.process = None

    def start(self, *flags):
        command = [sys.executable, "regression/watch.py", self.file, "--poll-seconds=0.3", *flags]
        env = {**os.environ, "KUBECONFIG": str(self.kube.kubeconfig)}
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self.process = subprocess.Popen(command, cwd=self.folder, env=env, **streams)
        return self

    def submitted(self, *flags):
        self.start(*flags)
        wait_for(lambda: len(self.left()) == len(self.objects), "the job to be submitted")
        return self

    def left(self):
        kinds = ((each["apiVersion"], each["kind"]) for each in self.objects)
        return [item for kind in kinds for item in self.kube.list(*kind, "training")]

    def job_reports(self, status):
        self.kube.patch(self.objects[-1], {"status": status}, "status")

    def pod_reports(self, state):
        pod = pods_of(self.objects[-1])[1]
        self.kube.create(pod)
        container = {"name": pod["spec"]["containers"][0]["name"], "state": state}
        self.kube.patch(pod, {"status": {"containerStatuses": [container]}}, "status")

    def end(self):
        output, _ = self.process.communicate(timeout=600)
        return self.process.returncode, output


@pytest.fixture
def watch(cluster, tmp_path, request):
    watch = Watch(cluster, tmp_path, getattr(request, "param", "nccl"))
    yield watch
    watch.process.kill()
    watch.process.wait()
    for each in (*watch.objects, {"apiVersion": "v1", "kind": "Pod"}):
        cluster.delete_all(each["apiVersion"], each["kind"], "training")


def condition(kind):
    times = {"lastTransitionTime": "2026-01-01T00:00:00Z"}
    return {"conditions": [{"type": kind, "status": "True", "reason": "A", "message": "", **times}]}


@pytest.mark.integration
@pytest.mark.parametrize(
    ("watch", "status", "ending"),
    [
        ("nccl", {"state": {"phase": "Completed"}}, (0, "nccl succeeded\n")),
        ("fsdp-llama2-7b", condition("Succeeded"), (0, "fsdp-llama2-7b succeeded\n")),
        ("fuji", condition("Completed"), (0, "fuji succeeded\n")),
        ("nccl", {"state": {"phase": "Terminated"}}, (1, "nccl failed: it is Terminated\n")),
        ("fuji", condition("Failed"), (1, "fuji failed: it is Failed\n")),
    ],
    indirect=["watch"],
)
def test_the_end_of_each_kind_is_seen_and_nothing_is_left(watch, status, ending):
    watch.submitted().job_reports(status)
    assert watch.end() == ending
    assert not watch.left()


@pytest.mark.integration
@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"waiting": {"reason": "ImagePullBackOff"}}, "ImagePullBackOff"),
        ({"waiting": {"reason": "CrashLoopBackOff"}}, "CrashLoopBackOff"),
        ({"terminated": {"reason": "OOMKilled", "exitCode": 137}}, "OOMKilled, exit code 137"),
    ],
)
def test_a_hopeless_pod_ends_the_wait_early(watch, tmp_path, state, words):
    watch.submitted().pod_reports(state)
    assert watch.end() == (1, f"nccl failed: pod nccl-worker-1: {words}\n")
    assert words.partition(",")[0] in (tmp_path / "logs/nccl-pods.txt").read_text()
    assert (tmp_path / "logs/nccl-worker-1.log").exists()
    assert not watch.left()


@pytest.mark.integration
def test_a_job_that_never_ends_times_out(watch, tmp_path):
    watch.pod_reports({"waiting": {"reason": "ContainerCreating"}})
    assert watch.start("--minutes=0.01").end() == (1, "nccl timed out after 0.01 minutes\n")
    assert "Min Available" in (tmp_path / "logs/nccl.txt").read_text()
    assert not watch.left()


@pytest.mark.integration
def test_the_job_is_kept_until_its_pods_are_gone(watch, cluster):
    """Volcano can forget a job that is made while the pods of one with its name still end."""
    job = watch.submitted().left()[-1]
    owner = {key: job["metadata"][key] for key in ("name", "uid")}
    owner |= {"apiVersion": job["apiVersion"], "kind": job["kind"], "blockOwnerDeletion": True}
    pod = pods_of(watch.objects[-1])[0]
    pod["metadata"] |= {"ownerReferences": [owner], "finalizers": ["example.com/slow-to-stop"]}
    cluster.create(pod)
    watch.job_reports({"state": {"phase": "Completed"}})

    def is_stopping():
        now = cluster.get("v1", "Pod", pod["metadata"]["name"], "training")
        return "deletionTimestamp" in now["metadata"]

    wait_for(is_stopping, "the pod to be deleted")
    kinds, status = [each["kind"] for each in watch.left()], watch.process.poll()
    cluster.patch(pod, {"metadata": {"finalizers": None}})
    assert ("Job" in kinds, status) == (True, None)
    assert watch.end() == (0, "nccl succeeded\n")
    assert not watch.left()


@pytest.mark.integration
def test_a_cancelled_run_cleans_up(watch):
    watch.submitted().process.terminate()
    assert watch.end() == (1, "stopped\n")
    assert not watch.left()


@pytest.mark.integration
def test_a_killed_run_is_cleaned_up_by_its_id_and_by_no_other_run(watch):
    watch.submitted("--run-id=1").process.kill()
    watch.end()
    status, output = watch.start("--run-id=2").end()
    assert (status, "already exists" in output) == (1, True)
    assert len(watch.left()) == len(watch.objects)
    assert watch.start("--run-id=1", "--clean-up").end() == (0, "")
    assert not watch.left()

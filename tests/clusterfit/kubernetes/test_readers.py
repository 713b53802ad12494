"""The same fault is found in every kind, and each kind's own ways are followed."""

import pytest
import yaml

from clusterfit.check import check_paths
from tests.clusterfit.check import kinds
from tests.clusterfit.check.kinds import GANGS, KINDS, an_object, everything, template
from tests.clusterfit.check.support import as_text, check, verdicts


def judged(objects, **options):
    return verdicts(check(objects, everything(), **options))


@pytest.mark.parametrize("kind", KINDS)
def test_a_job_that_fills_the_pool_has_no_fault(kind):
    report = check(kind(4, template()), everything())
    assert (report.checked, report.findings) == (1, ())
    assert all("entry point is not read" in each.reason for each in report.unchecked)


@pytest.mark.parametrize("kind", KINDS)
def test_one_pod_more_stops_a_gang_and_only_delays_others(kind):
    severity = "error" if kind in GANGS else "warning"
    assert judged(kind(5, template())) == [f"{severity} gang-too-large"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_fault_in_the_pod_is_found_at_its_line(kind):
    text = as_text(kind(2, template(nodeSelector={"pool": "renamed"})))
    findings = check(text, everything()).findings
    assert {each.rule for each in findings} == {"selector-unmatched"}
    assert all("pool: renamed" in text.splitlines()[each.line - 1] for each in findings)


@pytest.mark.parametrize("kind", KINDS)
def test_a_container_field_in_the_pod_is_misplaced(kind):
    findings = check(kind(2, template(imagePullPolicy="Always")), everything()).errors
    assert {(each.rule, each.fix) for each in findings} == {
        ("field-unknown", "move it to a container")
    }


@pytest.mark.parametrize(
    ("kind", "longest"),
    [
        (kinds.job, 61),
        (kinds.cron_job, 52),
        (kinds.stateful_set, 52),
        (kinds.deployment, 253),
        (kinds.volcano_job, 54),
        (kinds.jobset, 51),
        (kinds.pytorch_job, 54),
        (kinds.mpi_job, 54),
        (kinds.train_job, 48),
        (kinds.ray_cluster, 53),
        (kinds.ray_job, 47),
        (kinds.leader_worker_set, 50),
    ],
)
def test_the_longest_name_of_each_kind(kind, longest):
    objects = kind(2, template())
    objects[-1]["metadata"]["name"] = "n" * longest
    assert judged(objects) == []
    objects[-1]["metadata"]["name"] += "n"
    (finding,) = check(objects, everything()).findings
    assert (finding.rule, finding.fix) == ("name-too-long", "shorten metadata.name by 1")


def test_names_are_measured_at_the_highest_index():
    (job,) = kinds.volcano_job(11, template({}))
    job["metadata"]["name"] = "n" * 54
    assert judged(job) == ["error name-too-long"]


def test_the_coordinator_label_holds_the_name_twice():
    (job,) = kinds.jobset(2, template())
    job["metadata"]["name"] = "n" * 30
    job["spec"]["coordinator"] = {"replicatedJob": "w"}
    (finding,) = check(job).findings
    assert "coordinator label" in finding.message
    assert finding.fix == "shorten metadata.name by 2"


def test_a_train_job_is_laid_over_its_runtime():
    runtime, job = kinds.train_job(2, template())
    job["spec"]["trainer"]["resourcesPerNode"] = {"limits": {"nvidia.com/gpu": 9}}
    assert judged([runtime, job]) == ["error resource-too-large"]


@pytest.mark.parametrize("field", ["runtimePatches", "podTemplateOverrides", "podSpecOverrides"])
def test_a_train_job_can_change_its_runtimes_pods(field):
    runtime, job = kinds.train_job(2, template())
    spec, targets = {"nodeSelector": {"pool": "gone"}}, {"targetJobs": [{"name": "node"}]}
    patched = {"name": "node", "template": {"spec": {"template": {"spec": spec}}}}
    job["spec"][field] = [
        {
            "runtimePatches": {
                "manager": "example.com/me",
                "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [patched]}}},
            },
            "podTemplateOverrides": {**targets, "spec": spec},
            "podSpecOverrides": {**targets, **spec},
        }[field]
    ]
    assert judged([runtime, job]) == ["error selector-unmatched"]


def test_a_fault_of_a_runtime_in_another_file_is_told_at_the_reference(tmp_path):
    runtime, job = kinds.train_job(2, template(nodeSelector={"pool": "gone"}))
    (tmp_path / "runtime.yaml").write_text(as_text(runtime))
    (tmp_path / "job.yaml").write_text(as_text(job))
    (finding,) = check_paths([tmp_path], everything()).findings
    assert finding.file.endswith("job.yaml")
    assert "runtimeRef" in as_text(job).splitlines()[finding.line - 1]


def test_a_train_job_without_its_runtime_is_unchecked():
    report = check(kinds.train_job(99, template())[1], everything())
    assert (report.checked, report.findings) == (1, ())
    assert "ClusterTrainingRuntime" in report.unchecked[0].reason


def test_jobs_that_run_in_turn_do_not_share_the_nodes():
    (job,) = kinds.jobset(4, template())
    later = kinds.replicated("x", 4, template(), dependsOn=[{"name": "w", "status": "Complete"}])
    job["spec"]["replicatedJobs"].append(later)
    assert judged(job) == []
    later["dependsOn"][0]["status"] = "Ready"
    assert judged(job) == ["error gang-too-large"]


def test_a_ray_group_with_no_pods_yet_only_warns():
    assert judged(kinds.ray_cluster(0, template(nodeSelector={"pool": "gone"}))) == [
        "warning selector-unmatched"
    ]


def test_a_stateful_set_brings_its_own_claims():
    pods = template()
    pods["spec"]["containers"][0]["volumeMounts"].append({"name": "disk", "mountPath": "/disk"})
    (job,) = kinds.stateful_set(1, pods)
    assert judged(job) == ["error field-invalid"]
    job["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "disk"}}]
    assert judged(job) == []


def test_the_volumes_of_a_volcano_job_are_claims():
    volumes = [{"mountPath": "/data", "volumeClaimName": "gone"}]
    assert judged(kinds.volcano_job(1, template(), volumes=volumes)) == ["error claim-missing"]


def test_what_the_pytorch_operator_refuses():
    (job,) = kinds.pytorch_job(2, template(name="main"))
    job["spec"]["pytorchReplicaSpecs"]["Master"]["replicas"] = 2
    messages = [each.message for each in check(job).errors]
    assert sum('a container named "pytorch"' in message for message in messages) == 2
    assert "Master has 2 replicas, and must have 1" in messages


@pytest.mark.parametrize(
    "text",
    [
        "workerPoolSpecs:\n- machineSpec: {machineType: ct5lp-hightpu-4t, tpuTopology: 4x4}\n"
        "  replicaCount: 4\n  containerSpec: {imageUri: a}",
        "job_spec:\n  worker_pool_specs:\n"
        "  - machine_spec: {machine_type: ct5lp-hightpu-4t, tpu_topology: 4x4}\n"
        "    replica_count: '4'\n    python_package_spec: {python_module: train}",
    ],
)
def test_vertex_jobs_in_each_spelling(text):
    assert verdicts(check(text, "tpu-v5e")) == ["error vertex-shape"]


@pytest.mark.parametrize(
    ("api_version", "kind", "fix"),
    [
        ("v1", "Job", "set apiVersion to batch/v1"),
        ("batch/v1beta1", "Job", "set apiVersion to batch/v1"),
        ("batch/v1", "job", "write Job"),
    ],
)
def test_a_kind_that_is_not_served(api_version, kind, fix):
    job = kinds.job(1, template())[0] | {"apiVersion": api_version, "kind": kind}
    assert [(each.rule, each.fix) for each in check(job).findings] == [("kind-not-installed", fix)]


def test_an_unknown_kind_is_unchecked_and_one_with_no_pods_is_passed_over():
    report = check([an_object("example.com/v1", "Job"), an_object("v1", "ConfigMap")])
    assert (report.checked, report.findings) == (0, ())
    assert [each.reason for each in report.unchecked] == [
        "Job (example.com/v1) is not a kind that can be checked"
    ]


def test_lists_are_opened():
    items = [kinds.pod(), *kinds.volcano_job(5, template())]
    for whole in ({"apiVersion": "v1", "kind": "List", "items": items}, items):
        report = check(yaml.safe_dump(whole))
        assert (report.checked, verdicts(report)) == (2, ["error gang-too-large"])

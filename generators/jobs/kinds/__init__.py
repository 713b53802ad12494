"""A placed job as a Volcano Job, a JobSet or a PyTorchJob, tied to its queue."""

from blueprints.catalog.tpu import NODE_POOL_LABEL
from blueprints.resolved.cluster import EXCLUSIVE_ANNOTATION, JOBSET, PYTORCH_JOB, VOLCANO_JOB
from blueprints.resolved.placement import Placement
from generators.jobs.platforms import PLATFORMS
from generators.jobs.pod import Program, files_name, pod_template
from generators.kubernetes.manifests import Manifest, manifest
from generators.kubernetes.schedulers import scheduler_named


def job_objects(placement: Placement, program: Program) -> list[Manifest]:
    """Everything that `kubectl apply` needs for one job, the job itself last."""
    groups = placement.slices if placement.pins_slices else 1
    pods = [pod_template(placement, program, index) for index in range(groups)]
    if placement.platform in PLATFORMS:
        for pod in pods:
            PLATFORMS[placement.platform].finish_pod(placement, pod)
    build = {VOLCANO_JOB: _volcano_job, JOBSET: _jobset, PYTORCH_JOB: _pytorch_job}[placement.kind]
    objects = scheduler_named(placement.scheduler).submit(placement, build(placement, pods), pods)
    if not program.files:
        return objects
    files = dict(program.files)
    return [
        manifest("v1", "ConfigMap", files_name(placement), placement.namespace, data=files),
        *objects,
    ]


def _job(placement: Placement, version: str, spec: Manifest) -> Manifest:
    group, kind = placement.kind.split("/")
    return manifest(f"{group}/{version}", kind, placement.job.name, placement.namespace, spec=spec)


def _volcano_job(placement: Placement, pods: list[Manifest]) -> Manifest:
    restarts = placement.job.max_restarts
    # Terminating keeps the failed pod and its log. Volcano counts the first run as a retry.
    action = "RestartJob" if restarts else "TerminateJob"
    spec = {
        "maxRetry": restarts + 1,
        "plugins": {
            "env": [],
            "svc": ["--publish-not-ready-addresses", "--disable-network-policy"],
        },
        "policies": [{"events": ["PodFailed", "PodEvicted"], "action": action}],
        "tasks": [{"name": placement.group(), "replicas": placement.nodes, "template": pods[0]}],
    }
    return _job(placement, "v1alpha1", spec)


def _jobset(placement: Placement, pods: list[Manifest]) -> Manifest:
    size = {"parallelism": placement.hosts, "completions": placement.hosts}
    each = {**size, "completionMode": "Indexed", "backoffLimit": 0}
    groups = [
        {
            "name": placement.group(index),
            "replicas": placement.slices // len(pods),
            "template": {"spec": {**each, "template": pod}},
        }
        for index, pod in enumerate(pods)
    ]
    restarts = {"maxRestarts": placement.job.max_restarts}
    job = _job(placement, "v1alpha2", {"failurePolicy": restarts, "replicatedJobs": groups})
    _restart_freely_when_preempted(job["spec"])
    if placement.pool.slice and placement.hosts > 1 and not placement.pins_slices:
        one_pool_each = {EXCLUSIVE_ANNOTATION: NODE_POOL_LABEL}
        job["metadata"]["annotations"] = one_pool_each
    return job


def _pytorch_job(placement: Placement, pods: list[Manifest]) -> Manifest:
    restarts = placement.job.max_restarts
    policy = pods[0]["spec"]["restartPolicy"] = "OnFailure" if restarts else "Never"
    workers = {"replicas": placement.nodes, "restartPolicy": policy, "template": pods[0]}
    # The operator sums restarts over pods, and when one worker fails they all do.
    limit = {"backoffLimit": (restarts + 1) * placement.nodes} if restarts else {}
    spec = {
        # The operator appends this as a variable, which would win over the job's own.
        "nprocPerNode": placement.job.env.get("PET_NPROC_PER_NODE", str(placement.pool.chips)),
        "runPolicy": {"cleanPodPolicy": "Running", **limit},
        "pytorchReplicaSpecs": {"Worker": workers},
    }
    return _job(placement, "v1", spec)


def _restart_freely_when_preempted(jobset: Manifest) -> None:
    """Keeps `max_restarts` for the program's own failures."""
    disrupted = {"type": "DisruptionTarget", "status": "True"}
    for group in jobset["replicatedJobs"]:
        rule = {"action": "FailJob", "onPodConditions": [disrupted]}
        group["template"]["spec"]["podFailurePolicy"] = {"rules": [rule]}
    jobset["failurePolicy"]["rules"] = [
        {
            "name": "preempted",
            "action": "RestartJobSetAndIgnoreMaxRestarts",
            "onJobFailureReasons": ["PodFailurePolicy"],
        }
    ]

"""One small job of each kind, on whole p5 nodes, that has no fault on `everything()`."""

from functools import cache

from blueprints import Existing
from blueprints.catalog.add_ons import OPERATORS
from clusterfit.sources.stacks import load_stack
from tests.clusterfit.check.support import CASES

WHOLE_NODE = {"nvidia.com/gpu": 8, "vpc.amazonaws.com/efa": 32}
OTHER_KINDS = ["MPIJob", "TrainJob", "RayJob", "RayCluster", "RayService", "LeaderWorkerSet"]


def blueprint(name="p5", **changes):
    return load_stack(CASES / "blueprints" / f"{name}.yaml").blueprint.model_copy(update=changes)


@cache
def everything(**changes):
    """Four p5 nodes, with every operator."""
    return blueprint(existing=Existing(kinds=OTHER_KINDS), jobs=[], **changes).resolve()


@cache
def installed(**changes):
    """As `everything`, with the stack's own operators, whose releases are known."""
    existing = Existing(kinds=["LeaderWorkerSet"])
    return blueprint(existing=existing, operators=tuple(OPERATORS), jobs=[], **changes)


def container(name="pytorch", limits=WHOLE_NODE, **fields):
    return {"name": name, "image": "train:1", "resources": {"limits": dict(limits)}, **fields}


def template(limits=WHOLE_NODE, name="pytorch", metadata=None, **spec):
    mounts = [{"name": "shm", "mountPath": "/dev/shm"}]
    return {
        "metadata": {"labels": {"app": "train"}, **(metadata or {})},
        "spec": {
            "containers": [container(name, limits, volumeMounts=mounts)],
            "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}],
            **spec,
        },
    }


def an_object(api_version, kind, spec=None, name="train", **metadata):
    metadata = {"name": name, "namespace": "training", **metadata}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec or {}}


def pod(limits=WHOLE_NODE, **spec):
    return an_object("v1", "Pod", template(limits, **spec)["spec"])


def _job_spec(nodes, pods):
    pods = {**pods, "spec": {"restartPolicy": "Never", **pods["spec"]}}
    return {"parallelism": nodes, "completions": nodes, "template": pods}


def job(nodes, pods):
    spec = _job_spec(nodes, pods) | {"completionMode": "Indexed"}
    spec["template"]["spec"]["subdomain"] = "train"
    return [an_object("batch/v1", "Job", spec)]


def cron_job(nodes, pods):
    spec = {"schedule": "@daily", "jobTemplate": {"spec": job(nodes, pods)[0]["spec"]}}
    return [an_object("batch/v1", "CronJob", spec)]


def deployment(nodes, pods, kind="Deployment"):
    spec = {"replicas": nodes, "selector": {"matchLabels": {"app": "train"}}, "template": pods}
    return [an_object("apps/v1", kind, spec)]


def stateful_set(nodes, pods):
    return deployment(nodes, pods, "StatefulSet")


def volcano_job(nodes, pods, **spec):
    tasks = [{"name": "worker", "replicas": nodes, "template": pods}]
    spec = {"queue": "training", "tasks": tasks, **spec}
    return [an_object("batch.volcano.sh/v1alpha1", "Job", spec)]


def replicated(name, nodes, pods, **fields):
    return {"name": name, "template": {"spec": _job_spec(nodes, pods)}, **fields}


def jobset(nodes, pods):
    spec = {"replicatedJobs": [replicated("w", nodes, pods)]}
    return [an_object("jobset.x-k8s.io/v1alpha2", "JobSet", spec)]


def _queued():
    return {"runPolicy": {"schedulingPolicy": {"queue": "training"}}}


def pytorch_job(nodes, pods):
    roles = {"Master": {"replicas": 1, "template": pods}}
    if nodes > 1:
        roles["Worker"] = {"replicas": nodes - 1, "template": pods}
    return [an_object("kubeflow.org/v1", "PyTorchJob", {**_queued(), "pytorchReplicaSpecs": roles})]


def mpi_job(nodes, pods):
    roles = {
        "Launcher": {"template": template({})},
        "Worker": {"replicas": nodes, "template": pods},
    }
    return [an_object("kubeflow.org/v2beta1", "MPIJob", {**_queued(), "mpiReplicaSpecs": roles})]


def train_job(nodes, pods):
    pods = {**pods, "spec": {**pods["spec"]}}
    pods["spec"]["containers"] = [{**each, "name": "node"} for each in pods["spec"]["containers"]]
    step = replicated("node", 1, pods)
    step["template"]["metadata"] = {
        "labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}
    }
    runtime = {
        "mlPolicy": {"numNodes": 1, "torch": {}},
        "template": {"spec": {"replicatedJobs": [step]}},
    }
    spec = {"runtimeRef": {"name": "torch"}, "trainer": {"numNodes": nodes}}
    return [
        an_object("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", runtime, "torch"),
        an_object("trainer.kubeflow.org/v1alpha1", "TrainJob", spec),
    ]


def _ray_spec(nodes, pods):
    group = {"groupName": "gpu", "replicas": nodes, "minReplicas": nodes, "template": pods}
    head = {"rayStartParams": {}, "template": template({"cpu": 1})}
    return {"headGroupSpec": head, "workerGroupSpecs": [group | {"rayStartParams": {}}]}


def ray_cluster(nodes, pods):
    return [an_object("ray.io/v1", "RayCluster", _ray_spec(nodes, pods))]


def ray_job(nodes, pods):
    spec = {"rayClusterSpec": _ray_spec(nodes, pods), "shutdownAfterJobFinishes": True}
    return [an_object("ray.io/v1", "RayJob", spec)]


def ray_service(nodes, pods):
    return [an_object("ray.io/v1", "RayService", {"rayClusterConfig": _ray_spec(nodes, pods)})]


def leader_worker_set(nodes, pods):
    spec = {"leaderWorkerTemplate": {"size": nodes, "workerTemplate": pods}}
    return [an_object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec)]


GANGS = [
    job,
    cron_job,
    volcano_job,
    jobset,
    pytorch_job,
    mpi_job,
    train_job,
    ray_cluster,
    ray_job,
    ray_service,
    leader_worker_set,
]
KINDS = [*GANGS, deployment, stateful_set]

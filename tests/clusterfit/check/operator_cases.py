"""A valid job of each kind, and edits to it, each with the rule that should refuse it or None.

The quick tests hold `check` to this table, and the integration tests hold the table to the real
API server, webhooks and controllers.
"""

import copy
import json
from typing import NamedTuple

from tests.clusterfit.check.kinds import an_object

REMOVE = object()
INVALID, KUEUE = "field-invalid", "kueue-refused"
STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
QUEUED = {"metadata.labels": {"kueue.x-k8s.io/queue-name": "training"}}


def pods(name="main", **spec):
    container = {
        "name": name,
        "image": "example.com/train:1",
        "env": [{"name": "MODE", "value": "fast"}],
        "resources": {"requests": {"cpu": "10m"}},
        "volumeMounts": [{"name": "work", "mountPath": "/work"}],
    }
    volumes, anywhere = [{"name": "work", "emptyDir": {}}], [{"operator": "Exists"}]
    spec = {"containers": [container], "volumes": volumes, "tolerations": anywhere, **spec}
    return {"metadata": {"labels": {"app": "train"}}, "spec": spec}


def _pod():
    template = pods(restartPolicy="Never", dnsPolicy="ClusterFirst", hostname="one")
    template["spec"]["containers"][0] |= {
        "imagePullPolicy": "Always",
        "ports": [{"name": "http", "containerPort": 80, "protocol": "TCP"}],
        "readinessProbe": {"exec": {"command": ["true"]}, "periodSeconds": 5},
    }
    rank = {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    template["spec"]["containers"][0]["env"].append(rank)
    return [an_object("v1", "Pod", template["spec"], labels={"app": "train"})]


def _job_spec(name="main"):
    return {"parallelism": 1, "completions": 1, "template": pods(name, restartPolicy="Never")}


def _job():
    rule = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [3]}}
    spec = {"completionMode": "Indexed", "backoffLimit": 1, "podFailurePolicy": {"rules": [rule]}}
    return [an_object("batch/v1", "Job", _job_spec() | spec)]


def _volcano():
    spec = {
        "queue": "training",
        "maxRetry": 2,
        "plugins": {"svc": [], "env": []},
        "policies": [{"event": "PodFailed", "action": "RestartJob"}],
        "tasks": [{"name": name, "replicas": 1, "template": pods()} for name in ("a", "b")],
    }
    return [an_object("batch.volcano.sh/v1alpha1", "Job", spec)]


def _jobset():
    rule = {"name": "stop", "action": "FailJobSet", "targetReplicatedJobs": ["a"]}
    spec = {
        "network": {"enableDNSHostnames": True},
        "successPolicy": {"operator": "All", "targetReplicatedJobs": ["b"]},
        "failurePolicy": {"maxRestarts": 1, "rules": [rule]},
        "replicatedJobs": [{"name": name, "template": {"spec": _job_spec()}} for name in "ab"],
    }
    return [an_object("jobset.x-k8s.io/v1alpha2", "JobSet", spec)]


def _roles(*names, container):
    role = {"replicas": 1, "restartPolicy": "Never", "template": pods(container)}
    return dict.fromkeys(names, role)


def _run_policy():
    return {"cleanPodPolicy": "None", "backoffLimit": 1, "schedulingPolicy": {"queue": "training"}}


def _pytorch():
    roles = _roles("Master", "Worker", container="pytorch")
    spec = {"nprocPerNode": "1", "runPolicy": _run_policy(), "pytorchReplicaSpecs": roles}
    return [an_object("kubeflow.org/v1", "PyTorchJob", spec)]


def _mpi():
    roles = _roles("Launcher", "Worker", container="main")
    spec = {"slotsPerWorker": 1, "mpiImplementation": "OpenMPI", "runPolicy": _run_policy()}
    return [an_object("kubeflow.org/v2beta1", "MPIJob", spec | {"mpiReplicaSpecs": roles})]


def _ray_spec():
    group = {"groupName": "g", "replicas": 1, "minReplicas": 1, "maxReplicas": 2}
    started = {"rayStartParams": {"num-cpus": "1"}, "template": pods()}
    return {"headGroupSpec": started, "workerGroupSpecs": [group | started]}


def _ray(kind, spec):
    return [an_object("ray.io/v1", kind, spec, labels={"volcano.sh/queue-name": "training"})]


def _ray_job():
    spec = {"entrypoint": "python train.py", "shutdownAfterJobFinishes": True}
    return _ray("RayJob", spec | {"ttlSecondsAfterFinished": 5, "rayClusterSpec": _ray_spec()})


def _leader_worker_set():
    group = {"size": 2, "restartPolicy": "None", "leaderTemplate": pods(), "workerTemplate": pods()}
    rollout = {"type": "RollingUpdate", "rollingUpdateConfiguration": {"maxUnavailable": 1}}
    spec = {"replicas": 1, "rolloutStrategy": rollout, "leaderWorkerTemplate": group}
    return [an_object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec)]


def _train_job():
    step = {"metadata": {"labels": {STEP: "trainer"}}, "spec": {"template": pods("node")}}
    jobs = {"replicatedJobs": [{"name": "node", "template": step}]}
    runtime = {"mlPolicy": {"numNodes": 1, "torch": {}}, "template": {"spec": jobs}}
    pod = {"nodeSelector": {"kubernetes.io/os": "linux"}}
    patched = {"name": "node", "template": {"spec": {"template": {"spec": pod}}}}
    patch = {"template": {"spec": {"replicatedJobs": [patched]}}}
    spec = {
        "runtimeRef": {"name": "train", "kind": "TrainingRuntime"},
        "trainer": {"numNodes": 2, "numProcPerNode": 1, "env": [{"name": "A", "value": "b"}]},
        "runtimePatches": [{"manager": "example.com/me", "trainingRuntimeSpec": patch}],
    }
    api = "trainer.kubeflow.org/v1alpha1"
    return [an_object(api, "TrainingRuntime", runtime), an_object(api, "TrainJob", spec)]


VALID = {
    "pod": _pod(),
    "job": _job(),
    "volcano": _volcano(),
    "jobset": _jobset(),
    "pytorch": _pytorch(),
    "mpi": _mpi(),
    "ray": _ray("RayCluster", _ray_spec()),
    "rayjob": _ray_job(),
    "lws": _leader_worker_set(),
    "train": _train_job(),
    "rayservice": _ray("RayService", {"rayClusterConfig": _ray_spec()}),
}


class Case(NamedTuple):
    """An edit's key is a path with dots. It leads into the runtime if it starts with `runtime.`."""

    kind: str
    edits: dict
    rule: str | None = INVALID

    def objects(self, name="train"):
        objects = json.loads(json.dumps(VALID[self.kind]))
        for manifest in objects:
            manifest["metadata"]["name"] = name
        if self.kind == "train":
            objects[1]["spec"]["runtimeRef"]["name"] = name
        for path, value in self.edits.items():
            steps = path.split(".") if isinstance(path, str) else list(path)
            parent = objects[0 if steps[0] == "runtime" else -1]
            _put(parent, steps[1:] if steps[0] == "runtime" else steps, value)
        return objects

    def __str__(self):
        edits = (f"{k}={'removed' if v is REMOVE else v}" for k, v in self.edits.items())
        return f"{self.kind}: {', '.join(edits)}"[:240]


def _put(parent, steps, value):
    *outer, last = (int(step) if str(step).isdigit() else step for step in steps)
    for step in outer:
        parent = parent[step] if isinstance(parent, list) else parent.setdefault(step, {})
    if value is REMOVE:
        del parent[last]
    elif last == "+":
        parent.append(copy.deepcopy(value))
    else:
        parent[last] = copy.deepcopy(value)


def _under(prefix, kind, *rows):
    for edits, *rule in rows:
        yield Case(kind, {f"{prefix}.{path}": value for path, value in edits.items()}, *rule)


HOST = "kubernetes.io/hostname"
MAIN = "containers.0"
MOUNT = f"template.spec.{MAIN}.volumeMounts.0.mountPath"
CLAIM = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
CLAIMS = [{"templates": [{"metadata": {"name": "data"}, "spec": CLAIM}]}]
CHILD = "replicatedJobs.1.template.spec"
WORKERS = "workerGroupSpecs.0"
HEAD_ENV = f"headGroupSpec.template.spec.{MAIN}.env.+"
GROUP = "leaderWorkerTemplate"
PATCHED = "runtimePatches.0.trainingRuntimeSpec.template.spec.replicatedJobs.0"
PATCHED_POD = f"{PATCHED}.template.spec.template.spec"
RULE = "podFailurePolicy.rules.0"
ROLLOUT = "rolloutStrategy.rollingUpdateConfiguration"
SCALING = {"enableInTreeAutoscaling": True}
TWICE = {"name": "MODE", "value": "slow"}


def _deletion(*rules):
    rows = [{"policy": p, "condition": {"jobStatus": "FAILED", "ttlSeconds": t}} for p, t in rules]
    keeps = {"shutdownAfterJobFinishes": False, "ttlSecondsAfterFinished": 0}
    return keeps | {"deletionStrategy": {"deletionRules": rows}}


def _upgrade(**changes):
    options = {"gatewayClassName": "a", "intervalSeconds": 5, "stepSizePercent": 20} | changes
    strategy = {"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options}
    return {"upgradeStrategy": strategy, "rayClusterConfig.enableInTreeAutoscaling": True}


def _initializing(timeout, rule=INVALID):
    annotations = {"ray.io/initializing-timeout": timeout}
    return Case("rayservice", {"metadata.annotations": annotations}, rule)


FLUX = {"runtime.spec.mlPolicy": {"numNodes": 1, "flux": {}}}
RUNTIME_POD = "runtime.spec.template.spec.replicatedJobs.0.template.spec.template.spec"
CASES = [
    *(Case(kind, {}, None) for kind in VALID),
    Case("pod", {"metadata.labels": {"a/b/c": "d"}}, "name-invalid"),
    *_under(
        "spec",
        "pod",
        ({f"{MAIN}.env.+": TWICE}, None),
        ({f"{MAIN}.env.+": {"name": "A=b"}},),
        ({f"{MAIN}.env.1.value": "both"},),
        ({f"{MAIN}.env.1.valueFrom.fieldRef.fieldPath": "metadata.labels['app']"}, None),
        ({f"{MAIN}.ports.0.name": "much-too-long-a-name"},),
        ({f"{MAIN}.ports.0.hostPort": 81, "hostNetwork": True},),
        ({f"{MAIN}.volumeMounts.0.subPath": "/a"},),
        ({f"{MAIN}.securityContext": {"privileged": True, "allowPrivilegeEscalation": False}},),
        ({"volumes.0.hostPath": {"path": "/tmp"}},),
        ({"dnsPolicy": "None"},),
        ({f"{MAIN}.readinessProbe.exec": {}},),
        ({"tolerations.0.tolerationSeconds": 5},),
        ({"initContainers": [{"name": "main", "image": "a"}]},),
        (
            {f"{MAIN}.resources": {"requests": {"a.b/c": 8}, "limits": {"a.b/c": None}}},
            "resource-invalid",
        ),
    ),
    *_under(
        "spec",
        "job",
        ({"template.spec.restartPolicy": "OnFailure"},),
        ({"podReplacementPolicy": "TerminatingOrFailed"},),
        ({"completionMode": "NonIndexed", "backoffLimitPerIndex": 1},),
        ({"maxFailedIndexes": 1},),
        ({f"{RULE}.action": "FailIndex"},),
        ({f"{RULE}.onExitCodes.values": [3, 1]},),
        ({f"{RULE}.onExitCodes.containerName": "other"},),
    ),
    *_under(
        "spec",
        "volcano",
        ({"plugins.mpi": ["--master", "a", "--worker=b"]}, None),
        ({"plugins.mpi": ["--master=a --worker=b"]},),
        ({"plugins.mpi": ["--hosts=2", "--master=a"]},),
        ({"plugins.ray": []},),
        ({"plugins.ssh": [], f"tasks.0.{MOUNT}": "/root/.ssh"},),
        ({"plugins.ssh": ["--ssh-key-file-path=/keys"], f"tasks.0.{MOUNT}": "/root/.ssh"}, None),
        ({f"tasks.1.{MOUNT}": "/etc/volcano"},),
        ({"volumes": [{"mountPath": "/a", "volumeClaim": CLAIM}], f"tasks.0.{MOUNT}": "/a"},),
        ({"volumes": [{"mountPath": "/a", "volumeClaim": CLAIM}] * 2},),
        ({"tasks.0.topologyPolicy": "restricted"},),
        ({"tasks.0.partitionPolicy": {"totalPartitions": 1, "partitionSize": 2}},),
        ({"networkTopology": {"highestTierAllowed": 1, "highestTierName": "a"}},),
        ({f"tasks.0.template.spec.{MAIN}.env.+": TWICE},),
        ({"tasks.0.dependsOn": {"name": ["b"]}, "minAvailable": 1}, None),
        ({"tasks.0.dependsOn": {"name": ["b"]}, "tasks.0.minAvailable": 0}, None),
    ),
    *_under(
        "spec",
        "jobset",
        ({"network.subdomain": "a.b"},),
        ({"managedBy": "me"},),
        ({"replicatedJobs.0.groupName": "A"},),
        ({"failurePolicy.rules.+": {"name": "stop", "action": "RestartJobSet"}},),
        ({f"{CHILD}.completions": REMOVE},),
        ({f"{CHILD}.template.spec.{MAIN}.env.+": TWICE},),
        (
            {
                "startupPolicy.startupPolicyOrder": "InOrder",
                "replicatedJobs.1.dependsOn": [{"name": "a", "status": "Ready"}],
            },
        ),
        ({"volumeClaimPolicies": CLAIMS},),
        (
            {
                "volumeClaimPolicies": CLAIMS,
                f"{CHILD}.template.spec.{MAIN}.volumeMounts.0.name": "data",
            },
            None,
        ),
    ),
    *_under(
        "spec",
        "pytorch",
        ({"pytorchReplicaSpecs.Master.replicas": REMOVE},),
        ({"pytorchReplicaSpecs.Worker.replicas": REMOVE}, None),
        ({"pytorchReplicaSpecs.Worker.replicas": 0},),
        ({"pytorchReplicaSpecs.Worker": REMOVE, "elasticPolicy": {"minReplicas": 1}},),
        ({f"pytorchReplicaSpecs.Worker.template.spec.{MAIN}.env.+": TWICE},),
        ({"runPolicy.managedBy": "example.com/me"},),
    ),
    *_under(
        "spec",
        "mpi",
        ({"mpiReplicaSpecs.Launcher": REMOVE},),
        ({"mpiReplicaSpecs.Launcher.replicas": 2},),
        ({"mpiReplicaSpecs.Launcher.replicas": REMOVE}, None),
        ({"mpiReplicaSpecs.Worker.replicas": REMOVE},),
        ({"mpiReplicaSpecs.Worker.restartPolicy": "Always"},),
        ({f"mpiReplicaSpecs.Worker.{MOUNT}": "/root/.ssh"},),
        ({f"mpiReplicaSpecs.Worker.{MOUNT}": "/etc/mpi"}, None),
        ({f"mpiReplicaSpecs.Launcher.{MOUNT}": "/etc/mpi"},),
        ({"cleanPodPolicy": "Running"},),
        (
            {
                "launcherCreationPolicy": "WaitForWorkersReady",
                "runPolicy.schedulingPolicy.minAvailable": 1,
            },
            None,
        ),
    ),
    Case("mpi", {"apiVersion": "kubeflow.org/v1"}, "kind-not-installed"),
    *_under(
        "spec",
        "ray",
        ({f"{WORKERS}.minReplicas": 3},),
        ({f"{WORKERS}.groupName": "a_b"},),
        ({f"{WORKERS}.groupName": "GPU"}, None),
        ({f"{WORKERS}.rayStartParams.labels": "a=b"},),
        ({f"{WORKERS}.resources": {"CPU": "1"}},),
        ({f"{WORKERS}.labels": {"a": "b c"}},),
        ({f"{WORKERS}.idleTimeoutSeconds": 5},),
        ({f"{WORKERS}.priority": 1, **SCALING, "autoscalerOptions.version": "v2"},),
        ({f"{WORKERS}.suspend": True, **SCALING},),
        (
            {
                **SCALING,
                "autoscalerOptions.version": "v2",
                f"{WORKERS}.template.spec.restartPolicy": "Always",
            },
        ),
        ({HEAD_ENV: {"name": "RAY_REDIS_ADDRESS", "value": "redis:6379"}},),
        ({HEAD_ENV: {"name": "RAY_enable_autoscaler_v2", "value": "1"}},),
        ({"headGroupSpec.rayStartParams.redis-username": "me"},),
        ({"authOptions.mode": "token", "rayVersion": "2.49.0"},),
    ),
    *_under(
        "spec",
        "rayjob",
        ({"shutdownAfterJobFinishes": False},),
        ({"shutdownAfterJobFinishes": False, "ttlSecondsAfterFinished": 0, "suspend": True},),
        ({"rayClusterSpec": REMOVE},),
        ({"clusterSelector": {"name": "a"}},),
        ({"runtimeEnvYAML": "- pip"},),
        ({"runtimeEnvYAML": "pip: [torch]\n"}, None),
        ({"submissionMode": "InteractiveMode", "backoffLimit": 1},),
        ({"submissionMode": "SidecarMode", "submitterConfig": {"backoffLimit": 1}},),
        ({"submitterPodTemplate": pods()},),
        ({"deletionStrategy": {"onSuccess": {"policy": "DeleteSelf"}}},),
        (_deletion(("DeleteCluster", 9), ("DeleteSelf", 1)),),
        (_deletion(("DeleteCluster", 1), ("DeleteSelf", 9)), None),
    ),
    *_under(
        "spec",
        "lws",
        ({f"{GROUP}.size": 0},),
        ({f"{GROUP}.subGroupPolicy.subGroupSize": 2}, None),
        ({f"{GROUP}.subGroupPolicy.subGroupSize": 3},),
        ({f"{GROUP}.subGroupPolicy": {"subGroupSize": 2, "subGroupPolicyType": "LeaderExcluded"}},),
        ({f"{GROUP}.leaderTemplate.spec.restartPolicy": "Never"},),
        ({f"{GROUP}.workerTemplate.spec.restartPolicy": "OnFailure"},),
        ({f"{ROLLOUT}.maxUnavailable": "50%"},),
        ({f"{ROLLOUT}.maxSurge": "150%"},),
        ({ROLLOUT: {"maxUnavailable": 0, "maxSurge": "10%"}}, None),
    ),
    Case(
        "lws",
        {"metadata.annotations": {"leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology": HOST}},
    ),
    *_under(
        "spec",
        "train",
        ({"runtimeRef.name": "absent"}, "runtime-missing"),
        ({"trainer.env.0.name": "PET_NNODES"},),
        ({"trainer.numProcPerNode": "auto"},),
        ({"podTemplateOverrides": []},),
        ({"initializer.dataset.storageUri": "hf://a/b"},),
        ({f"{PATCHED}.name": "nodes"},),
        ({f"{PATCHED_POD}.containers": [{"name": "other"}]},),
        ({f"{PATCHED_POD}.containers": [{"name": "node", "env": [TWICE]}]},),
        ({f"{PATCHED_POD}.hostNetwork": True}, "field-unknown"),
    ),
    *_under(
        "runtime.spec",
        "train",
        ({"mlPolicy.jax": {}},),
        ({"mlPolicy.torch.envInjection.targets": [{"jobName": "node", "containerNames": ["a"]}]},),
        ({"mlPolicy.torch.numProcPerNode": "auto"},),
        ({"template.spec.replicatedJobs.0.replicas": 2},),
        ({f"template.spec.replicatedJobs.0.template.spec.template.spec.{MAIN}.name": "main"},),
    ),
    Case("train", FLUX | {"spec.trainer.numProcPerNode": 0}),
    Case(
        "train",
        FLUX | {f"{RUNTIME_POD}.initContainers": [{"name": "flux-installer", "image": "a"}]},
    ),
    *_under(
        "spec",
        "rayservice",
        ({"upgradeStrategy.type": "Rolling"},),
        ({"upgradeStrategy.type": "NewClusterWithIncrementalUpgrade"},),
        (_upgrade(maxSurgePercent=101),),
        (_upgrade(maxSurgePercent=10),),
        (_upgrade(stepSizePercent=-1),),
        (_upgrade(intervalSeconds=0),),
        (_upgrade(gatewayClassName=""),),
    ),
    _initializing("1h30m", None),
    _initializing("600", None),
    _initializing("0s"),
    _initializing("2d"),
]

# A refusal that a setting of the operator can lift is only a warning.
GATED = [
    Case("jobset", {"spec.failurePolicy.restartStrategy": "InPlaceRestart"}),
    Case("jobset", {"spec.failurePolicy.rules.0.action": "RestartJob"}),
    Case("ray", {"spec.networkPolicy": {"mode": "DenyAll"}}),
]

# Each is accepted, and its gang then waits for a pod that is made only once the gang runs.
DEADLOCKS = [
    Case("volcano", {"spec.tasks.0.dependsOn": {"name": ["b"]}}, "gang-incomplete"),
    Case("mpi", {"spec.launcherCreationPolicy": "WaitForWorkersReady"}, "gang-incomplete"),
]


def _annotated(rule=KUEUE, **annotations):
    keys = {f"kueue.x-k8s.io/podset-{k.replace('_', '-')}": v for k, v in annotations.items()}
    return Case("job", QUEUED | {"spec.template.metadata.annotations": keys}, rule)


def _queued(kind, edits, rule=KUEUE):
    return Case(kind, QUEUED | edits, rule)


MANY = [_ray_spec()["workerGroupSpecs"][0] | {"groupName": f"g{index}"} for index in range(18)]
KEEPS_CLUSTER = {"spec.shutdownAfterJobFinishes": False, "spec.ttlSecondsAfterFinished": 0}
GATES = "kueue.x-k8s.io/admission-gated-by"
PREBUILT = "kueue.x-k8s.io/prebuilt-workload-name"
UNDER_KUEUE = [
    *(_queued(kind, {}, None) for kind in ("job", "jobset", "ray", "rayjob")),
    _annotated(None, required_topology=HOST),
    _annotated(required_topology=HOST, preferred_topology=HOST),
    _annotated(required_topology="a b"),
    _annotated(unconstrained_topology="yes"),
    _annotated(slice_size="1"),
    _annotated(slice_size="0", slice_required_topology=HOST),
    _annotated(None, slice_size="1", slice_required_topology=HOST),
    _annotated(group_name="pair"),
    _queued("job", {("metadata", "labels", "kueue.x-k8s.io/max-exec-time-seconds"): "2h"}),
    _queued("job", {"metadata.annotations": {"kueue.x-k8s.io/job-min-parallelism": "1"}}),
    _queued("jobset", {"metadata.annotations": {"kueue.x-k8s.io/elastic-job": "true"}}),
    _queued("job", {"metadata.annotations": {GATES: "example.com/a, example.com/b"}}, None),
    _queued("job", {"metadata.annotations": {GATES: "example.com/a,example.com/a"}}),
    _queued("job", {"metadata.annotations": {GATES: "example.com/a,"}}),
    _queued("job", {"metadata.annotations": {GATES: "budget"}}),
    _queued("job", {("metadata", "labels", PREBUILT): "made"}, None),
    _queued("job", {("metadata", "labels", PREBUILT): "Made_1"}),
    _queued("ray", {"spec.enableInTreeAutoscaling": True}),
    _queued("ray", {f"spec.{WORKERS}.groupName": "head"}),
    _queued("ray", {"spec.workerGroupSpecs": MANY}),
    _queued("ray", {"spec.workerGroupSpecs": MANY[1:]}, None),
    _queued("ray", {f"spec.{WORKERS}.rayStartParams": REMOVE}),
    _queued("ray", {"spec.headGroupSpec.rayStartParams": REMOVE}),
    _queued("rayjob", {f"spec.rayClusterSpec.{WORKERS}.rayStartParams": REMOVE}),
    _queued("rayjob", KEEPS_CLUSTER),
    _queued("rayjob", {"spec.clusterSelector": {"ray.io/cluster": "a"}}),
    Case("rayjob", {"metadata.labels": {}, **KEEPS_CLUSTER}, None),
    Case("ray", {"metadata.labels": {}, f"spec.{WORKERS}.rayStartParams": REMOVE}, None),
]

"""The fields of each kind, in the notation of `scripts/field_table.py`.

`fields.json` has the kinds whose schemas the blueprints install. The rest are written here. Where
the installed release is not ours to know, `*` lets other fields through.
"""

import json
from functools import cache
from pathlib import Path

Fields = dict[str, str]

OTHERS = "*"
OBJECT = "object with "
_OPEN = {OTHERS: "any"}
_CONTROLLER = {
    "replicas": "count",
    "selector": "!any",
    "template": "!PodTemplate",
    "minReadySeconds": "integer",
    "revisionHistoryLimit": "integer",
}
_WRITTEN: dict[str, Fields] = {
    "Metadata": {
        **dict.fromkeys(("name", "generateName", "namespace"), "string"),
        **dict.fromkeys(("labels", "annotations"), "{string}"),
        **dict.fromkeys(("uid", "resourceVersion", "generation", "selfLink"), "any"),
        **dict.fromkeys(("finalizers", "ownerReferences", "managedFields"), "any"),
        **dict.fromkeys(("creationTimestamp", "deletionTimestamp"), "any"),
        "deletionGracePeriodSeconds": "any",
    },
    "PodTemplate": {"metadata": "Metadata", "spec": "!PodSpec"},
    "JobTemplate": {"metadata": "Metadata", "spec": "!JobSpec"},
    "CronJobSpec": {
        "jobTemplate": "!JobTemplate",
        "schedule": "!string",
        "timeZone": "string",
        "concurrencyPolicy": "string",
        "suspend": "boolean",
        "startingDeadlineSeconds": "integer",
        "successfulJobsHistoryLimit": "integer",
        "failedJobsHistoryLimit": "integer",
    },
    "DeploymentSpec": {
        **_CONTROLLER,
        "strategy": "any",
        "paused": "boolean",
        "progressDeadlineSeconds": "integer",
    },
    "StatefulSetSpec": {
        **_CONTROLLER,
        "serviceName": "string",
        "podManagementPolicy": "string",
        "volumeClaimTemplates": "[any]",
        "updateStrategy": "any",
        "ordinals": "any",
        "persistentVolumeClaimRetentionPolicy": "any",
    },
    "MPIJobSpec": {**_OPEN, "mpiReplicaSpecs": "!{Replicas}", "slotsPerWorker": "count"},
    "Replicas": {"replicas": "count", "restartPolicy": "string", "template": "!PodTemplate"},
    "TrainJobSpec": {**_OPEN, "runtimeRef": "!any", "trainer": "Trainer"},
    "Trainer": {
        **_OPEN,
        "image": "string",
        "command": "[string]",
        "args": "[string]",
        "env": "[env]",
        "numNodes": "count",
        "numProcPerNode": "int-or-string",
        "resourcesPerNode": "resources",
    },
    "RayJobSpec": {
        **_OPEN,
        "rayClusterSpec": "RayClusterSpec",
        "submitterPodTemplate": "PodTemplate",
    },
    "RayServiceSpec": {**_OPEN, "rayClusterConfig": "RayClusterSpec"},
    "RayClusterSpec": {**_OPEN, "headGroupSpec": "!RayGroup", "workerGroupSpecs": "[RayGroup]"},
    "RayGroup": {
        **_OPEN,
        **dict.fromkeys(("replicas", "minReplicas", "maxReplicas", "numOfHosts"), "count"),
        "rayStartParams": "{string}",
        "template": "!PodTemplate",
    },
    "LwsSpec": {**_OPEN, "replicas": "count", "leaderWorkerTemplate": "!LwsGroup"},
    "LwsGroup": {
        **_OPEN,
        "size": "count",
        "leaderTemplate": "PodTemplate",
        "workerTemplate": "!PodTemplate",
    },
}


@cache
def field_types() -> dict[str, Fields]:
    generated: dict[str, Fields] = json.loads(Path(__file__).with_name("fields.json").read_bytes())
    types = generated | _WRITTEN
    objects = {OBJECT + name: _object_fields(name) for name in types if name.endswith("Spec")}
    return types | objects


@cache
def required_fields(name: str) -> tuple[str, ...]:
    return tuple(key for key, wanted in field_types()[name].items() if wanted[0] == "!")


def _object_fields(spec: str) -> Fields:
    """The top level of an object whose `spec` has the given type."""
    return {
        "apiVersion": "!string",
        "kind": "!string",
        "metadata": "!Metadata",
        "spec": f"!{spec}",
        "status": "any",
    }

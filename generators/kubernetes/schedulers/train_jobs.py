"""A TrainJob has no pod template. It reaches its pods by patching its runtime."""

from collections.abc import Mapping

from generators.kubernetes.manifests import Manifest

_MANAGER = "clusterfit/queue"
_TRAINER_GROUP = "node"


def patch_runtime(job: Manifest, jobset: Manifest) -> None:
    patch = {"manager": _MANAGER, "trainingRuntimeSpec": {"template": jobset}}
    job["spec"].setdefault("runtimePatches", []).append(patch)


def annotate_pods(job: Manifest, annotations: Mapping[str, str]) -> None:
    pod = {"metadata": {"annotations": dict(annotations)}}
    group = {"name": _TRAINER_GROUP, "template": {"spec": {"template": pod}}}
    patch_runtime(job, {"spec": {"replicatedJobs": [group]}})

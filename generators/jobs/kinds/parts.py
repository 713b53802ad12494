"""What every kind of job is built from."""

from typing import NamedTuple

from blueprints.common.durations import seconds
from blueprints.resolved.placement import Placement
from generators.jobs.platforms import PLATFORMS
from generators.jobs.pod import Program, pod_template
from generators.kubernetes.manifests import Manifest, manifest

_HELPER_REQUESTS = {"cpu": "250m", "memory": "512Mi"}


class Built(NamedTuple):
    job: Manifest
    pods: list[Manifest]
    """The pod templates inside it, for the scheduler to mark."""


def job_object(placement: Placement, spec: Manifest) -> Manifest:
    kind = placement.job_kind
    return manifest(kind.api_version, kind.kind, placement.job.name, placement.namespace, spec=spec)


def worker_pod(placement: Placement, program: Program, slice_index: int = 0) -> Manifest:
    pod = pod_template(placement, program, slice_index)
    if placement.platform in PLATFORMS:
        PLATFORMS[placement.platform].finish_pod(placement, pod)
    return pod


def helper_pod(placement: Placement, program: Program) -> Manifest:
    """A small pod beside the workers, which starts the work and holds no device."""
    pod = worker_pod(placement, program)
    pod["spec"].pop("resourceClaims", None)
    pod["spec"]["containers"][0]["resources"] = {"requests": dict(_HELPER_REQUESTS)}
    return pod


def waiting_pod(placement: Placement, program: Program) -> Manifest:
    """A worker whose command is the operator's, and which runs until the job ends."""
    pod = worker_pod(placement, program._replace(command=()))
    pod["spec"].pop("activeDeadlineSeconds", None)
    return pod


def clean_up(placement: Placement) -> Manifest:
    return {"ttlSecondsAfterFinished": seconds(placement.job.keep_for)}

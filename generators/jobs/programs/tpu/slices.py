"""A TPU job as a JobSet on GKE."""

from blueprints.resolved.placement import Placement
from generators.jobs.kinds import job_objects
from generators.jobs.pod import Program, SliceIndex, Value
from generators.kubernetes.manifests import Manifest

# Without this GKE adds no FUSE sidecar, and the mount fails.
_MOUNTS_BUCKETS = {"gke-gcsfuse/volumes": "true"}


def objects(placement: Placement, program: Program) -> list[Manifest]:
    job = placement.job
    program = program._replace(
        env={**program.env, **_across_slices(placement)},
        annotations=_MOUNTS_BUCKETS if job.mounts else {},
    )
    manifests = job_objects(placement, program)
    if job.max_restarts and placement.pool.capacity == "spot":
        _restart_freely_when_preempted(manifests[-1]["spec"])
    return manifests


def _across_slices(placement: Placement) -> dict[str, Value]:
    """GKE tells a pod about its own slice (TPU_WORKER_ID, TPU_WORKER_HOSTNAMES). It cannot be
    left to count the slices, since under Volcano each is a replicated job of one replica."""
    if placement.slices == 1:
        return {}
    return {
        "MEGASCALE_NUM_SLICES": str(placement.slices),
        "MEGASCALE_SLICE_ID": SliceIndex(),
        "MEGASCALE_COORDINATOR_ADDRESS": placement.address(),
    }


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

"""A job as a PyTorchJob."""

from blueprints.resolved.placement import Placement
from generators.jobs.kinds.parts import (
    Built,
    clean_up,
    job_object,
    worker_pod,
)
from generators.jobs.pod import Program
from generators.jobs.programs.torch import pod_processes


def build(placement: Placement, program: Program) -> Built:
    pod, restarts = worker_pod(placement, program), placement.job.max_restarts
    policy = pod["spec"]["restartPolicy"] = "OnFailure" if restarts else "Never"
    workers = {"replicas": placement.nodes, "restartPolicy": policy, "template": pod}
    # The operator sums restarts over pods, and when one worker fails they all do.
    limit = {"backoffLimit": (restarts + 1) * placement.nodes} if restarts else {}
    spec = {
        # The operator appends this as a variable, which would win over the job's own.
        "nprocPerNode": placement.job.env.get("PET_NPROC_PER_NODE", str(pod_processes(placement))),
        "runPolicy": {"cleanPodPolicy": "Running", **limit, **clean_up(placement)},
        "pytorchReplicaSpecs": {"Worker": workers},
    }
    return Built(job_object(placement, spec), [pod])

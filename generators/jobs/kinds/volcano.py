"""A job as a Volcano Job."""

from blueprints.resolved.placement import Placement
from generators.jobs.kinds.parts import (
    Built,
    clean_up,
    job_object,
    worker_pod,
)
from generators.jobs.pod import Program


def build(placement: Placement, program: Program) -> Built:
    pod, restarts = worker_pod(placement, program), placement.job.max_restarts
    # Terminating keeps the failed pod and its log. Volcano counts the first run as a retry.
    action = "RestartJob" if restarts else "TerminateJob"
    spec = {
        "maxRetry": restarts + 1,
        **clean_up(placement),
        "plugins": {
            "env": [],
            "svc": ["--publish-not-ready-addresses", "--disable-network-policy"],
        },
        "policies": [{"events": ["PodFailed", "PodEvicted"], "action": action}],
        "tasks": [{"name": placement.group(), "replicas": placement.nodes, "template": pod}],
    }
    return Built(job_object(placement, spec), [pod])

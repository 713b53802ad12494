"""What the pods of a TPU job on Kubernetes are told about the other slices."""

from blueprints.resolved.placement import Placement
from generators.jobs.pod import Program, SliceIndex, Value

# GKE collects the TPU runtime's metrics only from a container that names this port.
_METRICS_PORT = 8431


def in_a_jobset(placement: Placement, program: Program) -> Program:
    env = {**program.env, **_across_slices(placement)}
    return program._replace(env=env, ports=[*program.ports, _METRICS_PORT])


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

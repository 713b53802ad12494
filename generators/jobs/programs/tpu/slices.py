"""What the pods of a TPU job on Kubernetes are told about the other slices."""

from blueprints.resolved.placement import Placement
from generators.jobs.pod import Program, SliceIndex, Value


def in_a_jobset(placement: Placement, program: Program) -> Program:
    return program._replace(env={**program.env, **_across_slices(placement)})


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

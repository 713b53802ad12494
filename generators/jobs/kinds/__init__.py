"""A placed job as objects of its kind, tied to its queue. Each kind has a module."""

from base64 import b64encode

from blueprints.catalog import job_kinds
from blueprints.resolved.placement import Placement
from generators.jobs.kinds import jobset, mpijob, pytorchjob, ray, trainjob, volcano
from generators.jobs.pod import Program, files_name
from generators.kubernetes.manifests import Manifest, manifest
from generators.kubernetes.schedulers import scheduler_named

_BUILDERS = {
    job_kinds.VOLCANO_JOB: volcano.build,
    job_kinds.JOBSET: jobset.build,
    job_kinds.PYTORCH_JOB: pytorchjob.build,
    job_kinds.MPI_JOB: mpijob.build,
    job_kinds.RAY_JOB: ray.build,
    job_kinds.TRAIN_JOB: trainjob.build,
}


def job_objects(placement: Placement, program: Program) -> list[Manifest]:
    """Everything that `kubectl apply` needs for one job, the job itself last."""
    if placement.job_kind == job_kinds.RAY_JOB:
        program = ray.with_entrypoint(program)
    job, pods = _BUILDERS[placement.job_kind](placement, program)
    objects = [job]
    # A snapshot's cluster may have no queues.
    if placement.scheduler:
        objects = scheduler_named(placement.scheduler).submit(placement, job, pods)
    return [*_files(placement, program), *objects]


def _files(placement: Placement, program: Program) -> list[Manifest]:
    fields = {}
    if program.files:
        fields["data"] = dict(program.files)
    if program.binary_files:
        binary = program.binary_files
        fields["binaryData"] = {name: b64encode(data).decode() for name, data in binary.items()}
    if not fields:
        return []
    return [manifest("v1", "ConfigMap", files_name(placement), placement.namespace, **fields)]

"""All the job files of one blueprint."""

import os
from pathlib import Path

from blueprints.eks.blueprint import EksBlueprint
from blueprints.kinds import Blueprint
from blueprints.slurm.blueprint import SlurmBlueprint
from generators.jobs.runbook import runbook
from generators.output import replacing, write_files

RUNBOOK = "README.md"


def job_files(blueprint: Blueprint, stack: str | None = None) -> dict[str, str]:
    """Each file's text by its relative path. `stack` is the name that the runbook deploys."""
    if isinstance(blueprint, SlurmBlueprint):
        from generators.jobs import slurm

        return dict(slurm.bundle(blueprint, blueprint.resolve()).files)
    cluster, stack = blueprint.resolve(), stack or blueprint.name
    if isinstance(blueprint, EksBlueprint):
        from generators.jobs import eks

        files, steps = eks.bundle(stack, blueprint, cluster)
    else:
        from generators.jobs import gke as tpu

        files, steps = tpu.bundle(blueprint, cluster)
    return {**files, RUNBOOK: runbook(stack, blueprint, cluster, steps)}


def write_jobs(blueprint: Blueprint, folder: str | os.PathLike[str]) -> list[Path]:
    """Writes a blueprint's jobs and their runbook, and gives their paths.

    Files that an earlier call wrote are replaced or removed. If any other file is in the way,
    this raises `FileExistsError` and changes nothing.
    """
    files = job_files(blueprint)
    with replacing(Path(folder)) as stage:
        write_files(stage, files)
    return [Path(folder, name) for name in files]

"""All the job files of one blueprint."""

import os
from pathlib import Path

from blueprints.kinds import Blueprint
from blueprints.resolved.cluster import Cluster
from blueprints.slurm.blueprint import SlurmBlueprint
from generators.jobs import slurm
from generators.jobs.files import Bundle, as_yaml, combine
from generators.jobs.kinds import job_objects
from generators.jobs.platforms import PLATFORMS
from generators.jobs.pod import Run
from generators.jobs.programs.choice import runs
from generators.jobs.runbook import runbook
from generators.output import replacing, write_files

RUNBOOK = "README.md"


def job_files(
    blueprint: Blueprint, stack: str | None = None, cluster: Cluster | None = None
) -> dict[str, str]:
    """Each file's text by its relative path. `stack` is the name that the runbook deploys, and
    `cluster` the blueprint's, where the caller has resolved it already."""
    if isinstance(blueprint, SlurmBlueprint):
        return dict(slurm.bundle(blueprint, blueprint.resolve()).files)
    cluster, stack = cluster or blueprint.resolve(), stack or blueprint.name
    platform = PLATFORMS[blueprint.platform]
    images = platform.images(blueprint, cluster)
    work = [run for placement in cluster.jobs for run in runs(placement, images)]
    extras = platform.extras(stack, blueprint, cluster, [run.placement for run in work])
    files, steps = combine([*map(_job_file, work), extras])
    return {**files, RUNBOOK: runbook(stack, blueprint, cluster, steps)}


def _job_file(run: Run) -> Bundle:
    return Bundle({f"{run.placement.job.name}.yaml": as_yaml(*job_objects(*run))})


def write_jobs(blueprint: Blueprint, folder: str | os.PathLike[str]) -> list[Path]:
    """Writes a blueprint's jobs and their runbook, and gives their paths.

    Files that an earlier call wrote are replaced or removed. If any other file is in the way,
    this raises `FileExistsError` and changes nothing.
    """
    files = job_files(blueprint)
    with replacing(Path(folder)) as stage:
        write_files(stage, files)
    return [Path(folder, name) for name in files]

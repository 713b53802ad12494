"""A stack's runbook: from preconditions to destroy, with its own names in every command."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from blueprints.catalog.neuron_driver import mismatch
from blueprints.eks.blueprint import EksBlueprint
from blueprints.gke.blueprint import TpuBlueprint
from blueprints.resolved.cluster import Cluster
from blueprints.resolved.placement import Placement
from generators import overview
from generators.jobs.files import Step, render
from generators.jobs.kinds import KUBECTL_NAME
from generators.jobs.pod import JOB_LABEL


def kubeconfig_command(blueprint: EksBlueprint | TpuBlueprint) -> str:
    if isinstance(blueprint, EksBlueprint):
        return f"aws eks update-kubeconfig --region {blueprint.region} --name {blueprint.name}"
    project = shlex.quote(blueprint.project) if blueprint.project else '"$GOOGLE_PROJECT"'
    place = f"--location {blueprint.region} --project {project}"
    return f"gcloud container clusters get-credentials {blueprint.name} {place}"


def runbook(
    stack: str, blueprint: EksBlueprint | TpuBlueprint, cluster: Cluster, steps: Sequence[Step]
) -> str:
    return render(
        Path(__file__).with_name("templates") / "runbook.md.j2",
        stack=stack,
        blueprint=blueprint,
        cluster=cluster,
        aws=isinstance(blueprint, EksBlueprint),
        tables=overview.tables(cluster),
        sizes={pool.name: overview.size(cluster, pool) for pool in cluster.accelerator_pools},
        bills=overview.bills(cluster),
        kubeconfig=kubeconfig_command(blueprint),
        kubectl_name=KUBECTL_NAME,
        job_label=JOB_LABEL,
        secret_commands=_secret_commands,
        driver_mismatch=mismatch,
        steps=steps,
    )


def _secret_commands(placement: Placement) -> list[str]:
    keys: dict[str, dict[str, str]] = {}
    for variable in placement.job.secrets:
        secret, key = placement.job.secret(variable)
        keys.setdefault(secret, {})[key] = f'--from-literal={key}="${variable}"'
    create = f"kubectl -n {placement.namespace} create secret generic"
    return [f"{create} {secret} {' '.join(flags.values())}" for secret, flags in keys.items()]

"""Google's stand-in APIs, a real Kubernetes API server and a chart mirror, for one deployment."""

import os
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from blueprints.catalog.add_ons import PYTORCH_JOB
from clusterfit.sources.stacks import load_stack
from generators.jobs.stack import job_files
from tests.rig.charts import chart_mirror, offline_environment
from tests.rig.google import synthesized
from tests.rig.google_apis import GoogleApis
from tests.rig.kube import Kube
from tests.rig.terraform import Terraform


def declared(file):
    return load_stack(str(Path(__file__).parent / file)).blueprint


@contextmanager
def clouds(root):
    """`rig.write(blueprint, **changes)` writes a stack's Terraform, always to one folder."""
    with Kube() as kube, GoogleApis(kube) as google, chart_mirror() as mirror:
        kube.start_controllers("namespace,pvc-protection,pv-protection,deployment")
        kube.serve_kind("monitoring.googleapis.com", "PodMonitoring", "Namespaced")
        path = f"{root}{os.pathsep}{os.environ['PATH']}"
        env = {**google.environment(root), **offline_environment(root), "PATH": path}
        # Kustomize would ask GitHub for the address as a file before it turned to git.
        source = PYTORCH_JOB.repository.replace("https://github.com/kubeflow/", f"file://{root}/")
        local = {PYTORCH_JOB.name: {"resources": [f"{source}?ref={PYTORCH_JOB.version}"]}}

        def write(blueprint, **changes):
            mirrors = {"chart_mirror": mirror.url, "helm_values": local}
            changed = blueprint.model_copy(update={**mirrors, **changes})
            folder, document = synthesized(changed, root)
            mirror.stock(document)
            return Terraform(folder, env=env)

        yield SimpleNamespace(
            kube=kube, google=google, mirror=mirror, env=env, root=root, write=write
        )


def manifests(blueprint):
    files = job_files(blueprint)
    return [files[f"{placed.job.name}.yaml"] for placed in blueprint.resolve().jobs]


def google_changes(plan):
    return {key: action for key, action in plan.changes.items() if key.startswith("google")}

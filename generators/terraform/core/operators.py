"""The operators of further job kinds: JobSet, and Kubeflow's for PyTorchJob."""

from collections.abc import Iterable

from blueprints.common.queues import NAMESPACE_OF
from generators.images import mirrored
from generators.kubernetes.charts import Chart
from generators.kubernetes.manifests import ON_SYSTEM_POOL, Manifest, manifest
from generators.terraform.core.expressions import Expr, jsonencode
from generators.terraform.core.kubectl import Connection, step
from generators.terraform.core.resources import AnyBlock, Resource, Resources

JOBSET_CHART = Chart(
    "jobset", "oci://registry.k8s.io/jobset/charts", "jobset", "0.12.0", NAMESPACE_OF["jobset"]
)
PYTORCH_OPERATOR_SOURCE = (
    "https://github.com/kubeflow/trainer.git//manifests/overlays/standalone?ref=v1.9.4"
)
_PYTORCH_OPERATOR_IMAGE = "ghcr.io/kubeflow/training-v1/training-operator"
_DEPLOYMENT = f"--namespace {NAMESPACE_OF['pytorchjob']} deployment/training-operator"

_INSTALL = f"""\
mkdir "$work/operator"
printf '%s' "$KUSTOMIZATION" >"$work/operator/kustomization.yaml"
kubectl apply --server-side --force-conflicts --kustomize "$work/operator"
kubectl rollout status --timeout=10m {_DEPLOYMENT}
"""
# The kinds stay, as they do when Helm removes a chart: deleting one would delete its jobs.
_REMOVE = f"""\
kubectl delete --ignore-not-found --request-timeout=30s \\
  validatingwebhookconfiguration/validator.training-operator.kubeflow.org
kubectl delete --ignore-not-found --request-timeout=30s {_DEPLOYMENT}
"""


def jobset_values(image_mirror: str | None) -> Manifest:
    image = {
        "repository": mirrored("registry.k8s.io/jobset/jobset", image_mirror),
        "tag": f"v{JOBSET_CHART.version}",
        "pullPolicy": "IfNotPresent",
    }
    return {"image": image, "controller": {"nodeSelector": ON_SYSTEM_POOL}}


def pytorch_operator(
    resources: Resources,
    connection: Connection,
    kustomization: Manifest,
    after: Iterable[AnyBlock],
) -> Resource:
    """Kubeflow ships no chart for this operator, so `kubectl` builds its pinned release."""
    text = jsonencode(kustomization)
    kubeconfig = Expr("self.input")
    return resources.add(
        "terraform_data",
        "pytorchjob",
        after=after,
        input=connection.kubeconfig(),
        triggers_replace=[text, connection.host],
        provisioner=[
            step(_INSTALL, kubeconfig, {"KUSTOMIZATION": text}),
            step(_REMOVE, kubeconfig, {}, when="destroy"),
        ],
    )


def pytorch_kustomization(flags: list[str], image_mirror: str | None) -> Manifest:
    container = {"name": "training-operator", "args": ["--enable-scheme=pytorchjob", *flags]}
    pod = {"nodeSelector": ON_SYSTEM_POOL, "containers": [container]}
    namespace = NAMESPACE_OF["pytorchjob"]
    patch = manifest(
        "apps/v1", "Deployment", "training-operator", namespace, spec={"template": {"spec": pod}}
    )
    image = mirrored(_PYTORCH_OPERATOR_IMAGE, image_mirror)
    return {
        "resources": [PYTORCH_OPERATOR_SOURCE],
        "images": [{"name": _PYTORCH_OPERATOR_IMAGE, "newName": image}],
        "patches": [{"patch": jsonencode(patch)}],
    }

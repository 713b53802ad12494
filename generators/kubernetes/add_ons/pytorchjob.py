"""Kubeflow's training operator, for PyTorchJob alone. It has no chart."""

from blueprints.catalog import add_ons
from blueprints.resolved.cluster import Cluster
from generators.images import mirrored
from generators.kubernetes.add_ons.operator import Operator, kustomization
from generators.kubernetes.manifests import Manifest

_IMAGE = "ghcr.io/kubeflow/training-v1/training-operator"
_DEPLOYMENT = "training-operator"
_WEBHOOK = "validatingwebhookconfiguration/validator.training-operator.kubeflow.org"


def _kustomization(cluster: Cluster, image_mirror: str | None) -> Manifest:
    arguments = ["--enable-scheme=pytorchjob"]
    if cluster.scheduler == "volcano":
        arguments.append("--gang-scheduler-name=volcano")
    image = {"name": _IMAGE, "newName": mirrored(_IMAGE, image_mirror)}
    return kustomization(add_ons.PYTORCH_JOB, _DEPLOYMENT, arguments, image)


OPERATOR = Operator(_kustomization, deployment=_DEPLOYMENT, webhooks=[_WEBHOOK])

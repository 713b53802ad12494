"""Kubeflow's MPI operator. It has no chart."""

from blueprints.catalog import add_ons
from blueprints.resolved.cluster import Cluster
from generators.images import mirrored
from generators.kubernetes.add_ons.operator import Operator, kustomization
from generators.kubernetes.manifests import Manifest

_IMAGE = "mpioperator/mpi-operator"
_DEPLOYMENT = "mpi-operator"


def _kustomization(cluster: Cluster, image_mirror: str | None) -> Manifest:
    arguments = ["-alsologtostderr", f"--lock-namespace={add_ons.MPI_JOB.namespace}"]
    if cluster.scheduler == "volcano":
        arguments.append("--gang-scheduling=volcano")
    image = {"name": _IMAGE, "newName": mirrored(f"docker.io/{_IMAGE}", image_mirror)}
    return kustomization(add_ons.MPI_JOB, _DEPLOYMENT, arguments, image)


OPERATOR = Operator(_kustomization, deployment=_DEPLOYMENT)

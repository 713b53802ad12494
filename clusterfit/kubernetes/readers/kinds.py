"""The kinds that can be read. To add one, write its reader and list it here."""

from collections.abc import Callable
from typing import NamedTuple

from blueprints.catalog import job_kinds
from clusterfit.kubernetes.defined import Defined
from clusterfit.kubernetes.readers import batch, kubeflow, ray, volcano
from clusterfit.kubernetes.readers.jobset import read_jobset
from clusterfit.kubernetes.readers.leader_worker_set import read_leader_worker_set
from clusterfit.kubernetes.readers.objects import Manifest
from clusterfit.kubernetes.readers.trainjob import read_train_job
from clusterfit.kubernetes.workload import Workload


class Kind(NamedTuple):
    """`spec` is its type in the table of fields, and `version` the only one, if there is one."""

    read: Callable[[Manifest, Defined], Workload]
    spec: str
    version: str | None = None


def _custom(
    kind: job_kinds.JobKind, read: Callable[[Manifest, Defined], Workload], spec: str = ""
) -> dict[tuple[str, str], Kind]:
    version = None if kind in _SEVERAL_VERSIONS else kind.version
    return {(kind.group, kind.kind): Kind(read, spec or f"{kind.kind}Spec", version)}


_SEVERAL_VERSIONS = (job_kinds.MPI_JOB, *job_kinds.kinds_of("ray"))
KINDS = {
    ("", "Pod"): Kind(batch.read_single_pod, "PodSpec", "v1"),
    ("batch", "Job"): Kind(batch.read_job, "JobSpec", "v1"),
    ("batch", "CronJob"): Kind(batch.read_cron_job, "CronJobSpec", "v1"),
    ("apps", "Deployment"): Kind(batch.read_deployment, "DeploymentSpec", "v1"),
    ("apps", "ReplicaSet"): Kind(batch.read_deployment, "DeploymentSpec", "v1"),
    ("apps", "StatefulSet"): Kind(batch.read_stateful_set, "StatefulSetSpec", "v1"),
    **_custom(job_kinds.VOLCANO_JOB, volcano.read_volcano_job, "VolcanoJobSpec"),
    **_custom(job_kinds.POD_GROUP, volcano.read_pod_group),
    **_custom(job_kinds.JOBSET, read_jobset),
    **_custom(job_kinds.PYTORCH_JOB, kubeflow.read_pytorch_job),
    **_custom(job_kinds.MPI_JOB, kubeflow.read_mpi_job),
    **_custom(job_kinds.TRAIN_JOB, read_train_job),
    **_custom(job_kinds.RAY_CLUSTER, ray.read_ray_cluster),
    **_custom(job_kinds.RAY_JOB, ray.read_ray_job),
    **_custom(job_kinds.RAY_SERVICE, ray.read_ray_service),
    **_custom(job_kinds.LEADER_WORKER_SET, read_leader_worker_set),
}

# These run no pods, so there is nothing in them to leave unchecked.
INERT_KINDS = frozenset(
    {
        *("PersistentVolume", "StorageClass", "ResourceFlavor"),
        *("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"),
        *("Ingress", "NetworkPolicy", "PodDisruptionBudget", "Endpoints", "EndpointSlice"),
    }
)

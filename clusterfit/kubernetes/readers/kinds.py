"""The kinds that can be read. To add one, write its reader and list it here."""

from collections.abc import Callable
from typing import NamedTuple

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


KINDS = {
    ("", "Pod"): Kind(batch.read_single_pod, "PodSpec", "v1"),
    ("batch", "Job"): Kind(batch.read_job, "JobSpec", "v1"),
    ("batch", "CronJob"): Kind(batch.read_cron_job, "CronJobSpec", "v1"),
    ("apps", "Deployment"): Kind(batch.read_deployment, "DeploymentSpec", "v1"),
    ("apps", "ReplicaSet"): Kind(batch.read_deployment, "DeploymentSpec", "v1"),
    ("apps", "StatefulSet"): Kind(batch.read_stateful_set, "StatefulSetSpec", "v1"),
    ("batch.volcano.sh", "Job"): Kind(volcano.read_volcano_job, "VolcanoJobSpec", "v1alpha1"),
    ("scheduling.volcano.sh", "PodGroup"): Kind(volcano.read_pod_group, "PodGroupSpec", "v1beta1"),
    ("jobset.x-k8s.io", "JobSet"): Kind(read_jobset, "JobSetSpec", "v1alpha2"),
    ("kubeflow.org", "PyTorchJob"): Kind(kubeflow.read_pytorch_job, "PyTorchJobSpec", "v1"),
    ("kubeflow.org", "MPIJob"): Kind(kubeflow.read_mpi_job, "MPIJobSpec"),
    ("trainer.kubeflow.org", "TrainJob"): Kind(read_train_job, "TrainJobSpec"),
    ("ray.io", "RayCluster"): Kind(ray.read_ray_cluster, "RayClusterSpec"),
    ("ray.io", "RayJob"): Kind(ray.read_ray_job, "RayJobSpec"),
    ("ray.io", "RayService"): Kind(ray.read_ray_service, "RayServiceSpec"),
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): Kind(read_leader_worker_set, "LwsSpec"),
}

# These run no pods, so there is nothing in them to leave unchecked.
INERT_KINDS = frozenset(
    {
        *("ConfigMap", "Secret", "PersistentVolume", "StorageClass", "ResourceFlavor"),
        *("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"),
        *("Ingress", "NetworkPolicy", "PodDisruptionBudget", "Endpoints", "EndpointSlice"),
    }
)

"""RayCluster, RayJob and RayService."""

from clusterfit.inputs.documents import Map
from clusterfit.kubernetes.defined import Defined
from clusterfit.kubernetes.pods import Count, Mount, Pod, Text, Volume
from clusterfit.kubernetes.readers.objects import Manifest
from clusterfit.kubernetes.readers.pod import read_pod
from clusterfit.kubernetes.readers.values import count, mapping, mappings, text, word
from clusterfit.kubernetes.workload import DerivedName, PodSet, Workload

_LONGEST_CLUSTER_NAME = 53
_SHARED_MEMORY = "/dev/shm"
_CLUSTER_SUFFIX = "-xxxxx"
_INJECTED = dict.fromkeys(("RAY_ADDRESS", "RAY_IP", "RAY_PORT", "FQ_RAY_IP"))


def read_ray_cluster(source: Manifest, defined: Defined) -> Workload:
    return _cluster(source, defined, source.spec, source.name.value)


def read_ray_service(source: Manifest, defined: Defined) -> Workload:
    spec = mapping(source.spec, "rayClusterConfig")
    return _cluster(source, defined, spec, source.name.value + _CLUSTER_SUFFIX)


def read_ray_job(source: Manifest, defined: Defined) -> Workload:
    spec = mapping(source.spec, "rayClusterSpec")
    job = _cluster(source, defined, spec, source.name.value + _CLUSTER_SUFFIX)
    # The job is submitted only once every replica is ready.
    pod_sets = [pods._replace(minimum=None) for pods in job.pod_sets]
    if submitter := mapping(source.spec, "submitterPodTemplate"):
        pod_sets.append(_single("submitter", submitter, source, defined))
    return job._replace(pod_sets=tuple(pod_sets), entrypoint=text(source.spec, "entrypoint"))


def _cluster(source: Manifest, defined: Defined, spec: Map, name: str) -> Workload:
    if not spec:
        return source.workload()
    head = _single("head", mapping(spec, "headGroupSpec", "template"), source, defined)
    groups = (_workers(group, source, defined) for group in mappings(spec, "workerGroupSpecs"))
    workload = source.workload()._replace(
        pod_sets=(head, *groups),
        cooperative=True,
        launcher="ray",
        own_claims=frozenset({"ray-logs", "shared-mem"}),
        derived_names=(
            DerivedName("RayCluster name", name, _LONGEST_CLUSTER_NAME, starts_with_letter=True),
        ),
    )
    queue = workload.labels.get("volcano.sh/queue-name")
    return workload._replace(
        volcano_queue=queue,
        queue_field="the label volcano.sh/queue-name",
        makes_gang=queue is not None,
    )


def _ray_pod(template: Map, source: Manifest, defined: Defined) -> Pod:
    """The operator gives Ray's container shared memory, unless it has some."""
    pod = read_pod(template, source, defined)
    ray = next(iter(pod.main_containers), None)
    if ray is None or any(mount.path.value == _SHARED_MEMORY for mount in ray.mounts):
        return pod
    volume = Volume("shared-mem", "emptyDir", pod.line, in_memory=True)
    mounts = (*ray.mounts, Mount(volume.name, Text(_SHARED_MEMORY, ray.line), volume))
    containers = (each._replace(mounts=mounts) if each is ray else each for each in pod.containers)
    return pod._replace(containers=tuple(containers), volumes=(*pod.volumes, volume))


def _single(name: str, template: Map, source: Manifest, defined: Defined) -> PodSet:
    one = Count(1, template.line)
    return PodSet(name, _ray_pod(template, source, defined), one, one, name, injected=_INJECTED)


def _workers(group: Map, source: Manifest, defined: Defined) -> PodSet:
    name, hosts = word(group, "groupName", "workers"), count(group, "numOfHosts", 1)
    least, most = count(group, "minReplicas").value, count(group, "maxReplicas").value
    replicas = count(group, "replicas", least or 0)
    if group.get("suspend") is True:
        replicas = Count(0, group.line_of("suspend"))
    elif replicas.value is not None:
        wanted = max(replicas.value, least or 0)
        replicas = replicas._replace(value=wanted if most is None else min(wanted, most))
    return PodSet(
        name=name,
        pod=_ray_pod(mapping(group, "template"), source, defined),
        count=hosts,
        copies=replicas,
        team=name,
        minimum=None if least is None or hosts.value is None else least * hosts.value,
        injected=_INJECTED,
    )

"""What a rule may consult: the cluster, the rest of the input, and the command's options."""

from collections import defaultdict

from blueprints.resolved.cluster import ANY_NAMESPACE, VOLCANO_JOB, Cluster, Pool
from clusterfit.kubernetes.defined import Defined
from clusterfit.kubernetes.fit import Fit, fit
from clusterfit.kubernetes.pods import Pod, Volume
from clusterfit.kubernetes.readers.values import texts
from clusterfit.kubernetes.workload import PodSet, Workload

_SHARED_DRIVERS = ("fsx.", "efs.", "s3.", "gcsfuse.", "filestore.", "lustre.", "parallelstore.")
_LOCAL_VOLUMES = frozenset({"emptyDir", "ephemeral", "configMap", "secret", "projected"})


class Context:
    """`stack` is what repairs call the blueprint, and `jaxlib` the version that the user gave."""

    def __init__(self, cluster: Cluster, stack: str, jaxlib: str | None = None) -> None:
        self.cluster = cluster
        self.stack = stack
        self.jaxlib = jaxlib
        self.defined = Defined()
        # The text of each script that the user says the images hold, by its path.
        self.scripts: dict[str, str] = {}
        self._members: dict[tuple[str, str], dict[str, list[Workload]]] = defaultdict(dict)
        self._fits: dict[int, tuple[Pod, tuple[Fit, ...]]] = {}

    @property
    def from_blueprint(self) -> bool:
        """Whether all that is installed is known, as against a snapshot of somebody's cluster."""
        return any(pool.declared for pool in self.cluster.pools or ())

    def repair(self, in_stack: str, by_hand: str) -> str:
        """How to change the cluster: `in_stack` is followed by the blueprint's path."""
        return f"{in_stack} {self.stack}" if self.from_blueprint else by_hand

    def offers(self, resource: str) -> bool | None:
        """Whether any node has the resource, or may have."""
        if self.cluster.pools is None:
            return None
        pools = self.cluster.pools
        return any(pool.allocatable.get(resource) or pool.ceilings.get(resource) for pool in pools)

    def has_scheduler(self, name: str) -> bool | None:
        """Whether `volcano` or `kueue` is installed."""
        cluster = self.cluster
        if cluster.scheduler == name or (
            name == "volcano" and VOLCANO_JOB in (cluster.kinds or ())
        ):
            return True
        if cluster.queues is None:
            return None
        return any(queue.scheduler == name for queue in cluster.queues)

    def add_members(self, workload: Workload, file: str) -> None:
        """Note which PodGroups the workload's pods join."""
        for name in {pods.pod.gang.value for pods in workload.pod_sets if pods.pod.gang}:
            joined = (
                each for each in workload.pod_sets if each.pod.gang and each.pod.gang.value == name
            )
            by_file = self._members[workload.namespace.value, name]
            by_file.setdefault(file, []).append(workload._replace(pod_sets=tuple(joined)))

    def members(self, gang: Workload) -> list[Workload]:
        """The workloads with pods in a PodGroup, each cut down to those pods."""
        by_file = self._members.get((gang.namespace.value, gang.name.value), {})
        elsewhere = (member for members in by_file.values() for member in members)
        return by_file.get(self.defined.file) or list(elsewhere)

    def fits(self, pod_set: PodSet) -> tuple[Fit, ...]:
        """How the pods stand with each pool. Empty when the pools are unknown."""
        pod = pod_set.pod
        if id(pod) not in self._fits:
            adds_tolerations = True if self.cluster.platform else None
            fits = tuple(fit(pod, pool, adds_tolerations) for pool in self.cluster.pools or ())
            # Keeping the pod keeps its id from being given to another.
            self._fits[id(pod)] = pod, fits
        return self._fits[id(pod)][1]

    def pools_for(self, pod_set: PodSet) -> tuple[Pool, ...]:
        """The pools that nothing known keeps the pods off."""
        return tuple(each.pool for each in self.fits(pod_set) if each.possible)

    def selected_pools(self, pod_set: PodSet) -> tuple[Pool, ...]:
        """The pools that the selector and affinity allow, whatever their taints and resources."""
        return tuple(each.pool for each in self.fits(pod_set) if each.selected)

    def is_shared(self, volume: Volume, namespace: str) -> bool | None:
        """Whether pods on different nodes see the same files in it."""
        target = volume.target.value if volume.target else ""
        if volume.type == "persistentVolumeClaim":
            return self._claim_is_shared(target, namespace)
        if volume.type == "nfs" or (volume.type == "csi" and target.startswith(_SHARED_DRIVERS)):
            return True
        return False if volume.type in _LOCAL_VOLUMES else None

    def _claim_is_shared(self, name: str, namespace: str) -> bool | None:
        if claim := self.defined.find("PersistentVolumeClaim", name, namespace):
            return any(mode.value.endswith("Many") for mode in texts(claim.spec, "accessModes"))
        for known in self.cluster.claims or ():
            if known.name == name and known.namespace in (namespace, ANY_NAMESPACE):
                return known.shared
        return None

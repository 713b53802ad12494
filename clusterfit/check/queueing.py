"""Which queue a workload's pods wait in, and how many of them must start together."""

from collections.abc import Iterator
from typing import NamedTuple

from blueprints.catalog.quantities import amount
from blueprints.resolved.cluster import KUEUE_LABEL, VOLCANO_ANNOTATION, ClusterQueue
from clusterfit.check.context import Context
from clusterfit.inputs.documents import Map
from clusterfit.kubernetes.pods import Text
from clusterfit.kubernetes.readers.objects import Manifest
from clusterfit.kubernetes.readers.resources import amounts
from clusterfit.kubernetes.readers.values import mappings, text, texts, word
from clusterfit.kubernetes.workload import PodSet, Workload

DEFAULT_QUEUE = "default"
_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
_PARTIAL_ADMISSION = "kueue.x-k8s.io/job-min-parallelism"


class QueueUse(NamedTuple):
    """A queue that a workload is sent to. `field` is where it says so; "" if it does not."""

    scheduler: str
    name: Text
    field: str


class Gang(NamedTuple):
    """Pods that start together: at least `least[i]` of `pod_sets[i]`, and `size` in all."""

    pod_sets: tuple[PodSet, ...]
    least: tuple[int, ...]
    size: int
    line: int


def on_volcano(workload: Workload) -> bool:
    if workload.makes_gang or workload.gathers_pods:
        return True
    schedulers = (pods.pod.scheduler for pods in workload.pod_sets)
    return any(scheduler and scheduler.value == "volcano" for scheduler in schedulers)


def queue_uses(workload: Workload, context: Context) -> Iterator[QueueUse]:
    labels = [workload.labels, *(pods.pod.labels for pods in workload.pod_sets)]
    if name := next(filter(None, (each.get(KUEUE_LABEL) for each in labels)), None):
        yield QueueUse("kueue", name, f"the label {KUEUE_LABEL}")
    else:
        default = QueueUse("kueue", Text(DEFAULT_QUEUE, workload.line), "")
        if find_queue(default, workload, context):
            yield default
    if use := _volcano_use(workload, context):
        yield use


def _volcano_use(workload: Workload, context: Context) -> QueueUse | None:
    for gang in filter(None, (pods.pod.gang for pods in workload.pod_sets)):
        if found := context.defined.find("PodGroup", gang.value, workload.namespace.value):
            name = text(found.spec, "queue") or Text(DEFAULT_QUEUE, gang.line)
            return QueueUse("volcano", name._replace(line=gang.line), "")
    if workload.volcano_queue:
        return QueueUse("volcano", workload.volcano_queue, workload.queue_field)
    for annotations in (
        *(pods.pod.annotations for pods in workload.pod_sets),
        workload.annotations,
    ):
        if named := annotations.get(VOLCANO_ANNOTATION):
            return QueueUse("volcano", named, f"the annotation {VOLCANO_ANNOTATION}")
    if on_volcano(workload):
        return QueueUse("volcano", Text(DEFAULT_QUEUE, workload.line), "")
    return None


def cluster_queues(scheduler: str, context: Context) -> list[ClusterQueue]:
    return [queue for queue in context.cluster.queues or () if queue.scheduler == scheduler]


def find_queue(use: QueueUse, workload: Workload, context: Context) -> ClusterQueue | None:
    """The queue as the input defines it or, failing that, as the cluster has it."""
    name, namespace = use.name.value, workload.namespace.value
    if use.scheduler == "volcano":
        if found := context.defined.find("Queue", name):
            return ClusterQueue(name, "volcano", limits=_known(found.spec, "capability"))
    elif found := context.defined.find("LocalQueue", name, namespace):
        return _behind_local_queue(found, context)
    anywhere = use.scheduler == "volcano" or not workload.namespace.known
    for queue in context.cluster.queues or ():
        in_reach = anywhere or queue.namespace in (None, namespace)
        if queue.name == name and queue.scheduler == use.scheduler and in_reach:
            return queue
    return None


def _known(parent: Map, key: str) -> dict[str, int]:
    found = amounts(parent, key)
    return {name: each.value for name, each in found.items() if each.value is not None}


def _behind_local_queue(local: Manifest, context: Context) -> ClusterQueue:
    name, target = local.name.value, word(local.spec, "clusterQueue")
    found = context.defined.find("ClusterQueue", target)
    if found is None:
        return ClusterQueue(name, "kueue", limits=None)
    groups = mappings(found.spec, "resourceGroups")
    covered = [each for group in groups for each in texts(group, "coveredResources")]
    borrows = found.spec.get("cohortName") or found.spec.get("cohort")
    return ClusterQueue(
        name,
        "kueue",
        limits=None if borrows else _nominal_quotas(groups),
        covered=frozenset(each.value for each in covered)
        if all(each.known for each in covered)
        else None,
        open=word(found.spec, "stopPolicy", "None") == "None",
    )


def _nominal_quotas(groups: list[Map]) -> dict[str, int] | None:
    quotas: dict[str, int] = {}
    for flavor in (flavor for group in groups for flavor in mappings(group, "flavors")):
        for entry in mappings(flavor, "resources"):
            name = word(entry, "name")
            quota = amount(name, word(entry, "nominalQuota"))
            if quota is None:
                return None
            quotas[name] = quotas.get(name, 0) + quota
    return quotas


def in_kueue(workload: Workload, context: Context) -> bool:
    uses = queue_uses(workload, context)
    return any(use.scheduler == "kueue" for use in uses) and bool(context.has_scheduler("kueue"))


def wanted(pods: PodSet) -> int:
    """How many pods there are to be. An unknown number is at least one."""
    count, copies = (1 if each.value is None else each.value for each in (pods.count, pods.copies))
    return count * copies


def gangs(workload: Workload, context: Context) -> list[Gang]:
    """The workload's pods, in the groups that run at the same time."""
    if workload.gathers_pods:
        return _gathered(workload, context)
    together = tuple(pods for pods in workload.pod_sets if not pods.runs_later)
    phases = [together, *((pods,) for pods in workload.pod_sets if pods.runs_later)]
    return [_gang(workload, phase, context) for phase in phases if phase]


def _gang(workload: Workload, pod_sets: tuple[PodSet, ...], context: Context) -> Gang:
    scheduled = workload.makes_gang and bool(context.has_scheduler("volcano"))
    stated = workload.gang_minimum if scheduled else None
    whole_copies = in_kueue(workload, context) and _PARTIAL_ADMISSION not in workload.annotations
    least = []
    for pods in pod_sets:
        default = 0 if stated else wanted(pods)
        minimum = default if pods.minimum is None else pods.minimum
        least.append(min(wanted(pods), max(minimum, (pods.count.value or 0) * whole_copies)))
    everyone = sum(map(wanted, pod_sets))
    if stated:
        size = min(stated.value or 0, everyone)
    else:
        # The operator puts all of an elastic job's replicas in its gang unless told otherwise.
        size = everyone if scheduled and workload.elastic else min(everyone, _annotated(workload))
    largest = max(pod_sets, key=wanted)
    count = largest.copies if (largest.copies.value or 0) > 1 else largest.count
    return Gang(pod_sets, tuple(least), max(size, sum(least)), count.line)


def _annotated(workload: Workload) -> int:
    """The size of the gang that Volcano makes for pods whose operator makes none."""
    size = workload.annotations.get(_MIN_MEMBER)
    return (size.number or 0) if size and on_volcano(workload) else 0


def _gathered(gang: Workload, context: Context) -> list[Gang]:
    members, minimum = context.members(gang), gang.gang_minimum
    # A workload whose pods all have to run is judged as a whole where it stands.
    if not members or minimum is None or (len(members) == 1 and members[0].cooperative):
        return []
    pod_sets = tuple(pods for member in members for pods in member.pod_sets)
    size = min(minimum.value or 0, sum(map(wanted, pod_sets)))
    return [Gang(pod_sets, (0,) * len(pod_sets), size, minimum.line)]

"""Whether the queue exists, takes notice of the job and can ever admit it."""

from collections.abc import Iterator

from blueprints.catalog.quantities import PODS, quantity
from blueprints.resolved.cluster import KUEUE_LABEL, ClusterQueue
from blueprints.validation.faults import listed, nearest, quoted
from clusterfit.check.context import Context
from clusterfit.check.queueing import (
    Gang,
    QueueUse,
    cluster_queues,
    find_queue,
    gangs,
    on_volcano,
    queue_uses,
    wanted,
)
from clusterfit.check.rules.names import is_declarable
from clusterfit.findings import Result, Rule, Unchecked
from clusterfit.kubernetes.fit import is_extended
from clusterfit.kubernetes.pods import is_unknown
from clusterfit.kubernetes.workload import Workload

_ROOT_QUEUE = "root"


def _check(workload: Workload, context: Context) -> Iterator[Result]:
    uses = list(queue_uses(workload, context))
    for use in uses:
        installed = context.has_scheduler(use.scheduler)
        if installed is False or (use.scheduler == "volcano" and not on_volcano(workload)):
            yield from _ignored(use, workload, context) if use.field else ()
        elif queue := find_queue(use, workload, context):
            yield from _closed(use, queue, context)
            yield from _uncovered(queue, workload, context)
            for gang in gangs(workload, context) if queue.limits != {} else ():
                yield from _too_small(queue, gang, context)
        elif use.field:
            yield _missing(use, workload, context)
    if context.cluster.scheduler == "kueue" and not any(use.field for use in uses):
        yield from _unqueued(workload, context, uses)


def _missing(use: QueueUse, workload: Workload, context: Context) -> Result:
    name, line, cluster = use.name.value, use.name.line, context.cluster
    kind = "Queue" if use.scheduler == "volcano" else "LocalQueue"
    if cluster.queues is None or not use.name.known or context.defined.might_define(kind, name):
        return Unchecked(line, f"whether the queue {quoted(name)} exists is not known")
    queues = cluster_queues(use.scheduler, context)
    namespace = workload.namespace.value
    homes = [queue.namespace for queue in queues if queue.name == name and queue.namespace]
    if homes := homes + context.defined.namespaces_of(kind, name):
        message = (
            f"queue {quoted(name)} is in namespace {listed(homes)}, not in {quoted(namespace)}"
        )
        return QUEUE_MISSING.error(line, message, f"set metadata.namespace to {quoted(homes[0])}")
    names = list(dict.fromkeys(queue.name for queue in queues))
    names += context.defined.names(kind, namespace)
    message = (
        f"queue {quoted(name)} does not exist on cluster {cluster.name}, which has: {listed(names)}"
    )
    own = (queue.name for queue in queues if queue.namespace == namespace)
    choice = nearest(name, names, 0.8) or next(own, None) or next(iter(names), None)
    add = context.repair(f"add Queue(name={quoted(name)}) to", "create the queue")
    fixes = [f"set {use.field} to {quoted(choice)}"] if choice else []
    if is_declarable(name):
        fixes.append(add)
    fix = ", or ".join(fixes) or "create a queue with a lower-case name, and name that"
    return QUEUE_MISSING.error(line, message, fix)


def _closed(use: QueueUse, queue: ClusterQueue, context: Context) -> Iterator[Result]:
    name = quoted(queue.name)
    if not queue.open:
        message = f"queue {name} is closed, and admits no job"
        yield QUEUE_MISSING.error(use.name.line, message, "open it, or choose another queue")
    elif use.scheduler == "volcano" and queue.name in context.defined.parent_queues | {_ROOT_QUEUE}:
        message = f"queue {name} has queues under it, and only a queue with none takes jobs"
        yield QUEUE_MISSING.error(use.name.line, message, "choose one of the queues under it")


def _ignored(use: QueueUse, workload: Workload, context: Context) -> Iterator[Result]:
    cluster, line = context.cluster, use.name.line
    named = f"{use.field} names the {use.scheduler.title()} queue {quoted(use.name.value)}"
    if context.has_scheduler(use.scheduler) is not False:
        message = f"{named}, but the pods go to the default scheduler"
        yield QUEUE_IGNORED.warning(line, message, "set schedulerName: volcano in the pod's spec")
        return
    if workload.api_version.value.partition("/")[0].endswith("volcano.sh"):
        return
    message = f"{named}, but cluster {cluster.name} has no {use.scheduler.title()}"
    switch = context.repair(f'set scheduler="{use.scheduler}" in', "install it")
    if use.scheduler == "kueue" and workload.suspended:
        fix = f"remove the label and spec.suspend, or {switch}"
        yield QUEUE_IGNORED.error(line, f"{message} to resume the suspended job", fix)
    else:
        instead = f"use the label {KUEUE_LABEL}" if cluster.scheduler == "kueue" else "remove it"
        yield QUEUE_IGNORED.warning(line, message, f"{instead}, or {switch}")


def _unqueued(workload: Workload, context: Context, uses: list[QueueUse]) -> Iterator[Result]:
    requests = (name for pods in workload.pod_sets for name in pods.pod.requests)
    queues = cluster_queues("kueue", context)
    if queues and any(map(is_extended, requests)) and all(u.scheduler != "kueue" for u in uses):
        own = (queue for queue in queues if queue.namespace == workload.namespace.value)
        queue = next(own, queues[0])
        message = "the job names no Kueue queue, so it takes devices that Kueue counts as free"
        fix = f"add the label {KUEUE_LABEL}: {queue.name}"
        if queue.namespace not in (None, workload.namespace.value):
            fix += f", and set metadata.namespace to {quoted(queue.namespace or '')}"
        yield QUEUE_IGNORED.warning(workload.name.line, message, fix)


def _uncovered(queue: ClusterQueue, workload: Workload, context: Context) -> Iterator[Result]:
    if queue.covered is None:
        return
    for container in (each for pods in workload.pod_sets for each in pods.pod.containers):
        for name, asked in container.requests.items():
            if not asked.value or name in queue.covered or is_unknown(name):
                continue
            # A resource that no node has is at fault on its own account.
            if context.offers(name) is not False:
                message = (
                    f"queue {quoted(queue.name)} has no quota for {name}, so Kueue holds the job "
                    f"back; it covers: {listed(sorted(queue.covered))}"
                )
                fix = f"add {name} to the ClusterQueue's coveredResources, or do not ask for it"
                yield QUEUE_UNCOVERED.error(asked.line, message, fix)


def _too_small(queue: ClusterQueue, gang: Gang, context: Context) -> Iterator[Result]:
    if queue.limits is None:
        yield Unchecked(gang.line, f"the limits of queue {quoted(queue.name)} are not known")
        return
    for name, limit in queue.limits.items():
        sizes = [1 if name == PODS else pods.pod.request(name) or 0 for pods in gang.pod_sets]
        least = _least_total(gang, sizes)
        most = sum(size * wanted(pods) for size, pods in zip(sizes, gang.pod_sets, strict=True))
        cap = f"queue {quoted(queue.name)} is capped at {quantity(name, limit)} {name}"
        if context.defined.find(
            "Queue" if queue.scheduler == "volcano" else "ClusterQueue", queue.name
        ):
            raised = "raise the queue's limit"
        else:
            raised = context.repair("raise the queue's max_accelerators in", "raise its limit")
        fix = f"use fewer pods or another queue, or {raised}"
        if least > limit:
            message = f"{cap}, and the job needs {quantity(name, least)} to start"
            yield QUEUE_TOO_SMALL.error(gang.line, message, fix)
        elif most > limit:
            message = f"{cap}, and all the pods need {quantity(name, most)}: some will wait"
            if context.cluster.autoscaled and queue.scheduler == "volcano":
                message += ", and the autoscaler will still buy nodes for them"
            yield QUEUE_TOO_SMALL.warning(gang.line, message, fix)


def _least_total(gang: Gang, sizes: list[int]) -> int:
    """The gang's need when the pods that it may choose are the smallest."""
    total, free = 0, gang.size - sum(gang.least)
    for size, least, pods in sorted(
        zip(sizes, gang.least, map(wanted, gang.pod_sets), strict=True)
    ):
        chosen = min(free, pods - least)
        total, free = total + size * (least + chosen), free - chosen
    return total


QUEUE_MISSING = Rule(
    "queue-missing",
    "The job names a queue that does not exist, is closed or, under Kueue, is in another "
    "namespace. Volcano refuses the job, and Kueue never starts it.",
    "Name one of the cluster's queues, or declare the queue.",
    "https://github.com/awslabs/data-on-eks/issues/403",
    _check,
)
QUEUE_IGNORED = Rule(
    "queue-ignored",
    "Nothing will act on the queue that the job names, or a job with devices names none under "
    "Kueue. It runs outside all quotas, with no gang; if it is suspended, it never starts.",
    "Name the queue in the way that the cluster's scheduler reads.",
    "https://github.com/kubeflow/trainer/issues/2325",
)
QUEUE_TOO_SMALL = Rule(
    "queue-too-small",
    "The pods that must start together need more than the queue's cap, so they wait for ever. It "
    "is a warning when only further pods are over the cap.",
    "Use fewer pods or another queue, or raise the cap.",
    "https://github.com/volcano-sh/volcano/issues/4710",
)
QUEUE_UNCOVERED = Rule(
    "queue-resource-uncovered",
    "A container asks for a resource, itself or through a LimitRange, that its Kueue "
    "ClusterQueue has no quota for. The job is never admitted.",
    "Add the resource to `coveredResources`, or do not ask for it.",
    "https://github.com/AI-Hypercomputer/xpk/issues/603",
)
RULES = (QUEUE_MISSING, QUEUE_IGNORED, QUEUE_TOO_SMALL, QUEUE_UNCOVERED)

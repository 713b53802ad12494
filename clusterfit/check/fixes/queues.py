"""Sends a job to a queue that exists, in the way that the cluster's scheduler reads."""

from typing import Any

from blueprints.resolved.cluster import KUEUE_LABEL, VOLCANO_ANNOTATION, ClusterQueue
from clusterfit.check.fixes.editor import NotFixedError
from clusterfit.check.fixes.namespaces import move
from clusterfit.check.fixes.task import Task, only
from clusterfit.check.queueing import QueueUse, find_queue, on_volcano, queue_uses
from clusterfit.kubernetes.readers.values import mapping

_VOLCANO_OWN_QUEUES = ("default", "root")
_RAY_QUEUE_LABEL = "volcano.sh/queue-name"


def queue_missing(task: Task) -> None:
    for use in queue_uses(task.workload, task.context):
        if not use.field or use.name.line != task.finding.line:
            continue
        found = find_queue(use, task.workload, task.context)
        if found is None or task.choices.queue:
            queue = _choose(task, use.scheduler, use.name.value if found is None else None)
            _rename(task, use, queue.name)
            _join_namespace(task, queue)


def queue_ignored(task: Task) -> None:
    workload, context = task.workload, task.context
    uses = [use for use in queue_uses(workload, context) if use.field]
    foreign = [use for use in uses if context.has_scheduler(use.scheduler) is False]
    for use in foreign:
        _rename(task, use, None)
        if use.scheduler == "kueue":
            _resume(task)
    own = [use for use in uses if use not in foreign]
    name = foreign[0].name.value if foreign else None
    if context.has_scheduler("kueue") and not own:
        queue = _choose(task, "kueue", name)
        task.editor.update(task.manifest.body, {"metadata": {"labels": {KUEUE_LABEL: queue.name}}})
        _join_namespace(task, queue)
    elif context.has_scheduler("volcano"):
        if not own:
            _name_volcano_queue(task, _choose(task, "volcano", name).name)
        for pods in workload.pod_sets:
            if not on_volcano(workload):
                task.editor.update(pods.pod.source, {"schedulerName": "volcano"})


def _choose(task: Task, scheduler: str, named: str | None) -> ClusterQueue:
    """The queue of that name, the user's choice, the namespace's own, or the only one."""
    namespace = task.workload.namespace.value
    queues = [
        queue
        for queue in task.context.cluster.queues or ()
        if queue.scheduler == scheduler and queue.open
    ]
    kind = "Queue" if scheduler == "volcano" else "LocalQueue"
    home = None if scheduler == "volcano" else namespace
    queues += (
        ClusterQueue(name, scheduler, home) for name in task.context.defined.names(kind, namespace)
    )
    wanted = task.choices.queue or (named if any(q.name == named for q in queues) else None)
    if wanted:
        queues = [queue for queue in queues if queue.name == wanted]
    elif scheduler == "volcano":
        others = [queue for queue in queues if queue.name not in _VOLCANO_OWN_QUEUES]
        queues = others or [queue for queue in queues if queue.name != "root"]
    queues = [queue for queue in queues if queue.namespace == namespace] or queues
    only("queue", (queue.name for queue in queues), "--queue")
    if scheduler == "kueue":
        asked = [queue for queue in queues if queue.namespace == task.run.options.namespace]
        queues = asked or queues
        only("namespace", (queue.namespace or "" for queue in queues), "--namespace")
    return queues[0]


def _join_namespace(task: Task, queue: ClusterQueue) -> None:
    """Kueue takes jobs only from the queue's own namespace."""
    if queue.scheduler == "kueue" and queue.namespace:
        move(task, queue.namespace)


def _rename(task: Task, use: QueueUse, new: str | None) -> None:
    keys = (
        (KUEUE_LABEL,)
        if use.scheduler == "kueue"
        else ("queue", VOLCANO_ANNOTATION, _RAY_QUEUE_LABEL)
    )
    for parent, key in task.fields(use.name.value, use.name.line):
        if key in keys:
            task.editor.update(parent, {key: new})


def _resume(task: Task) -> None:
    """Only Kueue would have resumed the job."""
    spec = task.manifest.spec
    for parent in (spec, mapping(spec, "runPolicy")):
        if parent.get("suspend") is True and task.workload.kind != "CronJob":
            task.editor.update(parent, {"suspend": None})


def _name_volcano_queue(task: Task, name: str) -> None:
    field = task.workload.queue_field
    if field.startswith("spec."):
        changes: Any = name
        for key in reversed(field.split(".")):
            changes = {key: changes}
        task.editor.update(task.manifest.body, changes)
    elif _RAY_QUEUE_LABEL in field:
        task.editor.update(task.manifest.body, {"metadata": {"labels": {_RAY_QUEUE_LABEL: name}}})
    else:
        for pods in task.workload.pod_sets:
            parents = task.parents(pods)
            if not parents:
                raise NotFixedError("the pods' template is not in this object")
            task.editor.update(
                parents[0], {"metadata": {"annotations": {VOLCANO_ANNOTATION: name}}}
            )

"""Moves a job to another namespace, together with what it needs there."""

import re
from collections.abc import Iterator

from blueprints.validation.faults import listed, quoted
from clusterfit.check.fixes.editor import NotFixedError
from clusterfit.check.fixes.task import Task, mappings_in, only
from clusterfit.check.queueing import find_queue, queue_uses
from clusterfit.inputs.documents import Map
from clusterfit.kubernetes.readers.kinds import KINDS
from clusterfit.kubernetes.readers.objects import Manifest
from clusterfit.kubernetes.readers.values import mapping, mappings, word

# Objects of these kinds have a namespace even where their file names none.
_NAMESPACED_KINDS = frozenset(
    {
        *("ConfigMap", "Secret", "Service", "ServiceAccount", "PersistentVolumeClaim"),
        *("Role", "RoleBinding", "NetworkPolicy", "PodDisruptionBudget", "Ingress"),
        *("TrainingRuntime", "ResourceClaim", "ResourceClaimTemplate"),
    }
)
# These belong to the namespace itself or to the whole cluster, and not to a job.
_STAYING_KINDS = frozenset(
    {
        *("LocalQueue", "ResourceQuota", "LimitRange", "Namespace", "Queue", "ClusterQueue"),
        *("PersistentVolume", "StorageClass", "PriorityClass", "ClusterTrainingRuntime"),
    }
)
_REFERENCES = {
    "configMap": "ConfigMap",
    "configMapRef": "ConfigMap",
    "configMapKeyRef": "ConfigMap",
    "secret": "Secret",
    "secretRef": "Secret",
    "secretKeyRef": "Secret",
}


def namespace_missing(task: Task) -> None:
    cluster = task.context.cluster
    existing = cluster.namespaces or frozenset()
    if task.run.options.namespace in existing - {"default"}:
        move(task, task.run.options.namespace)
    elif homes := job_namespaces(task):
        move(task, only("namespace", homes, "--queue or --namespace"))
    else:
        names = sorted(name for name in existing if not name.startswith("kube-"))
        move(task, only("namespace", names, "--namespace"))


def job_namespaces(task: Task) -> list[str]:
    """The namespace of the queue that the job or the user names, or else those of all queues."""
    queues = [queue for queue in task.context.cluster.queues or () if queue.namespace]
    named = {use.name.value for use in queue_uses(task.workload, task.context) if use.field}
    for names in (named, {task.choices.queue}):
        if homes := [queue.namespace or "" for queue in queues if queue.name in names]:
            return homes
    return [queue.namespace or "" for queue in queues]


def move(task: Task, new: str) -> None:
    """Move the job, and the objects of its file that are in its namespace and run no pods."""
    old = task.workload.namespace
    if old.value == new:
        return
    if not old.known:
        raise NotFixedError(f"the namespace comes from {old.value}: make that {quoted(new)}")
    _refuse_leaving_queue(task)
    moved = [task.manifest, *_companions(task)]
    _refuse_leaving_objects(task, moved, new)
    for manifest in moved:
        task.editor.update(manifest.body, {"metadata": {"namespace": new}})
        for subject in mappings(manifest.body, "subjects"):
            if word(subject, "namespace") == old.value and _is_moved(subject, moved):
                task.editor.update(subject, {"namespace": new})
        _rename_in_host_names(task, manifest, moved, new)


def _companions(task: Task) -> Iterator[Manifest]:
    """Other jobs come too if they share objects with this one, or if their namespace is missing."""
    manifests = [
        manifest
        for manifest in task.neighbours.in_file(task.manifest)
        if manifest is not task.manifest and manifest.kind not in _STAYING_KINDS
    ]
    shared = [
        manifest
        for manifest in manifests
        if manifest.kind in _NAMESPACED_KINDS
        or manifest.kind == "PodGroup"
        or (not _is_job(manifest) and word(mapping(manifest.body, "metadata"), "namespace"))
    ]
    yield from shared
    if shared or task.workload.gathers_pods:
        yield from (each for each in manifests if _is_job(each) and each.kind != "PodGroup")


def _is_job(manifest: Manifest) -> bool:
    return (manifest.group, manifest.kind) in KINDS


def _is_moved(subject: Map, moved: list[Manifest]) -> bool:
    named = (word(subject, "kind"), word(subject, "name"))
    return any((manifest.kind, manifest.name.value) == named for manifest in moved)


def _refuse_leaving_queue(task: Task) -> None:
    for use in queue_uses(task.workload, task.context):
        if use.scheduler == "kueue" and use.field and find_queue(use, task.workload, task.context):
            raise NotFixedError(f"the job would have to leave its queue {quoted(use.name.value)}")


def _refuse_leaving_objects(task: Task, moved: list[Manifest], new: str) -> None:
    """What the pods use must come along, unless it cannot be in the old namespace either."""
    old, context = task.workload.namespace.value, task.context
    exists = old in (context.cluster.namespaces or (old,)) or context.defined.find("Namespace", old)
    coming = {(manifest.kind, manifest.name.value) for manifest in moved}
    elsewhere = task.neighbours.support(old) - coming
    used = {(kind, name) for kind, name in _used_objects(task) if name}
    used -= coming | task.neighbours.support(new)
    hosts = {name for kind, name in elsewhere if kind == "Service"}
    used |= {
        ("Service", name) for name in hosts & {pods.subdomain for pods in task.workload.pod_sets}
    }
    moving = f"the job would move to namespace {quoted(new)}"
    if left := used & elsewhere:
        raise NotFixedError(f"{moving} without {_listed(left)}, which another file defines")
    if used and exists:
        task.editor.mark_unsafe(f"{moving}, which may lack {_listed(used)}")


def _listed(objects: set[tuple[str, str]]) -> str:
    return listed(f"{kind} {name}" for kind, name in sorted(objects))


def _used_objects(task: Task) -> Iterator[tuple[str, str]]:
    for pods in task.workload.pod_sets:
        for entry in mappings(pods.pod.source, "imagePullSecrets"):
            yield "Secret", word(entry, "name")
        for parent in mappings_in(pods.pod.source):
            for key in parent.keys() & _REFERENCES:
                reference = mapping(parent, key)
                yield _REFERENCES[key], word(reference, "name") or word(reference, "secretName")


def _rename_in_host_names(task: Task, manifest: Manifest, moved: list[Manifest], new: str) -> None:
    """`SERVICE.NAMESPACE.svc`, where the Service is one that moves or that an operator makes."""
    file, old = task.editor.file, task.workload.namespace.value
    node = file.mapping(manifest.body)
    names = tuple(each.name.value for each in moved)
    pattern = re.compile(rf"(?<![\w-])([\w-]++)\.({re.escape(old)})\.svc\b")
    for found in pattern.finditer(file.text, node.start, node.end):
        if found[1].startswith(names):
            task.editor.splice(*found.span(2), new)

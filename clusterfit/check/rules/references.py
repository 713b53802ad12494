"""Whether the things that a job names are in the cluster."""

import re
from collections.abc import Iterable, Iterator

from blueprints.resolved.cluster import ANY_NAMESPACE, JOBSET, PYTORCH_JOB
from blueprints.validation.faults import listed, nearest, quoted
from blueprints.validation.names import DNS_SUBDOMAIN
from clusterfit.check.checks import Check
from clusterfit.check.context import Context
from clusterfit.check.rules.names import is_declarable
from clusterfit.findings import Result, Rule, Unchecked
from clusterfit.kubernetes.pods import Text, Volume
from clusterfit.kubernetes.readers.resources import GCS_FUSE_ANNOTATION
from clusterfit.kubernetes.workload import Workload

BUILT_IN_GROUPS = frozenset({"", "apps", "batch"})
_OPERATORS = {JOBSET: "jobset", PYTORCH_JOB: "pytorchjob"}
_DEFAULT_SCHEDULER = "default-scheduler"
_KUEUE_PRIORITY = "kueue.x-k8s.io/priority-class"
_GCS_FUSE = "gcsfuse.csi.storage.gke.io"


def _kind(workload: Workload, context: Context) -> Iterator[Result]:
    group, cluster = workload.api_version.value.rpartition("/")[0], context.cluster
    full = f"{group}/{workload.kind}"
    if group in BUILT_IN_GROUPS or full in context.defined.kinds:
        return
    if cluster.kinds is None:
        yield Unchecked(workload.line, f"whether {full} is installed is not known")
    elif not {full, workload.kind} & cluster.kinds:
        message = (
            f"{workload.kind} ({group}) is not installed on cluster {cluster.name}, "
            f"which has Kubernetes' own kinds and: {listed(sorted(cluster.kinds))}"
        )
        yield KIND_NOT_INSTALLED.error(workload.line, message, _install(full, context))


def _install(kind: str, context: Context) -> str:
    if kind in _OPERATORS:
        how = f'add "{_OPERATORS[kind]}" to operators in'
    elif "volcano.sh/" in kind:
        how = 'set scheduler="volcano" in'
    else:
        how = f"install its operator and add {quoted(kind)} to existing.kinds in"
    return f"use a kind that is there, or {context.repair(how, 'install its operator')}"


def _namespace(workload: Workload, context: Context) -> Iterator[Result]:
    (name, line), cluster = workload.namespace, context.cluster
    if name in (cluster.namespaces or ("default",)) or context.defined.find("Namespace", name):
        return
    undecided = not workload.namespace.known or context.defined.might_define("Namespace", name)
    if cluster.namespaces is None or undecided:
        yield Unchecked(line, f"whether the namespace {quoted(name)} exists is not known")
        return
    for_jobs = [queue.namespace for queue in cluster.queues or () if queue.namespace]
    names = list(dict.fromkeys([*for_jobs, *sorted(cluster.namespaces)]))
    message = (
        f"namespace {quoted(name)} does not exist on cluster {cluster.name}, "
        f"which has: {listed(names)}"
    )
    choice = nearest(name, names, 0.8) or next(iter(names), "default")
    add = context.repair("give a queue this namespace in", "create the namespace")
    fix = f"set metadata.namespace to {quoted(choice)}" + f", or {add}" * is_declarable(name)
    yield NAMESPACE_MISSING.error(line, message, fix)


def _scheduler(workload: Workload, context: Context) -> Iterator[Result]:
    cluster = context.cluster
    for name, line in filter(None, (pods.pod.scheduler for pods in workload.pod_sets)):
        if name == _DEFAULT_SCHEDULER or (name.startswith("gke.io/") and cluster.platform == "gke"):
            continue
        if name == "volcano":
            there = context.has_scheduler(name)
        else:
            there = False if context.from_blueprint and Text(name, line).known else None
        if there is None:
            yield Unchecked(line, f"whether the scheduler {quoted(name)} runs is not known")
        elif not there and not _is_implied(name, line, workload):
            names = [_DEFAULT_SCHEDULER] + ["volcano"] * bool(context.has_scheduler("volcano"))
            message = (
                f"no scheduler named {quoted(name)} runs on cluster {cluster.name}, "
                f"which has: {listed(names)}"
            )
            yield SCHEDULER_MISSING.error(line, message, f"set schedulerName to {names[-1]}")


def _is_implied(scheduler: str, line: int, workload: Workload) -> bool:
    """A Volcano Job goes to Volcano unasked, and `kind-not-installed` speaks for that."""
    return workload.makes_gang and (scheduler, line) == ("volcano", workload.line)


def _namespaced(
    rule: Rule,
    kind: str,
    name: Text,
    known: Iterable[tuple[str, str]] | None,
    add: str,
    workload: Workload,
    context: Context,
) -> Iterator[Result]:
    """`known` has the namespace and name of each that the cluster has."""
    namespace, defined, what = workload.namespace, context.defined, f"{kind} {quoted(name.value)}"
    pairs = sorted(known or ())
    here = [each for place, each in pairs if place in (namespace.value, ANY_NAMESPACE)]
    if name.value in here or defined.find(kind, name.value, namespace.value):
        return
    homes = [place for place, each in pairs if each == name.value]
    homes += defined.namespaces_of(kind, name.value)
    undecided = defined.might_define(kind, name.value) or (homes and not namespace.known)
    if known is None or not name.known or undecided:
        yield Unchecked(name.line, f"whether the {what} exists is not known")
        return
    here += defined.names(kind, namespace.value)
    message = f"{what} does not exist in namespace {quoted(namespace.value)}"
    if homes:
        fix = f"set metadata.namespace to {quoted(homes[0])}, or pass --namespace {homes[0]}"
        yield rule.error(name.line, f"{message}, only in: {listed(homes)}", fix)
    else:
        fix = context.repair(add, "create it")
        if here:
            can_exist = re.fullmatch(DNS_SUBDOMAIN, name.value) is not None
            fix = f"use {quoted(nearest(name.value, here) or here[0])}" + f", or {fix}" * can_exist
        yield rule.error(name.line, f"{message}, which has: {listed(here)}", fix)


def _claims(workload: Workload, context: Context) -> Iterator[Result]:
    claims = context.cluster.claims
    for volume in (volume for pods in workload.pod_sets for volume in pods.pod.volumes):
        name = volume.target if volume.type == "persistentVolumeClaim" else None
        if name and workload.own_claims.isdisjoint((name.value, volume.name)):
            known = None if claims is None else [(each.namespace, each.name) for each in claims]
            add = "declare a volume of that name, or list it in existing.claims, in"
            kind = "PersistentVolumeClaim"
            yield from _namespaced(CLAIM_MISSING, kind, name, known, add, workload, context)


def _service_account(workload: Workload, context: Context) -> Iterator[Result]:
    known, add = context.cluster.service_accounts, "list it in existing.service_accounts in"
    for name in filter(None, (pods.pod.service_account for pods in workload.pod_sets)):
        if name.value != "default":
            rule = SERVICE_ACCOUNT_MISSING
            yield from _namespaced(rule, "ServiceAccount", name, known, add, workload, context)


def _priority_class(workload: Workload, context: Context) -> Iterator[Result]:
    known, defined = context.cluster.priority_classes, context.defined
    names = [workload.priority_class, *(pods.pod.priority_class for pods in workload.pod_sets)]
    if context.has_scheduler("kueue"):
        names.append(workload.labels.get(_KUEUE_PRIORITY))
    kinds = ("PriorityClass", "WorkloadPriorityClass")
    for name in filter(None, names):
        what = f"priority class {quoted(name.value)}"
        if name.value in (known or ()) or any(defined.find(kind, name.value) for kind in kinds):
            continue
        if known is None or not name.known or any(defined.might_define(k, "") for k in kinds):
            yield Unchecked(name.line, f"whether the {what} exists is not known")
            continue
        message = f"{what} does not exist on cluster {context.cluster.name}"
        add = context.repair("create it and list it in existing.priority_classes in", "create it")
        # Volcano runs a job whose own class is missing, at the default priority.
        report = (
            PRIORITY_CLASS_MISSING.warning if name is names[0] else PRIORITY_CLASS_MISSING.error
        )
        yield report(
            name.line, f"{message}, which has: {listed(sorted(known))}", f"remove it, or {add}"
        )


def _drivers(workload: Workload, context: Context) -> Iterator[Result]:
    for pod in (pods.pod for pods in workload.pod_sets):
        switch = pod.annotations.get(GCS_FUSE_ANNOTATION)
        has_sidecar = switch and (switch.value.lower() == "true" or not switch.known)
        for volume in pod.volumes:
            if volume.type == "csi" and volume.target:
                yield from _driver(volume.target, context)
            if not has_sidecar and _is_bucket(volume, workload, context):
                message = (
                    f"volume {quoted(volume.name)} is a bucket, and the pod has no sidecar for it"
                )
                fix = f'add the annotation {GCS_FUSE_ANNOTATION}: "true" to the pod\'s metadata'
                yield VOLUME_DRIVER_MISSING.error(volume.line, message, fix)


def _driver(name: Text, context: Context) -> Iterator[Result]:
    cluster = context.cluster
    if name.value in (cluster.csi_drivers or ()) or context.defined.find("CSIDriver", name.value):
        return
    if cluster.csi_drivers is None or not name.known:
        yield Unchecked(name.line, f"whether the driver {quoted(name.value)} runs is not known")
        return
    message = f"cluster {cluster.name} has no CSI driver {quoted(name.value)}"
    if name.value == _GCS_FUSE:
        fix = context.repair("declare a GcsVolume in", "turn on the Cloud Storage FUSE add-on")
        yield VOLUME_DRIVER_MISSING.error(name.line, message, fix)
    else:
        yield VOLUME_DRIVER_MISSING.warning(name.line, message, "install it, or use a claim")


def _is_bucket(volume: Volume, workload: Workload, context: Context) -> bool:
    target = volume.target.value if volume.target else ""
    if volume.type != "persistentVolumeClaim":
        return target == _GCS_FUSE
    claim = (workload.namespace.value, target, "gcs")
    return any(
        (each.namespace, each.name, each.kind) == claim for each in context.cluster.claims or ()
    )


KIND_NOT_INSTALLED = Rule(
    "kind-not-installed",
    "The cluster has no operator for this kind of job, or does not serve this `apiVersion`.",
    "Add the operator to the blueprint's `operators`, or list the kind in `existing.kinds`.",
    "https://kubernetes.io/docs/concepts/extend-kubernetes/api-extension/custom-resources/",
)
NAMESPACE_MISSING = Rule(
    "namespace-missing",
    "The job's namespace does not exist.",
    "Use a queue's namespace, define the namespace in the input, or list it in "
    "`existing.namespaces`.",
    "https://github.com/google/tunix/pull/2342",
)
SCHEDULER_MISSING = Rule(
    "scheduler-missing",
    "`schedulerName` names a scheduler that does not run, so the pods wait with no event.",
    "Name the cluster's scheduler, or leave the field out.",
    "https://kubernetes.io/docs/tasks/extend-kubernetes/configure-multiple-schedulers/",
)
CLAIM_MISSING = Rule(
    "claim-missing",
    "A volume names a claim that is not in the job's namespace, so the pods are never scheduled.",
    "Use a declared volume's name, or list the claim in `existing.claims`.",
    "https://kubernetes.io/docs/concepts/storage/persistent-volumes/#claims-as-volumes",
)
SERVICE_ACCOUNT_MISSING = Rule(
    "service-account-missing",
    "The pods' service account is not in their namespace, so they are never created.",
    "Use an account that is there, or list it in `existing.service_accounts`.",
    "https://kubernetes.io/docs/reference/access-authn-authz/service-accounts-admin/",
)
PRIORITY_CLASS_MISSING = Rule(
    "priority-class-missing",
    "The priority class does not exist, so the pods are refused.",
    "Remove it, or create it and list it in `existing.priority_classes`.",
    "https://github.com/google/tunix/pull/2342",
)
VOLUME_DRIVER_MISSING = Rule(
    "volume-driver-missing",
    "Nothing will mount a volume: its CSI driver is not installed, or a pod with a Cloud Storage "
    "bucket lacks the annotation that adds the sidecar.",
    'Declare the volume in the blueprint, and annotate the pod `gke-gcsfuse/volumes: "true"`.',
    "https://github.com/GoogleCloudPlatform/gcs-fuse-csi-driver/issues/153",
)
RULES = (
    KIND_NOT_INSTALLED,
    NAMESPACE_MISSING,
    SCHEDULER_MISSING,
    CLAIM_MISSING,
    SERVICE_ACCOUNT_MISSING,
    PRIORITY_CLASS_MISSING,
    VOLUME_DRIVER_MISSING,
)
CHECKS = (
    Check(_kind),
    Check(_namespace),
    Check(_scheduler),
    Check(_claims),
    Check(_service_account),
    Check(_priority_class),
    Check(_drivers),
)

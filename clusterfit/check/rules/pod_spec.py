"""What the API server refuses in a pod although every field is in its place.

A custom kind is accepted all the same, and its operator then fails to make the pods.
"""

from collections.abc import Iterator

from blueprints.catalog.quantities import CPU, MEMORY, amount, quantity
from blueprints.validation.faults import choose_from, quoted
from clusterfit.check.checks import Check
from clusterfit.check.context import Context
from clusterfit.findings import Finding, Result, Rule
from clusterfit.inputs.documents import Map
from clusterfit.kubernetes.fit import is_extended
from clusterfit.kubernetes.pods import Container, Pod, is_unknown
from clusterfit.kubernetes.readers.values import mapping, mappings, text, word
from clusterfit.kubernetes.schema.fields import FIELD_INVALID, one_of
from clusterfit.kubernetes.workload import Workload

_DNS_POLICIES = ("ClusterFirst", "ClusterFirstWithHostNet", "Default", "None")
_PULL_POLICIES = ("Always", "IfNotPresent", "Never")
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")


def _fields(workload: Workload, _: Context) -> Iterator[Result]:
    seen = set()
    for pods in workload.pod_sets:
        if pods.hostname in seen and pods.hostname and pods.name in seen:
            message = f"two groups of pods are named {quoted(pods.name)}"
            yield FIELD_INVALID.error(pods.count.line, message, "give each a name of its own")
        seen |= {pods.hostname, pods.name}
        yield from _containers(pods.pod, workload.own_claims)
        yield from _repeats(pods.pod.source, "volumes", "name")
        yield from _policies(pods.pod)
        yield from _tolerations(pods.pod)
        yield from _requirements(pods.pod)


def _containers(pod: Pod, own_volumes: frozenset[str]) -> Iterator[Finding]:
    if pod.source.get("containers") == []:
        yield FIELD_INVALID.error(pod.line, "the pod has no container", "add one")
    elif not pod.source:
        yield FIELD_INVALID.error(pod.line, "the pod template has no spec", "add template.spec")
    seen = set()
    volumes = [volume.name for volume in pod.volumes]
    for container in pod.containers:
        name = quoted(container.name)
        if container.name and container.name in seen:
            message = f"two containers are named {name}"
            yield FIELD_INVALID.error(container.line, message, "give each a name of its own")
        seen.add(container.name)
        if container.image is None:
            line = container.source.line_of("image")
            yield FIELD_INVALID.error(line, f"container {name} has no image", "set image")
        yield from _repeats(container.source, "volumeMounts", "mountPath")
        for mount in container.mounts:
            supplied = mount.name in own_volumes or mount.name.startswith("gke-gcsfuse-")
            if mount.volume or supplied or any(map(is_unknown, (mount.name, *volumes))):
                continue
            message = (
                f"container {name} mounts {quoted(mount.name)}, which is not a volume of the pod"
            )
            fix = "add it to volumes" + f", or {choose_from(mount.name, volumes)}" * bool(volumes)
            yield FIELD_INVALID.error(mount.path.line, message, fix)


def _policies(pod: Pod) -> Iterator[Finding]:
    if pod.dns_policy:
        yield from one_of("a DNS policy", pod.dns_policy.value, _DNS_POLICIES, pod.dns_policy.line)
    for container in pod.containers:
        if policy := text(container.source, "imagePullPolicy"):
            yield from one_of("a pull policy", policy.value, _PULL_POLICIES, policy.line)


def _repeats(parent: Map, field: str, key: str) -> Iterator[Finding]:
    seen = set()
    for value, line in filter(None, (text(entry, key) for entry in mappings(parent, field))):
        if value in seen and not is_unknown(value):
            message = f"two {field} have the {key} {quoted(value)}"
            yield FIELD_INVALID.error(line, message, f"give each a {key} of its own")
        seen.add(value)


def _tolerations(pod: Pod) -> Iterator[Finding]:
    for key, operator, value, effect, line in pod.tolerations:
        yield from one_of(
            "a toleration's operator", operator, ("Equal", "Exists", "Gt", "Lt"), line
        )
        yield from one_of("a taint's effect", effect, _EFFECTS, line) if effect else ()
        if operator == "Exists" and value and not is_unknown(value):
            message = "a toleration with operator Exists must have no value"
            yield FIELD_INVALID.error(line, message, "remove value, or set operator to Equal")
        elif operator == "Equal" and not key:
            message = "a toleration with no key must have operator Exists"
            yield FIELD_INVALID.error(line, message, "set key, or set operator to Exists")


def _requirements(pod: Pod) -> Iterator[Finding]:
    for key, operator, values, line in (each for term in pod.affinity_terms for each in term):
        yield from one_of("a selector's operator", operator, _OPERATORS, line)
        if operator in _OPERATORS and bool(values) == operator.endswith(("Exists", "Exist")):
            message = f"operator {operator} on {key} takes {'no ' * bool(values)}values"
            yield FIELD_INVALID.error(line, message, "remove values" if values else "add values")


def _resources(workload: Workload, _: Context) -> Iterator[Result]:
    for container in (each for pods in workload.pod_sets for each in pods.pod.containers):
        for name in container.requests:
            if fault := _resource_fault(container, name):
                yield RESOURCE_INVALID.error(container.requests[name].line, *fault)


def _resource_fault(container: Container, name: str) -> tuple[str, str] | None:
    exact = is_extended(name) or name.startswith("hugepages-")
    asked, limit = container.requests[name].value, container.limits.get(name)
    if exact and limit is None:
        return f"{name} has a request and no limit", "give the same amount under limits"
    if name.startswith("hugepages-") and not {CPU, MEMORY} & container.requests.keys():
        return f"{name} is asked for without cpu or memory", "add a request for memory"
    if asked is None or limit is None or limit.value is None:
        return None
    if asked > limit.value or (exact and asked != limit.value):
        found = f"the request for {name} is {quantity(name, asked)}"
        message = f"{found}, and its limit is {quantity(name, limit.value)}"
        return message, "make them equal" if exact else "lower the request or raise the limit"
    written = word(mapping(container.source, "resources", "limits"), name)
    if is_extended(name) and (amount(CPU, written) or 0) % 1000:
        return f"{name} is {written}, and devices are whole", f"ask for {asked}"
    return None


RESOURCE_INVALID = Rule(
    "resource-invalid",
    "A request is above its limit, or a device or huge pages are asked for with no limit, with "
    "another limit or in fractions. The pods are refused.",
    "Give devices as whole numbers under `limits`, and keep each request within its limit.",
    "https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/",
)
RULES = (FIELD_INVALID, RESOURCE_INVALID)
CHECKS = (Check(_fields, needs_cluster=False), Check(_resources, needs_cluster=False))

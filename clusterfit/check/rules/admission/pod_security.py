"""Whether the pods meet the Pod Security level that their namespace enforces."""

from collections.abc import Iterator
from typing import NamedTuple

from blueprints.validation.faults import listed, quoted
from clusterfit.check.checks import Check
from clusterfit.check.context import Context
from clusterfit.findings import Result, Rule, Unchecked
from clusterfit.inputs.documents import Map
from clusterfit.kubernetes.pods import Container, Pod, is_unknown
from clusterfit.kubernetes.readers.values import count, is_set, mapping, mappings, text, texts, word
from clusterfit.kubernetes.workload import Workload

_ENFORCE = "pod-security.kubernetes.io/enforce"
_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD"),
    *("NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
)
_SYSCTLS = (
    *("kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.tcp_syncookies"),
    *("net.ipv4.ping_group_range", "net.ipv4.ip_unprivileged_port_start"),
    *("net.ipv4.ip_local_reserved_ports", "net.ipv4.tcp_keepalive_time"),
    *("net.ipv4.tcp_fin_timeout", "net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes"),
    *("net.ipv4.tcp_rmem", "net.ipv4.tcp_wmem"),
)
_SELINUX_TYPES = ("", "container_t", "container_init_t", "container_kvm_t", "container_engine_t")
_RESTRICTED_VOLUMES = (
    *("configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image"),
    *("persistentVolumeClaim", "projected", "secret"),
)
_APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"


class _Forbidden(NamedTuple):
    line: int
    what: str


def _check(workload: Workload, context: Context) -> Iterator[Result]:
    namespace = context.defined.find("Namespace", workload.namespace.value)
    level = namespace and text(mapping(namespace.body, "metadata", "labels"), _ENFORCE)
    if not level or level.value == "privileged":
        return
    if not level.known:
        yield Unchecked(workload.namespace.line, "the namespace's Pod Security level is not known")
        return
    restricted = level.value != "baseline"
    policy = f"namespace {quoted(workload.namespace.value)} enforces the level {level.value}"
    for pod in (pods.pod for pods in workload.pod_sets):
        for line, what in _forbidden(pod, restricted):
            fix = f"remove it, or have the namespace labelled {_ENFORCE}: privileged"
            yield POD_SECURITY.error(line, f"{policy}, which forbids {what}", fix)
        if not restricted:
            continue
        for container in pod.containers:
            if missing := list(_missing(container, mapping(pod.source, "securityContext"))):
                message = f"{policy}, whose settings container {quoted(container.name)} lacks"
                line = container.source.line_of("securityContext")
                fix = f"set in its securityContext: {listed(missing)}"
                yield POD_SECURITY.error(line, message, fix)


def _forbidden(pod: Pod, restricted: bool) -> Iterator[_Forbidden]:
    for key in ("hostNetwork", "hostPID", "hostIPC"):
        if pod.source.get(key) is True:
            yield _Forbidden(pod.source.line_of(key), key)
    for volume in pod.volumes:
        if volume.type == "hostPath" or (restricted and volume.type not in _RESTRICTED_VOLUMES):
            yield _Forbidden(volume.line, f"{volume.type} volumes")
    for key, (value, line) in pod.annotations.items():
        if key.startswith(_APP_ARMOR) and value == "unconfined":
            yield _Forbidden(line, "an unconfined AppArmor profile")
    settings = mapping(pod.source, "securityContext")
    yield from _forbidden_settings(settings, restricted)
    for name in filter(None, (text(each, "name") for each in mappings(settings, "sysctls"))):
        if name.value not in _SYSCTLS and name.known:
            yield _Forbidden(name.line, f"the sysctl {name.value}")
    for container in pod.containers:
        yield from _forbidden_settings(mapping(container.source, "securityContext"), restricted)
        for port in (count(each, "hostPort") for each in mappings(container.source, "ports")):
            if port.value:
                yield _Forbidden(port.line, "hostPort")


def _forbidden_settings(settings: Map, restricted: bool) -> Iterator[_Forbidden]:
    """What is forbidden in the `securityContext` of a pod or a container."""
    if settings.get("privileged") is True:
        yield _Forbidden(settings.line_of("privileged"), "privileged containers")
    allowed = ("NET_BIND_SERVICE",) if restricted else _CAPABILITIES
    for added in texts(mapping(settings, "capabilities"), "add"):
        if added.value not in allowed and added.known:
            yield _Forbidden(added.line, f"the capability {added.value}")
    for key in ("seccompProfile", "appArmorProfile"):
        if word(mapping(settings, key), "type") == "Unconfined":
            yield _Forbidden(settings.line_of(key), f"an unconfined {key}")
    if word(settings, "procMount") == "Unmasked":
        yield _Forbidden(settings.line_of("procMount"), "an unmasked /proc")
    selinux = mapping(settings, "seLinuxOptions")
    if (
        word(selinux, "user")
        or word(selinux, "role")
        or word(selinux, "type") not in _SELINUX_TYPES
    ):
        yield _Forbidden(selinux.line, "these seLinuxOptions")
    if restricted and count(settings, "runAsUser").value == 0:
        yield _Forbidden(settings.line_of("runAsUser"), "runAsUser: 0")
    if restricted and settings.get("runAsNonRoot") is False:
        yield _Forbidden(settings.line_of("runAsNonRoot"), "runAsNonRoot: false")


def _missing(container: Container, of_pod: Map) -> Iterator[str]:
    """What the restricted level demands, and neither the container nor its pod sets."""
    own = mapping(container.source, "securityContext")
    if own.get("allowPrivilegeEscalation") in (None, True):
        yield "allowPrivilegeEscalation: false"
    dropped = [each.value for each in texts(mapping(own, "capabilities"), "drop")]
    if "ALL" not in dropped and not any(map(is_unknown, dropped)):
        yield "capabilities: {drop: [ALL]}"
    if not (is_set(own, "runAsNonRoot") or is_set(of_pod, "runAsNonRoot")):
        yield "runAsNonRoot: true"
    if not (is_set(own, "seccompProfile") or is_set(of_pod, "seccompProfile")):
        yield "seccompProfile: {type: RuntimeDefault}"


POD_SECURITY = Rule(
    "pod-security",
    "The namespace enforces the Pod Security level `baseline` or `restricted`, and the pod is "
    "outside it, as with `hostNetwork`, a `hostPath` or the capability `IPC_LOCK`. The job is "
    "accepted, and its pods are refused.",
    "Change the setting that the message names, or use a namespace at the level `privileged`.",
    "https://kubernetes.io/docs/concepts/security/pod-security-standards/",
)
RULES = (POD_SECURITY,)
CHECKS = (Check(_check, needs_cluster=False),)

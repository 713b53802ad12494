"""The address at which a job's processes meet."""

import re
from collections.abc import Iterator

from blueprints.validation.faults import quoted
from clusterfit.check.context import Context
from clusterfit.check.rules.runtime.ranks import is_completion_index
from clusterfit.findings import Finding, Result, Rule, Unchecked
from clusterfit.kubernetes.workload import Workload
from clusterfit.launch import hosts
from clusterfit.launch.peers import attendances
from clusterfit.launch.rendezvous import AXLEARN, JAX, PYTORCH, TORCHRUN, Meeting, meetings
from clusterfit.launch.shell import Word
from clusterfit.launch.shell.words import CLOSE, GAP
from clusterfit.launch.torchrun import is_loopback

_PORT = 29500
_OWN_FIELDS = ("status.podIP", "status.hostIP", "metadata.name", "spec.nodeName")

# These add a port of their own to the address.
_ADDS_A_PORT = re.compile(r"COORDINATOR_PORT|coordinator[-_]port|[Mm]ax[Tt]ext")


def _check(workload: Workload, context: Context) -> Iterator[Result]:
    for meeting in meetings(workload):
        address = meeting.address.word
        if address is not None and address.raw:
            host, port = split(address)
            yield from _port(meeting, host, port)
            if _expects_others(workload, meeting):
                yield from _host(workload, meeting, host, context)
        elif _needs_address(meeting) and _expects_others(workload, meeting):
            yield from _pointing_home(
                workload, meeting, "so each pod looks for the others on itself"
            )


def split(address: Word) -> tuple[Word, Word | None]:
    raw = address.raw.rpartition("://")[2]
    host, colon, port = raw.rpartition(":")
    if not colon or raw.endswith("]"):
        return address.holding(raw), None
    return address.holding(host), address.holding(port)


def _needs_address(meeting: Meeting) -> bool:
    if meeting.launcher == AXLEARN:
        backend = meeting.command.option("--jax_backend")
        return meeting.complete and backend is not None and backend.raw in ("gpu", "cpu")
    return meeting.complete


def _expects_others(workload: Workload, meeting: Meeting) -> bool:
    if meeting.members is not None and meeting.members[0] > 1:
        return True
    if meeting.members == (1, 1) or (meeting.address.word is None and meeting.members is None):
        return False
    return workload.cooperative and min(attendances(workload, meeting) or [1]) > 1


def _report(meeting: Meeting, cause: str, fix: str, *, certain: bool = True) -> Finding:
    sure = certain and not meeting.command.conditional and meeting.launcher != PYTORCH
    return (COORDINATOR_ADDRESS.error if sure else COORDINATOR_ADDRESS.warning)(
        meeting.line_of(meeting.address),
        f"{meeting.launcher} is given {meeting.address}, {cause}",
        fix,
    )


def _port(meeting: Meeting, host: Word, port: Word | None) -> Iterator[Result]:
    fix = f"write it as host:port, such as {host.text}:{_PORT}"
    if port is not None:
        if port.known and meeting.needs_port and not 0 <= _number(port) < 2**16:
            yield _report(meeting, f"whose port {quoted(port.raw[:40])} is not a port number", fix)
    elif meeting.needs_port and _may_hold_port(meeting, host):
        line = meeting.line_of(meeting.address)
        yield Unchecked(line, f"{meeting.address} must end in a port, which cannot be seen")
    elif meeting.needs_port:
        own_code = meeting.launcher == JAX and (
            meeting.address.name == "COORDINATOR_ADDRESS"
            or meeting.process.launch.mentions(_ADDS_A_PORT)
        )
        yield _report(meeting, "which has no port", fix, certain=not own_code)


def _number(port: Word) -> int:
    return -1 if port.integer is None else port.integer


def _may_hold_port(meeting: Meeting, host: Word) -> bool:
    if not host.raw.endswith(CLOSE):
        return False
    last = host.gaps[-1]
    return not meeting.process.field_path(last) and last not in ("HOSTNAME", "MASTER_ADDR")


def _is_own(meeting: Meeting, host: Word) -> bool:
    """Whether the host is whichever pod reads it."""
    if host.known:
        return is_loopback(host.raw)
    name = host.gaps[0]
    own = name == "HOSTNAME" or meeting.process.field_path(name) in _OWN_FIELDS
    return own and GAP.fullmatch(host.raw) is not None


def _pointing_home(workload: Workload, meeting: Meeting, cause: str) -> Iterator[Result]:
    """One pod may well use its own address, as long as the others are given it too."""
    others = [other for other in meetings(workload) if other.pods is not meeting.pods]
    homebound = all(
        other.address.word is None or _is_own(other, split(other.address.word)[0])
        for other in others
    )
    several = (meeting.pods.count.value or 0) > 1 or (bool(others) and homebound)
    if several and not meeting.command.conditional:
        yield _report(meeting, cause, _fix(workload, meeting))


def _host(workload: Workload, meeting: Meeting, host: Word, context: Context) -> Iterator[Result]:
    line = meeting.line_of(meeting.address)
    if _is_own(meeting, host):
        yield from _pointing_home(workload, meeting, "which is another machine on each pod")
    elif not host.known:
        process = meeting.process
        if not all(process.field_path(name) or name in process.pods.injected for name in host.gaps):
            yield Unchecked(line, f"the host in {meeting.address} is known only when the job runs")
    elif miss := hosts.miss(workload, host.raw, meeting.pods):
        if "." in host.raw or not _is_service(host.raw, context):
            yield _report(
                meeting, f"but {miss.cause}", _fix(workload, meeting), certain=miss.certain
            )
    elif pods := hosts.owner(workload, host.raw):
        _, index = pods.locate(host.raw.partition(".")[0]) or (0, 0)
        if index and pods is meeting.pods and meeting.needs_rank and is_completion_index(meeting):
            cause = "but only the pod with rank 0 listens"
            yield _report(meeting, cause, _fix(workload, meeting))
    elif not _is_service(host.raw, context):
        reason = f"{quoted(host.raw[:200])} is neither a pod of this job nor a Service in the input"
        yield Unchecked(line, reason)


def _is_service(host: str, context: Context) -> bool:
    return any(context.defined.namespaces_of("Service", name) for name in host.split(".")[:2])


def _fix(workload: Workload, meeting: Meeting) -> str:
    name = meeting.address.name.partition(" ")[0]
    host = hosts.first_host(workload, meeting.pods)
    if host is None:
        return (
            f"set {name} to the first pod's name, and publish it: with the svc plugin in a Volcano "
            "Job, or with Indexed mode, a subdomain and a headless Service in a Job"
        )
    if meeting.launcher == TORCHRUN and meeting.address.word is None:
        instead = " instead of --standalone" if "--standalone" in meeting.address.name else ""
        return f"pass --rdzv_backend=c10d --rdzv_endpoint={host}:{_PORT}{instead}"
    return f"make the host of {name} {quoted(host)}"


COORDINATOR_ADDRESS = Rule(
    "coordinator-address",
    "The rendezvous or coordinator address is missing, has no port, points each pod at itself, "
    "or names a pod that the job does not make or publish.",
    "Give every pod the same host:port, with the first pod's DNS name as the host.",
    "https://github.com/apple/axlearn/issues/463",
    check=_check,
)

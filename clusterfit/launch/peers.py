"""Which of a job's pods work together."""

from collections import defaultdict
from collections.abc import Iterable

from clusterfit.kubernetes.workload import PodSet, Workload
from clusterfit.launch.memo import for_latest_workload
from clusterfit.launch.processes import Process, processes
from clusterfit.launch.rendezvous import TORCHRUN, Meeting, meetings


class _Peers:
    """A launcher such as TorchX makes a pod set of every pod, so each sum is made only once."""

    def __init__(self, workload: Workload) -> None:
        accelerated = [process for process in processes(workload) if process.accelerator]
        self.accelerated = _distinct(process.pods for process in accelerated)
        self.accelerated_pods = sum(pods.total or 1 for pods in self.accelerated)
        self.devices = sum((each.devices or 0) * (each.pods.total or 1) for each in accelerated)
        self.meetings: dict[int, list[Meeting]] = defaultdict(list)
        for meeting in meetings(workload):
            self.meetings[id(meeting.process)].append(meeting)
        self.attendances: dict[tuple[object, ...], list[int] | None] = {}


_peers = for_latest_workload(_Peers)


def _distinct(pod_sets: Iterable[PodSet]) -> list[PodSet]:
    return list({id(pods): pods for pods in pod_sets}.values())


def meetings_of(workload: Workload, process: Process) -> list[Meeting]:
    return _peers(workload).meetings[id(process)]


def total_devices(workload: Workload) -> int:
    """The accelerators that the job is known to ask for."""
    return _peers(workload).devices


def spans_pods(workload: Workload, process: Process) -> bool:
    """Whether the accelerators of this container work together with those of other pods."""
    own = meetings_of(workload, process)
    if any(each.launcher == TORCHRUN and each.members and each.members[0] > 1 for each in own):
        return True
    if own and all(meeting.members == (1, 1) for meeting in own):
        return False
    return _peers(workload).accelerated_pods > 1 and (workload.cooperative or bool(own))


def attendances(workload: Workload, meeting: Meeting) -> list[int] | None:
    """The numbers of pods that may be meant to meet, likeliest first. None if one is unknown."""
    pods, known = meeting.pods, _peers(workload).attendances
    key = (meeting.launcher, _address(meeting), pods.team, pods.runs_later)
    if key not in known:
        known[key] = _attendances(workload, meeting)
    return known[key]


def _attendances(workload: Workload, meeting: Meeting) -> list[int] | None:
    """Those that name the same address surely meet. Others may, through a script out of sight."""
    alike = [other for other in meetings(workload) if other.launcher == meeting.launcher]
    launched = [other.pods for other in alike]
    same = [other.pods for other in alike if _address(other) == _address(meeting)]
    own, sizes = meeting.pods, []
    by_copy = own.runs_later or _may_differ_by_copy(meeting)
    for group in (
        launched,
        same,
        [*launched, *(_peers(workload).accelerated or workload.pod_sets)],
    ):
        sets = _distinct(pods for pods in group if pods.runs_later == own.runs_later)
        if any(pods.total is None for pods in sets):
            return None
        sizes.append(sum(pods.total or 0 for pods in sets))
        if by_copy:
            sizes.append(sum(pods.count.value or 0 for pods in sets if pods.team == own.team))
    return list(dict.fromkeys(sizes))


def _address(meeting: Meeting) -> str | None:
    return meeting.address.word.raw if meeting.address.word else None


def _may_differ_by_copy(meeting: Meeting) -> bool:
    """An operator gives each copy its own leader, though only the first copy's is on record."""
    word = meeting.address.word
    if word is None or not word.known:
        return True
    supplied = filter(None, meeting.pods.injected.values())
    return any("." in value and value in word.raw for value in supplied)

"""Each pod of a job with fixed ranks must be given a rank of its own."""

from collections.abc import Iterator

from clusterfit.check.context import Context
from clusterfit.findings import Result, Rule
from clusterfit.kubernetes.workload import PodSet, Workload
from clusterfit.launch.rendezvous import PYTORCH, TORCHRUN, Meeting, meetings
from clusterfit.launch.shell.words import gap

_INDEX_VARIABLES = ("JOB_COMPLETION_INDEX", "VC_TASK_INDEX", "LWS_WORKER_INDEX", "RANK")


def _check(workload: Workload, context: Context) -> Iterator[Result]:
    for meeting in meetings(workload):
        several = meeting.members is not None and meeting.members[0] > 1
        if not several or not meeting.needs_rank or meeting.command.conditional:
            continue
        if cause := _fault(meeting):
            report = NODE_RANK.warning if meeting.launcher == PYTORCH else NODE_RANK.error
            line = meeting.line_of(meeting.rank)
            yield report(line, f"{meeting.launcher} is given {meeting.rank}{cause}", _fix(meeting))


def _fault(meeting: Meeting) -> str | None:
    word, pods = meeting.rank.word, meeting.pods
    count = pods.count.value or 0
    if word is None:
        alone = count == 1 and meeting.launcher == TORCHRUN
        return ", so its pods cannot be told apart" if meeting.complete and not alone else None
    if word.integer is not None:
        if meeting.members and not 0 <= word.integer < meeting.members[1]:
            return f", but ranks run from 0 to {meeting.members[1] - 1}"
        return f" on each of {count} pods" if count > 1 else None
    if not is_completion_index(meeting):
        return None
    if pods.indexed is False:
        return ", which only a Job with completionMode: Indexed sets"
    if (pods.copies.value or 0) > 1 and meeting.members == (pods.total, pods.total):
        return f", which starts again from 0 in each of {pods.copies.value} Jobs"
    return None


def is_completion_index(meeting: Meeting) -> bool:
    word = meeting.rank.word
    if word is None or len(word.gaps) != 1 or word.raw.lower() != gap(word.gaps[0]).lower():
        return False
    name = word.gaps[0]
    return name == "JOB_COMPLETION_INDEX" or "completion-index" in meeting.process.field_path(name)


def _fix(meeting: Meeting) -> str:
    if (meeting.pods.copies.value or 0) > 1 and meeting.pods.indexed:
        return "put all the pods in one Job, or add the Job's index times its size to the rank"
    own = f"set {meeting.rank.name} to {_index(meeting.pods)}"
    return own + (", or use --rdzv_backend=c10d" if meeting.launcher == TORCHRUN else "")


def _index(pods: PodSet) -> str:
    if pods.indexed is False:
        return "$(JOB_COMPLETION_INDEX), with completionMode: Indexed"
    names = (f"$({name})" for name in _INDEX_VARIABLES if name in pods.injected)
    return next(names, "the pod's index")


NODE_RANK = Rule(
    "node-rank",
    "Several pods are given the same rank, or none, so the job never has all its members.",
    "Take --node_rank or --process_id from the pod's index.",
    "https://docs.pytorch.org/docs/stable/elastic/run.html",
    check=_check,
)

"""What Volcano's webhook refuses in a Job, by its admit_job.go at 1.15."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from blueprints.validation.faults import quoted
from clusterfit.findings import Finding
from clusterfit.inputs.documents import Map
from clusterfit.kubernetes.pods import is_unknown
from clusterfit.kubernetes.readers.refusals import named, restart_refusal
from clusterfit.kubernetes.readers.values import mapping, mappings, text, texts, word
from clusterfit.kubernetes.schema.fields import FIELD_INVALID, one_of
from clusterfit.kubernetes.workload import PodSet

_PLUGINS = ("env", "hcclrank", "mpi", "pytorch", "ray", "ssh", "svc", "tensorflow")
_ACTIONS = (
    *("AbortJob", "CompleteJob", "ResumeJob", "TerminateJob"),
    *("RestartJob", "RestartTask", "RestartPod", "RestartPartition"),
)
_INTERNAL_EVENTS = ("OutOfSync", "CommandIssued", "PodRunning")


def refusals(spec: Map, tasks: list[PodSet]) -> Iterator[Finding]:
    if not spec.get("tasks"):
        yield FIELD_INVALID.error(spec.line_of("tasks"), "the job has no task", "add spec.tasks")
    sources = mappings(spec, "tasks")
    yield from _plugins(mapping(spec, "plugins"), [task.name for task in tasks])
    yield from _volumes(spec)
    yield from _dependencies(dict(zip((task.name for task in tasks), sources, strict=True)))
    yield from _policies(spec)
    for task, source in zip(tasks, sources, strict=True):
        yield from _policies(source)
        yield from restart_refusal(task.pod, ("Never", "OnFailure", "Always"))
        if task.total is not None and (task.minimum or 0) > task.total:
            message = f"the task's minAvailable is {task.minimum}, above its {task.total} replicas"
            fix = f"set minAvailable to at most {task.total}"
            yield FIELD_INVALID.error(source.line_of("minAvailable"), message, fix)


def _plugins(plugins: Map, tasks: list[str]) -> Iterator[Finding]:
    for name in plugins:
        yield from one_of("a plugin of Volcano", name, _PLUGINS, plugins.line_of(name))
    if "mpi" in plugins and tasks:
        arguments = " ".join(argument.value for argument in texts(plugins, "mpi"))
        master = ["master", *re.findall(r"-master[= ](\S+)", arguments)][-1]
        if master not in tasks and not any(map(is_unknown, (arguments, *tasks))):
            message = f"the mpi plugin's master is {quoted(master)}, and there is no such task"
            fix = f"give the plugin --master={tasks[0]}, or name a task {quoted(master)}"
            yield FIELD_INVALID.error(plugins.line_of("mpi"), message, fix)


def _volumes(spec: Map) -> Iterator[Finding]:
    for volume in mappings(spec, "volumes"):
        if bool(word(volume, "volumeClaimName")) == (volume.get("volumeClaim") is not None):
            message = "a job's volume needs just one of volumeClaimName and volumeClaim"
            yield FIELD_INVALID.error(volume.line, message, "name a claim, or describe a new one")


def _dependencies(tasks: dict[str, Map]) -> Iterator[Finding]:
    waits = {
        name: texts(mapping(task, "dependsOn"), "name")
        for name, task in tasks.items()
        if "dependsOn" in task
    }
    if not waits:
        return
    for other in (other for others in waits.values() for other in others):
        yield from named("a task of this job", other, tasks)
    graph = {name: [other.value for other in others] for name, others in waits.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        name = error.args[1][0]
        message = f"task {quoted(name)} depends on itself, directly or through others"
        yield FIELD_INVALID.error(tasks[name].line_of("dependsOn"), message, "remove a dependency")


def _policies(owner: Map) -> Iterator[Finding]:
    earlier_events: set[str] = set()
    earlier_codes: set[str] = set()
    for policy in mappings(owner, "policies"):
        events = {each.value for each in (*texts(policy, "events"), text(policy, "event")) if each}
        code = word(policy, "exitCode")
        if fault := _policy_fault(events, code, earlier_events, earlier_codes):
            yield FIELD_INVALID.error(policy.line, *fault)
        elif events:
            action, line = word(policy, "action"), policy.line_of("action")
            yield from one_of("an action of a policy", action, _ACTIONS, line)
        earlier_events |= events
        if not events:
            earlier_codes.add(code)


def _policy_fault(
    events: set[str], code: str, earlier_events: set[str], earlier_codes: set[str]
) -> tuple[str, str] | None:
    if any(map(is_unknown, (*events, code))):
        return None
    if bool(events) == bool(code):
        return "a policy needs either events or an exitCode", "give it just one of the two"
    if code == "0":
        return "a policy cannot act on exit code 0", "use the event TaskCompleted"
    if code and code in earlier_codes:
        return f"two policies act on exit code {code}", "remove one of them"
    if internal := events.intersection(_INTERNAL_EVENTS):
        return f"the event {min(internal)} is Volcano's own, and takes no policy", "remove it"
    if twice := events & earlier_events:
        return f"two policies act on {min(twice)}", "remove one of them"
    every = earlier_events | events
    if events and "*" in every and len(every) > 1:
        return 'the event "*" allows no other event beside it', 'list the events instead of "*"'
    return None

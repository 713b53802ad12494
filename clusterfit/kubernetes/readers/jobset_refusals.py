"""What JobSet's webhook and the Job controller refuse, by jobset_webhook.go at 0.12."""

import re
from collections.abc import Iterator

from blueprints.validation.faults import quoted
from clusterfit.findings import Finding
from clusterfit.inputs.documents import Map
from clusterfit.kubernetes.readers.refusals import named, restart_refusal
from clusterfit.kubernetes.readers.values import count, mapping, mappings, text, texts, word
from clusterfit.kubernetes.schema.fields import FIELD_INVALID, one_of
from clusterfit.kubernetes.workload import PodSet

_JOB = "one of the replicatedJobs"
_RULE_NAME = r"[A-Za-z]([\w,:]{0,126}\w)?"
_FAILURE_REASONS = (
    *("BackoffLimitExceeded", "DeadlineExceeded", "FailedIndexes"),
    *("MaxFailedIndexesExceeded", "PodFailurePolicy"),
)


def refusals(spec: Map, pod_sets: tuple[PodSet, ...]) -> Iterator[Finding]:
    jobs = {pods.name: pods for pods in pod_sets}
    rules = mappings(mapping(spec, "failurePolicy"), "rules")
    for policy in (mapping(spec, "successPolicy"), *rules):
        for target in texts(policy, "targetReplicatedJobs"):
            yield from named(_JOB, target, jobs)
    for rule in rules:
        yield from _failure_rule(rule)
    earlier: list[str] = []
    for pods, source in zip(pod_sets, mappings(spec, "replicatedJobs"), strict=True):
        for other in mappings(source, "dependsOn"):
            yield from named("an earlier one of the replicatedJobs", text(other, "name"), earlier)
        # Left out, the webhook makes it OnFailure.
        if text(pods.pod.source, "restartPolicy"):
            yield from restart_refusal(pods.pod, ("Never", "OnFailure"))
        earlier.append(pods.name)
    yield from _coordinator(mapping(spec, "coordinator"), jobs)


def _failure_rule(rule: Map) -> Iterator[Finding]:
    for reason in texts(rule, "onJobFailureReasons"):
        yield from one_of("a reason for a Job's end", reason.value, _FAILURE_REASONS, reason.line)
    name = text(rule, "name")
    if name and name.known and not re.fullmatch(_RULE_NAME, name.value, re.ASCII):
        message = f"{quoted(name.value[:80])} cannot name a failure rule"
        fix = "use letters, digits and underscores, and start with a letter"
        yield FIELD_INVALID.error(name.line, message, fix)


def _coordinator(coordinator: Map, jobs: dict[str, PodSet]) -> Iterator[Finding]:
    yield from named(_JOB, text(coordinator, "replicatedJob"), jobs)
    if not coordinator or (pods := jobs.get(word(coordinator, "replicatedJob"))) is None:
        return
    if pods.indexed is False or pods.completions is None:
        message = "the coordinator's Job must be Indexed, and set completions"
        fix = f"set both in {quoted(pods.name)}"
        yield FIELD_INVALID.error(coordinator.line, message, fix)
        return
    for key, size in (("jobIndex", pods.copies), ("podIndex", pods.completions)):
        index = count(coordinator, key, 0)
        if index.value is not None and size.value is not None and index.value >= size.value:
            message = f"{key} is {index.value}, and {quoted(pods.name)} has only {size.value}"
            yield FIELD_INVALID.error(index.line, message, "count from 0")

"""Whether the names that are written, and those made from them, are allowed."""

import re
from collections.abc import Iterator

from blueprints.validation.faults import quoted
from blueprints.validation.names import DNS_LABEL_LIMIT
from clusterfit.check.checks import Check
from clusterfit.check.context import Context
from clusterfit.findings import Result, Rule, Unchecked
from clusterfit.kubernetes.pods import Text, is_unknown
from clusterfit.kubernetes.workload import DerivedName, Workload

_SUBDOMAIN_LIMIT = 253
_LABEL = re.compile("[a-z0-9]([-a-z0-9]*[a-z0-9])?")
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]*[A-Za-z0-9])?)?", re.ASCII)
_LABEL_FORM = "lower-case letters, digits and inner hyphens"


def _lengths(workload: Workload, _: Context) -> Iterator[Result]:
    names = (DerivedName("name", workload.name.value, _SUBDOMAIN_LIMIT), *workload.derived_names)
    known = [name for name in names if not is_unknown(name.value)]
    if len(known) < len(names):
        reason = f"the length of the names made from {quoted(workload.name.value)} is not known"
        yield Unchecked(workload.name.line, reason)
    worst = max(known, key=lambda name: len(name.value) - name.limit, default=None)
    if worst and len(worst.value) > worst.limit:
        uses = max(1, worst.value.count(workload.name.value or "\n"))
        excess = -((worst.limit - len(worst.value)) // uses)
        fix = f"shorten metadata.name by {excess}"
        yield NAME_TOO_LONG.error(workload.name.line, _too_long(worst), fix)
    for what, (value, line) in (*_parts(workload), *_label_values(workload)):
        if len(value) > DNS_LABEL_LIMIT and not is_unknown(value):
            fix = f"shorten it by {len(value) - DNS_LABEL_LIMIT}"
            yield NAME_TOO_LONG.error(line, _too_long(DerivedName(what, value)), fix)


def _too_long(name: DerivedName) -> str:
    what = f"the {name.what} {quoted(name.value[:300])}"
    return f"{what} has {len(name.value)} characters, and the limit is {name.limit}"


def is_declarable(name: str) -> bool:
    """Whether a blueprint can give this name to a queue or to its namespace."""
    return bool(_LABEL.fullmatch(name)) and name[0].isalpha() and len(name) <= DNS_LABEL_LIMIT


def _forms(workload: Workload, _: Context) -> Iterator[Result]:
    yield from _own_name(workload)
    for what, (value, line) in _parts(workload):
        if value and not _LABEL.fullmatch(value) and not is_unknown(value):
            yield _malformed(what, Text(value, line))
    for what, (value, line) in _label_values(workload):
        if not _LABEL_VALUE.fullmatch(value) and not is_unknown(value):
            message = f"the {what} {quoted(value[:80])} may hold only letters, digits and inner -_."
            yield NAME_INVALID.error(line, message, "change it, or make it an annotation")


def _own_name(workload: Workload) -> Iterator[Result]:
    name, line = workload.name
    if not name:
        yield NAME_INVALID.error(line, f"the {workload.kind} has no name", "set metadata.name")
    elif not workload.name.known:
        return
    elif not all(map(_LABEL.fullmatch, name.split("."))):
        yield _malformed("name", workload.name)
    elif "." in name or name[0].isdigit():
        for strict in [each for each in workload.derived_names if each.starts_with_letter][:1]:
            message = (
                f"the {strict.what} {quoted(strict.value)} must start with a letter and hold no dot"
            )
            better = ("job-" * name[0].isdigit() + name).replace(".", "-")
            yield NAME_INVALID.error(line, message, f"set metadata.name to {quoted(better)}")


def _malformed(what: str, name: Text) -> Result:
    better = re.sub("[^a-z0-9]+", "-", name.value[:80].lower()).strip("-") or "train"
    message = f"the {what} {quoted(name.value[:80])} may hold only {_LABEL_FORM}"
    return NAME_INVALID.error(name.line, message, f"write {quoted(better)}")


def _parts(workload: Workload) -> Iterator[tuple[str, Text]]:
    """The names inside the workload that must each be one DNS label."""
    for pods in workload.pod_sets:
        if pods.hostname:
            yield "role name", Text(pods.name, pods.count.line)
        for container in pods.pod.containers:
            yield "container name", Text(container.name, container.source.line_of("name"))
        for volume in pods.pod.volumes:
            yield "volume name", Text(volume.name, volume.line)


def _label_values(workload: Workload) -> Iterator[tuple[str, Text]]:
    for labels in (workload.labels, *(pods.pod.labels for pods in workload.pod_sets)):
        for value in labels.values():
            yield "label value", value


NAME_TOO_LONG = Rule(
    "name-too-long",
    "A name or label that the operator makes from the job's name, at the highest index, is over "
    "its limit. The job is refused, or is accepted and never gets pods.",
    "Shorten `metadata.name` by the number of characters that the message gives.",
    "https://github.com/kubeflow/trainer/issues/1101",
)
NAME_INVALID = Rule(
    "name-invalid",
    "A name or label value has characters that Kubernetes refuses, as `llama2_7b` does.",
    f"Use {_LABEL_FORM}.",
    "https://kubernetes.io/docs/concepts/overview/working-with-objects/names/",
)
RULES = (NAME_TOO_LONG, NAME_INVALID)
CHECKS = (Check(_lengths, needs_cluster=False), Check(_forms, needs_cluster=False))

"""What the API server refuses in a Job, a Deployment or a StatefulSet, beyond its pods' form.

The operators' webhooks share two of these refusals.
"""

from collections.abc import Collection, Iterator

from blueprints.validation.faults import choose_from, quoted
from clusterfit.findings import Finding
from clusterfit.inputs.documents import Map
from clusterfit.kubernetes.pods import Pod, Text, is_unknown
from clusterfit.kubernetes.readers.values import count, mapping, text, text_map, word
from clusterfit.kubernetes.schema.fields import FIELD_INVALID, one_of


def job_refusals(spec: Map, pod: Pod) -> Iterator[Finding]:
    if pod.containers:
        yield from restart_refusal(pod, ("Never", "OnFailure"))
    mode = word(spec, "completionMode", "NonIndexed")
    line = spec.line_of("completionMode")
    yield from one_of("a completion mode", mode, ("Indexed", "NonIndexed"), line)
    if mode == "Indexed" and text(spec, "parallelism") and not text(spec, "completions"):
        message = "an Indexed Job that sets parallelism must set completions too"
        fix = f"set completions to {count(spec, 'parallelism').value or 'the number of pods'}"
        yield FIELD_INVALID.error(line, message, fix)


def controller_refusals(spec: Map, pod: Pod) -> Iterator[Finding]:
    yield from restart_refusal(pod, ("Always",))
    selector = text_map(mapping(spec, "selector"), "matchLabels")
    if not pod.source or any(map(is_unknown, (*selector, *pod.labels))):
        return
    for key, wanted in selector.items():
        label = pod.labels.get(key)
        if label is None or (label.value != wanted.value and label.known and wanted.known):
            message = f"the selector asks for the label {key}={wanted.value}, which the pods lack"
            fix = f"set {key}: {quoted(wanted.value)} in template.metadata.labels"
            yield FIELD_INVALID.error(wanted.line, message, fix)


def restart_refusal(pod: Pod, allowed: tuple[str, ...]) -> Iterator[Finding]:
    policy = word(pod.source, "restartPolicy", "Always")
    if policy not in allowed and not is_unknown(policy):
        default = ", which is the default and" if not text(pod.source, "restartPolicy") else ","
        message = f"restartPolicy is {policy[:80]}{default} which this kind does not allow"
        fix = f"set restartPolicy to {' or '.join(allowed)}"
        yield FIELD_INVALID.error(pod.source.line_of("restartPolicy"), message, fix)


def named(what: str, name: Text | None, names: Collection[str]) -> Iterator[Finding]:
    """Refuses a reference to a part that the job does not have."""
    if name is None or name.value in names or any(map(is_unknown, (name.value, *names))):
        return
    fix = choose_from(name.value, names) if names else "remove it"
    yield FIELD_INVALID.error(name.line, f"{quoted(name.value[:80])} is not {what}", fix)

"""Whether each pod has a pool to land on, and if not, why not for each pool."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from blueprints.catalog.quantities import NEURON, NEURON_CORE, quantity
from blueprints.resolved.cluster import NodeTaint, Pool
from blueprints.validation.faults import listed, nearest, quoted
from clusterfit.check.checks import Check
from clusterfit.check.context import Context
from clusterfit.check.queueing import find_queue, queue_uses
from clusterfit.findings import Finding, Result, Rule, Unchecked
from clusterfit.kubernetes.fit import Fit, is_open
from clusterfit.kubernetes.pods import Pod, Requirement, is_unknown
from clusterfit.kubernetes.readers.values import mappings
from clusterfit.kubernetes.workload import PodSet, Workload

_REMOVED = {"aws.amazon.com/neurondevice": (NEURON, "Neuron 2.20 removed this name")}
_MAX_REASONS = 8
# A folder of jobs tends to repeat one mistake, and comparing spellings is slow.
_nearest = lru_cache(nearest)
_ADD_NODES = "add such nodes (a snapshot cannot see a pool that is scaled to zero)"


def _check(workload: Workload, context: Context) -> Iterator[Result]:
    for pods in workload.pod_sets:
        if context.cluster.pools is None:
            yield Unchecked(pods.pod.line, "the cluster's nodes are not known")
            continue
        yield from _unknowns(pods, context)
        possible = [fit for fit in context.fits(pods) if fit.possible]
        if possible:
            yield from _tight(pods.pod, possible)
            yield from _part_of_neuron_node(pods.pod, possible)
            continue
        for finding in _faults(pods, context):
            # A group with no pods yet fails only when it grows.
            doubtful = pods.total == 0 or (
                finding.rule == TAINT_NOT_TOLERATED.id and _flavor_may_tolerate(workload, context)
            )
            yield finding._replace(severity="warning") if doubtful else finding


def _flavor_may_tolerate(workload: Workload, context: Context) -> bool:
    """Kueue adds the tolerations of a ResourceFlavor, and only a blueprint's own are known."""
    for use in queue_uses(workload, context):
        if use.scheduler == "kueue" and (queue := find_queue(use, workload, context)):
            own = context.from_blueprint and queue in (context.cluster.queues or ())
            return not own or queue.limits is None
    return False


def _unknowns(pods: PodSet, context: Context) -> Iterator[Unchecked]:
    pod = pods.pod
    for name, asked in pod.requests.items():
        if asked.value is None or is_unknown(name):
            yield Unchecked(asked.line, f"the amount of {name} is not known")
    possible = [fit for fit in context.fits(pods) if fit.possible]
    if possible and all(fit.undecided or fit.doubtful_taints for fit in possible):
        for each in possible[0].undecided:
            yield Unchecked(each.line, f"whether a node has {_condition(each)} is not known")
        for taint in possible[0].doubtful_taints:
            yield Unchecked(
                pod.line, f"whether the taint {_taint(taint)} is tolerated is not known"
            )
    spread = mappings(pod.source, "topologySpreadConstraints")
    for line in (each.line for each in spread if each.get("whenUnsatisfiable") == "DoNotSchedule"):
        yield Unchecked(line, "topology spread constraints are not worked out")
    for term in (term for term in pod.pod_affinity if not term.selects_itself):
        yield Unchecked(term.line, "this affinity depends on where other pods run")
    if pod.source.get("resourceClaims"):
        yield Unchecked(pod.source.line_of("resourceClaims"), "resource claims are not worked out")


def _faults(pods: PodSet, context: Context) -> Iterator[Finding]:
    pod, fits = pods.pod, context.fits(pods)
    absent = [
        name
        for name, asked in pod.requests.items()
        if asked.value and not is_unknown(name) and not context.offers(name)
    ]
    yield from (_resource_unknown(pod, name, context) for name in absent)
    if not fits:
        message = f"cluster {context.cluster.name} has no nodes"
        yield SELECTOR_UNMATCHED.error(pod.line, message, "add a pool")
        return
    fits = tuple(_without(fit, absent) for fit in fits)
    if any(fit.possible for fit in fits):
        return
    ranked = sorted(fits, key=_distance)
    first, reasons = ranked[0], _reasons(ranked)
    if not first.selected:
        yield _selector_unmatched(pod, first, reasons, context)
        return
    nearest_fits = [fit for fit in ranked if _distance(fit) == _distance(first)]
    if tainted := next((fit for fit in nearest_fits if fit.untolerated), None):
        yield _taint_not_tolerated(pod, tainted, reasons)
    if small := next((fit for fit in nearest_fits if fit.short), None):
        yield from (_too_large(pod, name, small.pool, reasons) for name in small.short)


def _without(fit: Fit, absent: list[str]) -> Fit:
    """The fit once the resources that no node has are put right, which may bring a toleration."""
    if not absent:
        return fit
    return fit._replace(
        short=tuple(name for name in fit.short if name not in absent),
        untolerated=tuple(each for each in fit.untolerated if each.key != fit.pool.accelerator),
    )


def _distance(fit: Fit) -> tuple[bool, int, int, int]:
    lacking = sum(name not in fit.pool.allocatable for name in fit.short)
    return not fit.selected, lacking, len(fit.unmet), bool(fit.untolerated) + bool(fit.short)


def _reasons(fits: Iterable[Fit]) -> str:
    by_reason: dict[str, dict[str, None]] = {}
    for fit in fits:
        by_reason.setdefault(_reason(fit), {})[fit.pool.name] = None
    parts = [f"{listed(pools, 4)} {reason}" for reason, pools in by_reason.items()]
    rest = [f"and {len(parts) - _MAX_REASONS} more"] * (len(parts) > _MAX_REASONS)
    return "; ".join(parts[:_MAX_REASONS] + rest)


def _reason(fit: Fit) -> str:
    if not fit.selected:
        labels = (_label(fit.pool, key) for key in dict.fromkeys(each.key for each in fit.unmet))
        return "has " + " and ".join(labels) if fit.unmet else "matches no empty affinity term"
    if lacking := [name for name in fit.short if not fit.pool.allocatable.get(name)]:
        return f"has no {' or '.join(lacking)}"
    taints = (f"the taint {_taint(taint)}" for taint in fit.untolerated)
    return "has " + " and ".join([*taints, *(_room(fit.pool, name) for name in fit.short)])


def _label(pool: Pool, key: str) -> str:
    if key in pool.labels:
        return f"{key}={pool.labels[key]}"
    return f"another {key}" if key in pool.open_labels else f"no label {key}"


def _room(pool: Pool, name: str) -> str:
    return f"{quantity(name, pool.room(name))} {name} for jobs on each node"


def _taint(taint: NodeTaint) -> str:
    return f"{taint.key}{'=' * bool(taint.value)}{taint.value}:{taint.effect}"


def _condition(requirement: Requirement) -> str:
    key, operator, values, _ = requirement
    if operator == "In" and len(values) == 1:
        return f"{key}={values[0]}"
    return f"{key} {operator}" + f" ({listed(values)})" * bool(values)


def _selector_unmatched(pod: Pod, fit: Fit, reasons: str, context: Context) -> Finding:
    if not fit.unmet:
        message = "the node affinity has only empty terms, which match no node"
        return SELECTOR_UNMATCHED.error(pod.source.line_of("affinity"), message, "remove it")
    first, pool = fit.unmet[0], fit.pool
    message = f"no pool has {' and '.join(map(_condition, fit.unmet))}: {reasons}"
    if first.key in pool.labels and first.operator == "In":
        change = f"select {quoted(pool.labels[first.key])}"
    elif is_open(pool, first.key) and first.operator == "In":
        change = f"select a {first.key} that pool {pool.name} is in"
    elif first.key not in pool.labels and (near := _nearest(first.key, tuple(pool.labels), 0.85)):
        change = f"select {near}: {pool.labels[near]}"
    else:
        change = f"remove the condition on {first.key}"
    fix = f"{change}, or {context.repair('add such a pool to', _ADD_NODES)}"
    return SELECTOR_UNMATCHED.error(first.line, message, fix)


def _taint_not_tolerated(pod: Pod, fit: Fit, reasons: str) -> Finding:
    taints = fit.untolerated
    message = (
        f"the pod does not tolerate {listed(map(_taint, taints))}, and no pool fits: {reasons}"
    )
    entries = (f"{{key: {each.key}, operator: Exists, effect: {each.effect}}}" for each in taints)
    key = "tolerations" if pod.tolerations else "nodeSelector"
    fix = f"add to tolerations: {', '.join(entries)}"
    return TAINT_NOT_TOLERATED.error(pod.source.line_of(key), message, fix)


def _resource_unknown(pod: Pod, name: str, context: Context) -> Finding:
    cluster = context.cluster
    offered = sorted({each for pool in cluster.pools or () for each in pool.allocatable} - {"pods"})
    message = f"no pool of cluster {cluster.name} offers {name}, only: {listed(offered)}"
    if name in _REMOVED and _REMOVED[name][0] in offered:
        fix = "ask for {}: {}".format(*_REMOVED[name])
    elif near := _nearest(name, tuple(offered), 0.8) or next(
        (o for o in offered if o.endswith(name)), None
    ):
        fix = f"ask for {near}"
    else:
        fix = f"remove it, or {context.repair('add a pool that has it to', _ADD_NODES)}"
    return RESOURCE_UNKNOWN.error(pod.requests[name].line, message, fix)


def _too_large(pod: Pod, name: str, pool: Pool, reasons: str) -> Finding:
    asked = quantity(name, pod.request(name) or 0)
    message = f"the pod asks for {asked} {name}, and no pool fits: {reasons}"
    if pool.room(name) > 0:
        fix = f"ask for at most {quantity(name, pool.room(name))} {name} in all its containers"
    else:
        fix = f"do not ask for {name}, or select a pool that has it"
    return RESOURCE_TOO_LARGE.error(pod.requests[name].line, message, fix)


def _tight(pod: Pod, possible: list[Fit]) -> Iterator[Finding]:
    fit = min(possible, key=lambda fit: len(fit.tight))
    for name in fit.tight:
        asked, sure = quantity(name, pod.request(name) or 0), quantity(name, fit.pool.room(name))
        message = (
            f"the pod asks for {asked} {name}, and a node of pool {fit.pool.name} "
            f"is only sure to have {sure} for jobs"
        )
        fix = f"ask for at most {sure}, or check against a snapshot, which has the real amount"
        yield RESOURCE_TOO_LARGE.warning(pod.requests[name].line, message, fix)


def _part_of_neuron_node(pod: Pod, possible: list[Fit]) -> Iterator[Finding]:
    if pod.scheduler and pod.scheduler.value not in ("default-scheduler", "volcano"):
        return
    for name in (NEURON, NEURON_CORE):
        asked = pod.request(name) or 0
        whole = min(fit.pool.allocatable.get(name, 0) for fit in possible)
        if 1 < asked < whole:
            message = (
                f"the pod asks for {asked} of a node's {whole} {name}, and without the Neuron "
                "scheduler it may get some that are not adjacent, and crash at start"
            )
            yield NEURON_PARTIAL_NODE.warning(
                pod.requests[name].line, message, f"ask for 1 or {whole}"
            )


SELECTOR_UNMATCHED = Rule(
    "selector-unmatched",
    "No pool has the labels that the pod's `nodeSelector` and required node affinity ask for: "
    "another instance type, a renamed pool, spot on an on-demand pool, or a launcher's own label.",
    "Select a label that a pool has, or add the pool.",
    "https://github.com/awslabs/ai-on-eks/issues/237",
)
TAINT_NOT_TOLERATED = Rule(
    "taint-not-tolerated",
    "The pools that would fit have a taint that the pod does not tolerate. EKS and GKE add the "
    "toleration for a device that the pod asks for, and for no other.",
    "Add the toleration that the message gives.",
    "https://github.com/meta-pytorch/torchx/issues/1068",
)
RESOURCE_UNKNOWN = Rule(
    "resource-unknown",
    "The pod asks for a resource that no node offers, such as `aws.amazon.com/neurondevice`.",
    "Use the name that the cluster offers.",
    "https://github.com/aws/karpenter-provider-aws/issues/3315",
)
RESOURCE_TOO_LARGE = Rule(
    "resource-too-large",
    "One pod asks for more than a node has left after the system and its DaemonSets. It is a "
    "warning where the node's amount is an estimate and the request is within its margin.",
    "Ask for no more than the amount that the message gives.",
    "https://github.com/meta-pytorch/torchx/issues/795",
)
NEURON_PARTIAL_NODE = Rule(
    "neuron-partial-node",
    "The pod asks for several of a node's Neuron devices but not all, and may get some that are "
    "not adjacent.",
    "Ask for one or for all, or use the Neuron scheduler extension.",
    "https://github.com/aws-neuron/aws-neuron-sdk/issues/110",
)
RULES = (
    SELECTOR_UNMATCHED,
    TAINT_NOT_TOLERATED,
    RESOURCE_UNKNOWN,
    RESOURCE_TOO_LARGE,
    NEURON_PARTIAL_NODE,
)
CHECKS = (Check(_check),)

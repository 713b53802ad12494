"""Whether all the pods that must run together can, on the nodes that there can be."""

from collections import defaultdict
from collections.abc import Iterator

from blueprints.resolved.cluster import Pool
from blueprints.validation.faults import listed
from clusterfit.check.capacity import Capacity
from clusterfit.check.checks import Check
from clusterfit.check.context import Context
from clusterfit.check.queueing import Gang, gangs, wanted
from clusterfit.findings import Finding, Result, Rule, Unchecked
from clusterfit.kubernetes.packing import Demand, merged, most_placed, packs, per_node, places
from clusterfit.kubernetes.pods import Text
from clusterfit.kubernetes.workload import PodSet, Workload


def _room(workload: Workload, context: Context) -> Iterator[Result]:
    for pods in workload.pod_sets:
        for count in (count for count in (pods.count, pods.copies) if count.value is None):
            yield Unchecked(count.line, "the number of pods is not known")
    for gang in gangs(workload, context):
        capacity = Capacity(gang.pod_sets, context)
        # Pods with no pool at all have been reported, and would only be reported again.
        if all(
            choice or not wanted(pods)
            for choice, pods in zip(capacity.choices, gang.pod_sets, strict=True)
        ):
            results = (*_packing(gang, capacity, context), *_topology(gang, capacity, context))
            errors = [each for each in results if getattr(each, "severity", "") == "error"]
            for result in (errors or results)[:1]:
                yield _unless_growing(result, capacity)


def _unless_growing(result: Result, capacity: Capacity) -> Result:
    growing = [capacity.pools[index] for index in sorted(capacity.used)]
    names = [pool.name for pool in growing if pool.max_nodes is None]
    if isinstance(result, Finding) and names:
        return Unchecked(
            result.line, f"{result.message}; whether {listed(names)} can grow is not known"
        )
    return result


def _packing(gang: Gang, capacity: Capacity, context: Context) -> Iterator[Result]:
    nodes = capacity.nodes()
    counts = list(map(wanted, gang.pod_sets))
    everyone = capacity.demands(counts)
    whole = packs(everyone, nodes)
    if whole is None:
        yield Unchecked(gang.line, "the pods are too varied to tell whether they pack together")
    if whole is not False:
        return
    room, fix = _supply(everyone, capacity), _repair(everyone, capacity, context)
    if (
        gang.size == sum(counts)
        or most_placed(everyone, nodes) < gang.size
        or packs(capacity.demands(gang.least), nodes) is False
    ):
        message = f"the job needs {_some(gang.size, 'pod')} at once, and {room}"
        yield GANG_TOO_LARGE.error(gang.line, message, fix)
    else:
        message = f"some of the job's {sum(counts)} pods will wait, since {room}"
        yield GANG_TOO_LARGE.warning(gang.line, message, fix)


def _some(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _tightest(demands: list[Demand], capacity: Capacity) -> Demand:
    """The pods that are furthest from having room, with all that are just like them."""
    nodes = capacity.nodes()
    return min(merged(demands), key=lambda demand: places(demand, nodes) / demand.pods)


def _sizes(pools: list[Pool], capacity: Capacity) -> str:
    sizes: dict[str, int] = {}
    for pool in pools:
        name = pool.declared or pool.name
        sizes[name] = sizes.get(name, 0) + capacity.size_of(pool)
    limit = "at most " * any(pool.most_nodes > pool.nodes for pool in pools)
    return listed(f"pool {name} has {limit}{_some(size, 'node')}" for name, size in sizes.items())


def _supply(demands: list[Demand], capacity: Capacity) -> str:
    tightest = _tightest(demands, capacity)
    sizes = _sizes([capacity.pools[index] for index in sorted(tightest.pools)], capacity)
    room = places(tightest, capacity.nodes())
    if room >= tightest.pods:
        return f"{sizes}, where each sort of pod fits alone but not beside the others"
    others = sum(demand.pods for demand in demands) > tightest.pods
    return f"{sizes}, with room for {room}" + f" of the {tightest.pods} that must go there" * others


def _repair(demands: list[Demand], capacity: Capacity, context: Context) -> str:
    if context.cluster.paused:
        return context.repair("the cluster is paused: set paused=False in", "resume the cluster")
    tightest, nodes = _tightest(demands, capacity), capacity.nodes()
    states = (state for state in nodes if state[0] in tightest.pools)
    index, room = max(states, key=lambda state: per_node(tightest.size, state[1]))
    pool, each = capacity.pools[index], per_node(tightest.size, room)
    more = max(1, -((places(tightest, nodes) - tightest.pods) // max(each, 1)))
    if pool.slice:
        grow = f"add {_some(-(-more // pool.slice.hosts), 'slice')} to pool {pool.declared} in"
    else:
        field = "max_nodes" if pool.most_nodes > pool.nodes else "nodes"
        grow = f"set {field}={pool.most_nodes + more} for pool {pool.name} in"
    grow = context.repair(grow, f"add {_some(more, 'node')} to pool {pool.name}")
    return f"use fewer pods, or {grow}" if places(tightest, nodes) else grow


def _topology(gang: Gang, capacity: Capacity, context: Context) -> Iterator[Result]:
    if any(pods.exclusive_topology for pods in gang.pod_sets):
        yield from _exclusive(gang, capacity, context)
    if any(pods.pod.pod_affinity or pods.pod.pod_anti_affinity for pods in gang.pod_sets):
        yield from _affinities(gang, capacity)


def _affinities(gang: Gang, capacity: Capacity) -> Iterator[Result]:
    demands = capacity.demands(gang.least)
    for pods, demand in zip(gang.pod_sets, demands, strict=True):
        together = [(term, True) for term in pods.pod.pod_affinity]
        for term, joined in together + [(term, False) for term in pods.pod.pod_anti_affinity]:
            if not (term.selects_itself and demand.pods):
                continue
            domains = capacity.domains(term.topology_key, demand.pools)
            labelled = domains and sum(sum(nodes.values()) * n for nodes, n in domains)
            if domains is None or (not joined and labelled != capacity.nodes(demand.pools).total()):
                continue
            rooms = [(places(demand, nodes), number) for nodes, number in domains]
            if joined:
                room = max((held for held, _ in rooms), default=0)
            else:
                room = sum(number for held, number in rooms if held)
            if room < demand.pods:
                how = "share one" if joined else "each have its own"
                message = (
                    f"{_some(demand.pods, 'pod')} must {how} {term.topology_key}, "
                    f"which leaves room for {room}"
                )
                yield GANG_TOO_LARGE.error(
                    term.line, message, "use fewer pods, or remove this term"
                )


def _exclusive(gang: Gang, capacity: Capacity, context: Context) -> Iterator[Result]:
    """Each copy of a team needs a whole value of its label, such as a node pool, to itself."""
    teams: dict[str, Text] = {
        pods.team: pods.exclusive_topology for pods in gang.pod_sets if pods.exclusive_topology
    }
    by_team: dict[str, list[tuple[PodSet, Demand]]] = defaultdict(list)
    one_copy = capacity.demands([pods.count.value or 1 for pods in gang.pod_sets])
    for pods, demand in zip(gang.pod_sets, one_copy, strict=True):
        by_team[pods.team] += [(pods, demand)] if wanted(pods) else []
    taken: dict[tuple[str, frozenset[int]], int] = {}
    for team, key in teams.items():
        members = [pods for pods, _ in by_team[team]]
        demands = [demand for _, demand in by_team[team]]
        size = sum(demand.pods for demand in demands)
        among = frozenset[int]().union(*(demand.pools for demand in demands))
        domains = capacity.domains(key.value, among) if members else []
        if domains is None:
            yield Unchecked(key.line, f"the nodes' values of {key.value} are not known")
        if domains is None or not members:
            continue
        free = sum(number for nodes, number in domains if packs(demands, nodes) is not False)
        copies = taken[key.value, among] = taken.get((key.value, among), 0) + (
            members[0].copies.value or 1
        )
        if copies > free:
            yield _too_few_domains(members[0], key, copies, free, size, context)


def _too_few_domains(
    pods: PodSet, key: Text, copies: int, free: int, size: int, context: Context
) -> Finding:
    names = dict.fromkeys(pool.declared or pool.name for pool in context.pools_for(pods))
    message = (
        f"{_some(copies, 'group')} of {_some(size, 'pod')} each need a {key.value} of their own, "
        f"and pool {listed(names)} has {free} that can hold one"
    )
    grow = context.repair("add slices or pools to", "add node pools")
    fix = f"use fewer replicas, {grow}, or remove the exclusive-topology annotation"
    runs_in_part = free and pods.minimum is not None
    report = GANG_TOO_LARGE.warning if runs_in_part else GANG_TOO_LARGE.error
    return report(pods.copies.line, message, fix)


GANG_TOO_LARGE = Rule(
    "gang-too-large",
    "The pods that must run together do not pack onto the nodes that they can use, at the pools' "
    "largest size. It is a warning when the job can start and only some pods will wait.",
    "Use fewer pods, or grow the pool to the size that the message gives.",
    "https://github.com/awslabs/data-on-eks/issues/403",
)
RULES = (GANG_TOO_LARGE,)
CHECKS = (Check(_room),)

"""Whether a gang of pods packs onto some nodes, in time that does not grow with their number."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Size = tuple[int, ...]
# For each pool's index and the room left on a node, how many nodes are in that state.
Nodes = Counter[tuple[int, Size]]

_MAX_STEPS = 5_000
_MAX_SEARCHED_PODS = 200


class Demand(NamedTuple):
    """So many pods of one size, each of which needs a node in one of `pools`."""

    size: Size
    pools: frozenset[int]
    pods: int


def places(demand: Demand, nodes: Nodes) -> int:
    """How many such pods the nodes would hold if they held nothing else."""
    return sum(
        per_node(demand.size, room) * number
        for (pool, room), number in nodes.items()
        if pool in demand.pools
    )


def per_node(size: Size, room: Size) -> int:
    return max(0, min(free // asked for asked, free in zip(size, room, strict=True) if asked))


def packs(demands: Sequence[Demand], nodes: Nodes) -> bool | None:
    """Whether some assignment holds every pod. None if that could not be settled quickly."""
    sorts = demands if len(demands) == 1 else merged(demands)
    if len(sorts) == 1:
        return places(sorts[0], nodes) >= sorts[0].pods
    if _first_fit(sorts, nodes):
        return True
    if most_placed(sorts, nodes) < sum(demand.pods for demand in sorts):
        return False
    return _Search(sorts).run(nodes)


def most_placed(demands: Sequence[Demand], nodes: Nodes) -> int:
    """A number of pods that no assignment exceeds."""
    sorts = merged(demands)
    left_over = sum(max(0, demand.pods - places(demand, nodes)) for demand in sorts)
    for demand in sorts:
        rivals = sum(other.pods for other in sorts if _at_least_as_hard(other, demand))
        left_over = max(left_over, rivals - places(demand, nodes))
    if _overdrawn(sorts, nodes):
        left_over = max(left_over, 1)
    return sum(demand.pods for demand in sorts) - left_over


def merged(demands: Sequence[Demand]) -> list[Demand]:
    """One demand for all the pods that are alike."""
    counts: Counter[tuple[Size, frozenset[int]]] = Counter()
    for size, pools, pods in demands:
        counts[size, pools] += pods
    return [Demand(size, pools, pods) for (size, pools), pods in counts.items() if pods]


def _at_least_as_hard(one: Demand, other: Demand) -> bool:
    larger = all(mine >= theirs for mine, theirs in zip(one.size, other.size, strict=True))
    return larger and one.pools <= other.pools


def _overdrawn(demands: Sequence[Demand], nodes: Nodes) -> bool:
    """Whether the pods that are tied to some pools ask for more of a resource than those have."""
    choices = {demand.pools for demand in demands}
    for pools in choices | {frozenset().union(*choices)}:
        tied = [demand for demand in demands if demand.pools <= pools]
        for axis in range(len(demands[0].size)):
            asked = sum(demand.size[axis] * demand.pods for demand in tied)
            rooms = (room[axis] * number for (pool, room), number in nodes.items() if pool in pools)
            if asked > sum(rooms):
                return True
    return False


def _taken(nodes: Nodes, state: tuple[int, Size], size: Size, pods: int, number: int) -> None:
    """Put `pods` pods on each of `number` nodes."""
    pool, room = state
    left = tuple(free - asked * pods for asked, free in zip(size, room, strict=True))
    nodes[state] -= number
    nodes[pool, left] += number


def _first_fit(demands: Sequence[Demand], given: Nodes) -> bool:
    nodes = given.copy()
    for demand in sorted(demands, key=lambda demand: places(demand, given)):
        waiting = demand.pods
        for state, number in list(nodes.items()):
            each = per_node(demand.size, state[1]) if state[0] in demand.pools else 0
            if not (each and number and waiting):
                continue
            full = min(number, waiting // each)
            _taken(nodes, state, demand.size, each, full)
            waiting -= full * each
            if waiting and full < number:
                _taken(nodes, state, demand.size, waiting, 1)
                waiting = 0
        if waiting:
            return False
    return True


class _Search:
    """Tries every place for all but the most numerous pods, which only need counting."""

    def __init__(self, demands: Sequence[Demand]) -> None:
        *self._few, self._many = sorted(demands, key=lambda demand: demand.pods)
        self._seen: set[frozenset[tuple[tuple[int, Size], int]]] = set()

    def run(self, nodes: Nodes) -> bool | None:
        if sum(demand.pods for demand in self._few) > _MAX_SEARCHED_PODS:
            return None
        found = self._place([demand for demand in self._few for _ in range(demand.pods)], nodes)
        return found or (False if len(self._seen) <= _MAX_STEPS else None)

    def _place(self, waiting: list[Demand], nodes: Nodes) -> bool:
        if places(self._many, nodes) < self._many.pods:
            return False
        return not waiting or any(
            self._place(waiting[1:], after) for after in self._moves(waiting[0], nodes)
        )

    def _moves(self, pod: Demand, nodes: Nodes) -> Iterator[Nodes]:
        for state, number in nodes.items():
            if len(self._seen) > _MAX_STEPS:
                return
            if number and state[0] in pod.pools and per_node(pod.size, state[1]):
                after = nodes.copy()
                _taken(after, state, pod.size, 1, 1)
                if (key := frozenset((+after).items())) not in self._seen:
                    self._seen.add(key)
                    yield +after

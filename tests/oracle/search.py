"""Plans, by trying every set of victims."""

import math
from itertools import chain, combinations, product

from tests.oracle.fit import FILTERS, fits
from tests.oracle.guards import guarded_gangs, may_take, overrides, within_limits
from tests.oracle.reservations import held_on, holder_of


def subsets(items):
    return chain.from_iterable(combinations(items, size) for size in range(len(items) + 1))


def importance(victims):
    """kube-scheduler's order: the top priority, then the sum, in which one more victim always counts."""
    priorities = [victim.priority for victim in victims if not victim.terminating]
    return max(priorities, default=-math.inf), sum(priority + 2**31 for priority in priorities)


def _legal_sets(cluster, preemptor, nodes, spared=frozenset()):
    """Victims come from `nodes`, but for the rest of a gang that goes whole."""
    here = {pod for pod, node in cluster.running.items() if node in nodes}
    here.update(reservation for node in nodes for reservation in held_on(cluster, node))
    units = [{each} for each in here - spared if may_take(cluster, preemptor, each)]
    for members, _ in () if overrides(preemptor) else guarded_gangs(cluster):
        allowed = all(may_take(cluster, preemptor, each, with_its_gang=True) for each in members)
        # No plan is promised where it takes a whole gang to free room inside a Reservation.
        reserved = any(holder_of(cluster, each) for each in members & here)
        if allowed and members & here and not reserved and not members & spared:
            units.append(members)
    sets = {frozenset().union(*chosen) for chosen in subsets(units)}
    return [victims for victims in sets if within_limits(cluster, preemptor, victims)]


def best(cluster, preemptor, filters=FILTERS):
    """The node and the least important victims that would do, or None."""
    legal = [(node, victims) for node in cluster.nodes for victims in _legal_sets(cluster, preemptor, [node])]
    legal.sort(key=lambda each: (importance(each[1]), each[0].name, sorted(map(repr, each[1]))))
    return next((each for each in legal if fits(cluster, {preemptor: each[0]}, each[1], filters)), None)


def group_can_be_placed(cluster, waiting, needed, running):
    """For members of one priority, under filters that one more eviction never fails."""
    legal = sorted(_legal_sets(cluster, waiting[0], cluster.nodes, spared=running), key=len, reverse=True)
    largest = []
    for victims in legal:
        if not any(victims < other for other in largest):
            largest.append(victims)
    return any(
        fits(cluster, dict(zip(pods, nodes, strict=True)), victims)
        for victims in largest
        for pods in combinations(waiting, needed)
        for nodes in product(cluster.nodes, repeat=needed)
    )

"""Placing a group whose pods have an affinity or a spread, so that each depends on the others' choices."""

from collections.abc import Collection, Sequence

from webhook.preemption.filters.relations import bears_on
from webhook.preemption.planner.greedy import Attempt, place_greedily
from webhook.preemption.planner.select_victims import Eligible
from webhook.preemption.planner.simulation import Simulation
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.steps import Steps
from webhook.preemption.victim import Victim

WASTED_PLACEMENTS = 512
"""About a second, spent on domains that turn out too small. Past it, a domain that would do can be missed."""
_PLACEMENTS_PER_START = 4
"""What starting afresh costs in a large cluster."""


def place_in_turn(
    preemptors: Sequence[Preemptor],
    required: int,
    start: Simulation,
    eligible: Eligible,
    among: Collection[str] | None,
) -> Steps[Attempt]:
    """The first pod of a gang that keeps together picks the domain for all, so several may be tried."""
    attempt = first = yield from _settled(preemptors, required, start, eligible, among)
    nodes, wasted = start.snapshot.nodes, 0
    while 0 < attempt.placed < required and wasted < WASTED_PLACEMENTS:
        leader = attempt.simulation.order[0]
        labels = nodes[leader.node].node.labels
        domain = {
            term.topology_key: labels[term.topology_key] for term in leader.pod.placement.affinity
        }.items()
        if not domain:
            break
        among = [
            name
            for name in (nodes if among is None else among)
            if name in nodes and not domain <= nodes[name].node.labels.items()
        ]
        wasted += attempt.placed + _PLACEMENTS_PER_START
        attempt = yield from _settled(preemptors, required, start, eligible, among)
    return attempt if attempt.placed >= required else first


def _settled(
    preemptors: Sequence[Preemptor],
    required: int,
    start: Simulation,
    eligible: Eligible,
    among: Collection[str] | None,
) -> Steps[Attempt]:
    """A later pod's victim can be one that an earlier pod relied on. Then all are placed again without it."""
    attempt = yield from place_greedily(preemptors, required, start, eligible, among)
    if required < 2 or not any(each.pod.placement.depends_on_order for each in preemptors):
        return attempt
    bears, gone = bears_on(preemptors, start.snapshot), set[str]()

    def unrelated(victim: Victim) -> bool:
        return eligible(victim) and not bears(victim)

    while attempt.placed >= required:
        victims = attempt.simulation.victims
        if not any(bears(each) for each in victims.values() if each.uid not in gone):
            return attempt
        gone = set(victims)
        attempt = yield from place_greedily(
            preemptors, required, start.evict(victims.values()), eligible, among
        )
    if any(map(bears, attempt.simulation.victims.values())):
        return (yield from place_greedily(preemptors, required, start, unrelated, among))
    return attempt

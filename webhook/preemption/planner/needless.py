"""A large victim taken for a later pod can leave room for an earlier pod's victim to stay."""

from collections.abc import Iterable, Mapping

from webhook.preemption.planner.exhaustive import Arranger
from webhook.preemption.planner.select_victims import VictimSelector
from webhook.preemption.planner.simulation import Simulation, nodes_of
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.steps import Steps
from webhook.preemption.victim import Victim, eviction_order

REARRANGING_STEPS = 256
"""For the ways to share a node's Reservations among the pods placed there."""


def reprieve_the_needless(simulation: Simulation, preemptors: Mapping[str, Preemptor]) -> Steps[Simulation]:
    """The most important first. `preemptors` are by UID."""
    spans = any(VictimSelector(each, simulation).filters.span_nodes for each in preemptors.values())

    def restoring(victim: Victim, state: Simulation) -> Steps[Simulation | None]:
        restored, nearest = state.restore(victim), nodes_of(victim)
        others = [node for node in restored.arrivals if node not in nearest] if spans else []
        return (yield from _refitted(restored, [*sorted(nearest), *others], preemptors))

    for victim in sorted(simulation.victims.values(), key=eviction_order, reverse=True):
        if spared := (yield from restoring(victim, simulation)):
            simulation = spared
        elif victim.is_whole_gang and victim.gang and simulation.before.gangs[victim.gang].surplus > 0:
            without = simulation.restore(victim)
            fewer = without.evict(victim.members)
            for member in reversed(victim.members):
                fewer = (yield from restoring(member, fewer)) or fewer
            if not without.exceeded(each for each in victim.members if each.uid in fewer.victims):
                simulation = fewer
    return simulation


def _refitted(
    simulation: Simulation, nodes: Iterable[str], preemptors: Mapping[str, Preemptor]
) -> Steps[Simulation | None]:
    """None unless every pod placed on these nodes still fits there."""
    for node in nodes:
        arrivals = simulation.arrivals.get(node, ())
        for arrival in arrivals:
            yield
            selector = VictimSelector(preemptors[arrival.uid], simulation.unplace(node, [arrival.uid]))
            ways = {via and via.uid for via in selector.ways_to_fit(node)}
            if (arrival.inside and arrival.inside.uid) not in ways:
                break
        else:
            continue
        if not simulation.snapshot.nodes[node].reservations:
            return None
        moving = [preemptors[each.uid] for each in arrivals]
        uids = {each.pod.uid: [node] for each in moving}
        arranger, emptied = Arranger(REARRANGING_STEPS), simulation.unplace(node, uids)
        arranged = yield from arranger.arrange(moving, len(moving), uids, emptied)
        if arranged is None or not _enters_where_owners_went(arranged, node):
            return None
        simulation = arranged
    return simulation


def _enters_where_owners_went(simulation: Simulation, node: str) -> bool:
    """An owner is evicted only for a pod that enters its Reservation."""
    entered = {each.inside.uid for each in simulation.arrivals[node] if each.inside}
    vacated = (each.inside for each in simulation.victims.values() if each.node == node)
    return all(each.uid in entered for each in vacated if each and each.holds_capacity(simulation.at))

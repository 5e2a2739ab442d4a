"""A large victim taken for a later pod can leave room for an earlier pod's victim to stay."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from webhook.preemption.filters.relations import bears_on
from webhook.preemption.planner.exhaustive import Arranger
from webhook.preemption.planner.select_victims import selector_for
from webhook.preemption.planner.simulation import Simulation, nodes_of
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.steps import Steps
from webhook.preemption.victim import Victim, eviction_order

REARRANGING_STEPS = 256
"""For the ways to share a node's Reservations among the pods placed there."""


def reprieve_the_needless(simulation: Simulation, preemptors: Sequence[Preemptor]) -> Steps[Simulation]:
    """The most important first."""
    by_uid, bears = {each.pod.uid: each for each in preemptors}, bears_on(preemptors, simulation.snapshot)
    unordered = {uid: _in_any_order(each) for uid, each in by_uid.items()}

    def restoring(victim: Victim, state: Simulation) -> Steps[Simulation | None]:
        if _is_bound_to_another(victim, state):
            return None
        nodes = sorted(node for node in nodes_of(victim) if state.arrivals.get(node))
        # Most victims are needed, which the first of their nodes shows.
        if not (yield from _refitted(state.restore(victim, nodes[:1]), nodes[:1], unordered)):
            return None
        restored = yield from _refitted(state.restore(victim), nodes, unordered)
        if restored and bears(victim) and not (yield from _fit_in_turn(restored, by_uid)):
            return None
        return restored

    again = True
    while again:
        again = False
        for victim in sorted(simulation.victims.values(), key=eviction_order, reverse=True):
            spared = yield from restoring(victim, simulation)
            if (
                not spared
                and victim.is_whole_gang
                and victim.gang
                and simulation.before.gangs[victim.gang].surplus > 0
            ):
                without = simulation.restore(victim)
                fewer = without.evict(victim.members)
                for member in reversed(victim.members):
                    fewer = (yield from restoring(member, fewer)) or fewer
                if not without.exceeded(each for each in victim.members if each.uid in fewer.victims):
                    spared = fewer
            # A pod that stays can even out a spread, and so spare one that was tried before.
            again |= bool(spared) and bears(victim)
            simulation = spared or simulation
    return simulation


def _in_any_order(preemptor: Preemptor) -> Preemptor:
    """Without what it may meet only in its turn."""
    placement = replace(preemptor.pod.placement, affinity=(), spread=())
    return replace(preemptor, pod=replace(preemptor.pod, placement=placement))


def _is_bound_to_another(victim: Victim, simulation: Simulation) -> bool:
    """A pod cannot stay if its Reservation goes, nor a Reservation's owner if its whole gang does."""
    return any(
        (pod.inside is not None and pod.inside.uid != victim.uid and pod.inside.uid in simulation.victims)
        or (pod.gang is not None and pod.gang != victim.gang and "/".join(pod.gang) in simulation.victims)
        for pod in victim.pods
    )


def _fits(preemptor: Preemptor, arrival: Victim, simulation: Simulation) -> Steps[bool]:
    """Where it was placed, and through the same Reservation."""
    ways = (yield from selector_for(preemptor, simulation)).ways_to_fit(arrival.node)
    return (arrival.inside and arrival.inside.uid) in {via and via.uid for via in ways}


def _fit_in_turn(simulation: Simulation, preemptors: Mapping[str, Preemptor]) -> Steps[bool]:
    """With every victim gone, since none is bound before that."""
    for arrival in reversed(simulation.order):
        simulation = simulation.unplace(arrival.node, [arrival.uid])
        if not (yield from _fits(preemptors[arrival.uid], arrival, simulation)):
            return False
        yield
    return True


def _refitted(
    simulation: Simulation, nodes: Iterable[str], preemptors: Mapping[str, Preemptor]
) -> Steps[Simulation | None]:
    """None unless every pod placed on these nodes still fits there."""
    for node in nodes:
        yield
        arrivals = simulation.arrivals[node]
        for each in arrivals:
            if not (yield from _fits(preemptors[each.uid], each, simulation.unplace(node, [each.uid]))):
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
        placed = {each.uid: each for each in arranged.order}
        simulation = replace(arranged, order=tuple(placed[each.uid] for each in simulation.order))
    return simulation


def _enters_where_owners_went(simulation: Simulation, node: str) -> bool:
    """An owner is evicted only for a pod that enters its Reservation."""
    entered = {each.inside.uid for each in simulation.arrivals[node] if each.inside}
    vacated = (each.inside for each in simulation.victims.values() if each.node == node)
    return all(each.uid in entered for each in vacated if each and each.holds_capacity(simulation.at))

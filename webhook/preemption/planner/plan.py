"""The cheapest way to make room for a pod, a Reservation or a gang, over every node."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from msgspec import field

from webhook.model.meta import Record
from webhook.model.pod import Pod
from webhook.preemption.guards.preemption_policy import why_it_may_not_preempt
from webhook.preemption.planner.exhaustive import place_exhaustively
from webhook.preemption.planner.greedy import Attempt, place_greedily
from webhook.preemption.planner.in_turn import place_in_turn
from webhook.preemption.planner.needless import reprieve_the_needless
from webhook.preemption.planner.obstacles import count_obstacles
from webhook.preemption.planner.select_victims import Eligible, anyone
from webhook.preemption.planner.simulation import Simulation, nodes_of
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.steps import Steps
from webhook.preemption.victim import Victim, eviction_order

_UNREMARKABLE = (Reason.NOT_LOWER_PRIORITY, Reason.KIND_MISMATCH)
"""True of most of a cluster, so worth counting only when there is no plan."""


class Demand(Record):
    """Pods that need room together."""

    preemptors: Sequence[Preemptor]
    required: int = 1
    """Nobody is evicted unless this many can be placed, nor for any beyond it."""
    allies: Collection[str] = ()
    """The UIDs of pods that must not be victims."""
    awaited: Collection[Pod] = ()
    """Its own victims, which are going and count as gone however long they take."""


class Nomination(Record):
    """One preemptor and its node."""

    preemptor: Preemptor
    node: str


class Plan(Record):
    """Where the preemptors would go and who would make room, or else why that cannot be."""

    feasible: bool
    message: str
    nominations: tuple[Nomination, ...] = ()
    victims: tuple[Victim, ...] = ()
    """Most important first. Those that are going already need only be waited for."""
    blocked: dict[Reason, int] = field(default_factory=dict)
    """Victims that could not be taken, on the chosen nodes and on those that might have been better."""
    excluded: dict[str, int] = field(default_factory=dict)
    """When there is no plan: nodes that no eviction could make fit, by cause."""
    unchecked: tuple[str, ...] = ()
    lapses_at: float = math.inf
    """When there is no plan: the earliest that a guard in the way ends by itself."""

    @property
    def evictions(self) -> tuple[Victim, ...]:
        return tuple(victim for victim in self.victims if not victim.going)

    def by_nomination(self) -> list[tuple[Nomination, list[Victim]]]:
        """Each victim with the first pod on a node that it leaves."""
        shares: list[tuple[Nomination, list[Victim]]] = [(each, []) for each in self.nominations]
        first = {each.node: position for position, each in reversed(list(enumerate(self.nominations)))}
        for victim in self.victims:
            shares[min((first[node] for node in nodes_of(victim) if node in first), default=0)][1].append(
                victim
            )
        return shares


def plan_for(
    demand: Demand,
    before: Simulation,
    eligible: Eligible = anyone,
    among: Collection[str] | None = None,
) -> Steps[tuple[Plan, Simulation]]:
    """Also returns the cluster as the plan would leave it."""
    preemptors, required = sorted(demand.preemptors, key=_placing_order), demand.required
    if required > len(preemptors):
        waiting = len(preemptors)
        return Plan(
            False, f"The gang needs {required} more pods placed, and only {waiting} are waiting."
        ), before
    start = before.begin(preemptors, demand.allies, demand.awaited)
    attempt = yield from place_in_turn(preemptors, required, start, eligible, among)
    simulation = attempt.simulation if attempt.placed >= required else None
    if simulation is None and len(preemptors) > 1 and among is None:
        simulation = yield from place_exhaustively(preemptors, required, start, eligible)
    if simulation is None:
        return (yield from _no_plan(attempt, among)), before
    if len(preemptors) > 1 and simulation.victims:
        simulation = yield from reprieve_the_needless(simulation, preemptors)
    if required < len(preemptors):
        simulation = yield from _with_all_that_fit(preemptors, required, start, simulation, among)
    return _finished(preemptors, simulation, attempt), simulation


def _placing_order(preemptor: Preemptor) -> tuple[int, list[tuple[str, int]], str]:
    """Large pods first, while there is most choice."""
    requests = sorted(preemptor.pod.requests.items(), key=lambda item: ("/" not in item[0], item[0]))
    return (-preemptor.effective, [(name, -amount) for name, amount in requests], preemptor.pod.name)


def _with_all_that_fit(
    preemptors: Sequence[Preemptor],
    required: int,
    start: Simulation,
    simulation: Simulation,
    among: Collection[str] | None,
) -> Steps[Simulation]:
    def filled(state: Simulation) -> Steps[Simulation]:
        placed = {each.uid for each in state.order}
        rest = [each for each in preemptors if each.pod.uid not in placed]
        return (yield from place_greedily(rest, None, state, lambda _victim: False, among)).simulation

    # The minimum can be made up of other pods, which may fit as things are.
    if simulation.victims and len((peaceful := (yield from filled(start))).order) >= required:
        return peaceful
    return (yield from filled(simulation))


def _finished(preemptors: Iterable[Preemptor], simulation: Simulation, attempt: Attempt) -> Plan:
    by_uid = {each.pod.uid: each for each in preemptors}
    victims = sorted(simulation.victims.values(), key=eviction_order, reverse=True)
    blocked = Counter(
        reason
        for selection in attempt.tried.values()
        for uid, reason in selection.kept.items()
        if reason not in _UNREMARKABLE and uid not in simulation.gone
    )
    count = sum(victim.size if victim.is_whole_gang else 1 for victim in victims)
    return Plan(
        True,
        f"There is room after {count} eviction{'s' * (count > 1)}."
        if count
        else "Nothing has to be evicted.",
        tuple(Nomination(by_uid[each.uid], each.node) for each in simulation.order),
        tuple(victims),
        dict(sorted(blocked.items())),
    )


def _no_plan(attempt: Attempt, among: Collection[str] | None) -> Steps[Plan]:
    assert attempt.stuck is not None
    selector, tried = attempt.stuck
    stuck, found = selector.preemptor, (yield from count_obstacles(selector, tried, among))
    if sum(found.excluded.values()) == len(selector.simulation.snapshot.nodes):
        message = f"No node could take {stuck.subject.ref}, even empty."
    elif found.unchecked and not found.blocked:
        message = f"podrank does not evaluate {', '.join(found.unchecked)} for {stuck.subject.ref}."
    elif not stuck.may_preempt:
        message = why_it_may_not_preempt(stuck)
    else:
        message = f"No node has room for {stuck.subject.ref}, or victims that it may take to make room."
    return Plan(False, message, (), (), found.blocked, found.excluded, found.unchecked, found.lapses_at)

"""One look at every Reservation that waits for room, highest first, on one shared simulation."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from webhook.model.meta import Record
from webhook.model.reservation import Reservation
from webhook.preemption.cache.cache import Cache
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.planner.simulation import Simulation
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reconcile.carry_on import (
    bears_marks,
    marks,
)
from webhook.preemption.reconcile.decision import Decision, Hold, Label, State
from webhook.preemption.reconcile.pod_record import read_pod_record
from webhook.preemption.reconcile.reservation import WaitingReservation, holder_of
from webhook.preemption.reconcile.reservation_record import read_record
from webhook.preemption.steps import Steps


class Agenda(Record):
    """One look at all Reservations."""

    decisions: tuple[Decision, ...]
    """Most important first."""
    leftovers: tuple[Label | Hold, ...]
    """Takes off the marks and taints that no plan needs."""
    made_on: Snapshot


def concerns_us(reservation: Reservation) -> bool:
    return reservation.can_preempt or bears_marks(reservation)


def is_waiting(reservation: Reservation, at: float) -> bool:
    return (
        reservation.failure is not None
        and reservation.phase in ("", "Pending")
        and not (reservation.node or reservation.terminating)
        and at < reservation.expires_at
    )


def reconcile_reservations(
    cache: Cache, at: float, room_since: Mapping[str, float], paused_until: float = 0
) -> Steps[Agenda]:
    """`room_since` is from the last decisions, by UID."""
    snapshot = yield from cache.snapshot(at)
    simulation = Simulation.of(snapshot, at)
    policy, reservations = cache.ranker.policy, list(cache.store.reservations)
    action = "Report" if policy.audits else policy.reservations.action
    waiting = [cache.preemptor(each) for each in reservations if each.can_preempt and is_waiting(each, at)]
    decisions: list[Decision] = []
    holders: dict[str, str] = {}
    # Finding that there is no plan takes every node, and Reservations often come by the dozen.
    hopeless: dict[bytes, Decision] = {}
    for preemptor in sorted((each for each in waiting if each.may_preempt), key=_serving_order):
        case = WaitingReservation(
            preemptor, simulation, action, holders, room_since.get(preemptor.pod.uid), paused_until
        )
        key = preemptor.equivalence_key()
        if key in hopeless and case.is_new:
            decision = replace(hopeless[key], preemptors=(preemptor,))
        else:
            decision, after = yield from case.decide()
            if decision.state is State.NO_PLAN and case.is_new:
                hopeless[key] = decision
            elif after is not simulation:
                simulation, hopeless = after, {}
        decisions.append(decision)

    under_way = (each.plan for each in decisions if each.plan and each.state is State.PREEMPTING)
    wanted = {victim.uid for plan in under_way for victim in plan.victims} | _wanted_by_pods(simulation)
    wanted |= {uid for each in decisions if each.state is State.BLOCKED for uid in _recorded_victims(each)}
    spared = (
        each for each in reservations if bears_marks(each) and not (each.uid in wanted or each.terminating)
    )
    tainted = (node.name for node in cache.store.nodes if node.taints and holder_of(node) is not None)
    leftovers: list[Label | Hold] = [
        *filter(None, (marks(each, None) for each in spared)),
        *(Hold(name, None) for name in tainted if name not in holders),
    ]
    return Agenda(tuple(decisions), tuple(leftovers), snapshot)


def _serving_order(preemptor: Preemptor) -> tuple[int, bool, float, str]:
    """Among equals, room stays with the one that it is being made for."""
    subject = preemptor.subject
    assert isinstance(subject, Reservation)
    return (-preemptor.stored, not subject.recorded_plan, subject.created_at, subject.uid)


def _recorded_victims(decision: Decision) -> Collection[str]:
    subject = decision.preemptors[0].subject
    record = read_record(subject) if isinstance(subject, Reservation) else None
    return record.victims if record else ()


def _wanted_by_pods(simulation: Simulation) -> set[str]:
    records = (read_pod_record(nominee.pod) for nominee in simulation.snapshot.nominations.values())
    return {uid for record in records if record for uid in record.victims}

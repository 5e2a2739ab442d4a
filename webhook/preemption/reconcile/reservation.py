"""The next step for one Reservation that waits for room.

Under `Evict` the steps are: record the plan, hold the node, close the victims, evict their owners, delete
the victims, and let the preemptor tolerate the taint. Each waits until the cache shows the one before.
"""

import re
from typing import Literal

from msgspec.structs import replace

from webhook.model.errors import Unreadable
from webhook.model.node import HELD_TAINT, Node
from webhook.model.reservation import Reservation
from webhook.preemption.fruitless import BIND_SECONDS
from webhook.preemption.guards.slow_termination import OVERDUE_SECONDS, is_stuck
from webhook.preemption.planner.plan import Demand, Plan, plan_for
from webhook.preemption.planner.simulation import Simulation
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.reconcile.carry_on import (
    dry_run,
    marks,
    pods_to_evict,
    removal,
    what_is_left,
)
from webhook.preemption.reconcile.decision import Decision, Hold, RecordPlan, State, Tolerate
from webhook.preemption.reconcile.reservation_record import ReservationRecord, moment, read_record
from webhook.preemption.steps import Steps

PATIENCE_SECONDS = 900
"""How long a plan may be stuck. Its victims take no new pods meanwhile, which a budget may be waiting for."""

_CURED_BY_EVICTION = re.compile(
    r"Insufficient (?!quotas)|Too many pods|free ports|anti-affinity|topology spread"
)


def holder_of(node: Node) -> str | None:
    return next((taint.value for taint in node.taints if taint.key == HELD_TAINT), None)


class WaitingReservation:
    """One waiting Reservation, in a simulation that more important ones have already drawn on."""

    def __init__(
        self,
        preemptor: Preemptor,
        simulation: Simulation,
        action: Literal["Report", "Label", "Evict"],
        holders: dict[str, str],
        room_since: float | None,
        paused_until: float,
    ) -> None:
        """`holders` are the Reservations that nodes are held for, to which this one may add itself."""
        assert isinstance(preemptor.subject, Reservation)
        self._reservation, self._who, self._demand = preemptor.subject, (preemptor,), Demand([preemptor])
        self._simulation, self._at, self._action = simulation, simulation.at, action
        self._holders, self._room_since, self._paused_until = holders, room_since, paused_until
        self._curable = bool(_CURED_BY_EVICTION.search(self._reservation.failure or ""))
        self.is_new = self._curable and not self._reservation.recorded_plan

    def decide(self) -> Steps[tuple[Decision, Simulation]]:
        try:
            record = None if self._action == "Report" else read_record(self._reservation)
        except Unreadable:
            return Decision(self._who, State.UNREADABLE_PLAN), self._simulation
        if record and record.ended is None and (carried := (yield from self._carry_on(record))):
            return carried
        ending = (
            () if record is None or record.ended else (RecordPlan(self._reservation, self._ended(record)),)
        )
        plan, after = yield from self._cheapest()
        if plan.feasible and not plan.evictions:
            return Decision(self._who, State.HAS_ROOM, plan, ending), after
        if record is not None and self._at < (until := self._ended(record).cool_down_ends):
            return Decision(self._who, State.COOLING_DOWN, None, ending, until), self._simulation
        if not plan.feasible:
            state = State.UNCHECKED if plan.unchecked else State.NO_PLAN
            return Decision(self._who, state, plan, until=plan.lapses_at), self._simulation
        if not self._curable:
            return Decision(self._who, State.UNEXPLAINED), self._simulation
        if self._action == "Report":
            return Decision(self._who, State.PLANNED, plan), after
        if self._action == "Evict" and self._at < self._paused_until:
            return Decision(self._who, State.PAUSED, until=self._paused_until), self._simulation
        return self._recording(plan, 0 if record is None else record.earlier_sets + 1), after

    def _cheapest(self) -> Steps[tuple[Plan, Simulation]]:
        """Room that is held for a lesser Reservation is taken only if there is no other."""
        if (among := self._not_held_for_lesser()) is not None:
            plan, after = yield from plan_for(self._demand, self._simulation, lambda each: each.going, among)
            if plan.feasible:
                return plan, after
        return (yield from plan_for(self._demand, self._simulation))

    def _not_held_for_lesser(self) -> set[str] | None:
        """None for every node."""
        nodes, own = self._simulation.snapshot.nodes, (None, self._reservation.uid)
        held = {name for name, info in nodes.items() if info.node.taints and holder_of(info.node) not in own}
        return set(nodes) - lesser if (lesser := held - self._holders.keys()) else None

    def _recording(self, plan: Plan, earlier_sets: int) -> Decision:
        assert self._action != "Report"
        evicting = self._action == "Evict"
        pods = tuple(pod.uid for pod in pods_to_evict(plan.evictions)) if evicting else ()
        record = ReservationRecord(
            version=1,
            preemptor=self._reservation.uid,
            action=self._action,
            node=plan.nominations[0].node,
            victims=tuple(victim.uid for victim in plan.evictions),
            began=moment(self._at),
            pods=pods,
            spare=len(pods) + 1 if evicting else 0,
            earlier_sets=earlier_sets,
        )
        if evicting:
            self._holders.setdefault(record.node, self._reservation.uid)
        actions = (*(dry_run(plan.evictions) if evicting else ()), RecordPlan(self._reservation, record))
        return Decision(self._who, State.PREEMPTING, plan, actions, began=record.began.timestamp())

    def _carry_on(self, record: ReservationRecord) -> Steps[tuple[Decision, Simulation] | None]:
        """None if the plan is over: done, or no longer allowed, or no longer enough."""
        simulation, began = self._simulation, record.began.timestamp()
        node, overdue = simulation.snapshot.nodes.get(record.node), self._at > began + PATIENCE_SECONDS
        if node is None or "Insufficient quotas" in (self._reservation.failure or ""):
            return None
        recorded = [each for each in node.reservations if each.reservation.uid in record.victims]
        if any(is_stuck(owner, self._at) for each in recorded for owner in each.owners):
            return None
        # If one victim can now be spared, let it be one that still has pods to lose.
        nodes, emptied = (
            {self._reservation.uid: record.node},
            {each.victim.uid for each in recorded if not each.victim.members},
        )
        plan, after = yield from what_is_left(self._demand, nodes, emptied, simulation)
        if not plan.feasible:
            plan, after = yield from what_is_left(self._demand, nodes, record.victims, simulation)
        if not plan.feasible:
            begun = not set(record.pods) <= {pod.uid for pod in node.pods if not pod.going}
            if Reason.EVICTION_REFUSED in plan.blocked and not begun and not record.earlier_sets:
                # Nothing is lost yet, so other victims can be tried at once.
                return Decision(
                    self._who,
                    State.CANCELLED,
                    None,
                    (RecordPlan(self._reservation, None),),
                    cause="an eviction was refused",
                ), simulation
            # A budget recovers by itself, and its status may show an eviction before the pod does.
            if overdue or not plan.blocked.keys() & {Reason.DISRUPTION_BUDGET, Reason.EVICTION_REFUSED}:
                return None
            if begun:
                self._holders.setdefault(record.node, self._reservation.uid)
            return Decision(self._who, State.BLOCKED, plan, until=began + PATIENCE_SECONDS + 1), simulation
        if plan.evictions:
            # It gives way to room that is there, but not to every pod that is leaving elsewhere.
            free, _ = yield from plan_for(
                self._demand, simulation, lambda _victim: False, self._not_held_for_lesser()
            )
            if free.feasible:
                return None
            if record.action != self._action:
                return self._recording(plan, record.earlier_sets), after
        decision = Decision(
            self._who, State.PREEMPTING, plan, until=began + PATIENCE_SECONDS + 1, began=began
        )
        if self._action == "Label":
            labels = (
                marks(each.subject, self._reservation.uid)
                for each in plan.evictions
                if isinstance(each.subject, Reservation)
            )
            return (replace(decision, actions=tuple(filter(None, labels))), after) if plan.evictions else None
        if overdue and pods_to_evict(plan.evictions):
            return None
        decided = self._next_eviction_step(decision, plan, record, node.node)
        return None if decided is None else (decided, after)

    def _next_eviction_step(
        self, decision: Decision, plan: Plan, record: ReservationRecord, node: Node
    ) -> Decision | None:
        reservation = self._reservation
        if late := [pod.uid for pod in pods_to_evict(plan.evictions) if pod.uid not in record.pods]:
            if len(late) > record.spare:
                return None  # Closing has not worked, and evicting would go on for ever.
            record = replace(record, pods=(*record.pods, *late), spare=record.spare - len(late))
        since = self._at if self._room_since is None else self._room_since
        if not plan.victims and self._at >= since + BIND_SECONDS:
            return None
        if self._holders.setdefault(node.name, reservation.uid) != reservation.uid:
            return decision  # A node is held for one at a time.
        if holder_of(node) != reservation.uid:
            return replace(decision, actions=(Hold(node.name, reservation.uid),))
        if late:
            return replace(decision, actions=(RecordPlan(reservation, record),))
        if plan.victims:
            return replace(
                decision,
                until=self._at + OVERDUE_SECONDS,
                actions=removal(plan.evictions, reservation.uid, self._simulation.snapshot),
            )
        tolerates = (
            reservation.template and reservation.own_toleration in reservation.template.placement.tolerations
        )
        actions = () if tolerates else (Tolerate(reservation),)
        return replace(decision, actions=actions, until=since + BIND_SECONDS, room_since=since)

    def _ended(self, record: ReservationRecord) -> ReservationRecord:
        return record if record.ended else replace(record, ended=moment(self._at))

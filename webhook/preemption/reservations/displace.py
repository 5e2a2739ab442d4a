"""What to do next for the Reservations that are waiting for room.

Everything follows from the cluster as it stands, so a new leader comes to the same next move as the old one.
For one preemptor the moves are: note the plan on it, mark the victims, evict their owners, and delete the
victims once the owners have left. Each waits until the cache shows the one before.
"""

from collections import Counter
from enum import StrEnum
from typing import Literal

from msgspec import field
from msgspec.structs import replace

from webhook.model.errors import Unreadable
from webhook.model.meta import Record
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.preemption.judging.preemptor import Preemptor
from webhook.preemption.judging.reasons import Reason
from webhook.preemption.reservations.moves import Delete, Evict, Move, Note, bears_marks, marking
from webhook.preemption.reservations.plan_record import PlanRecord, moment, read_record
from webhook.preemption.reservations.room import cheapest_room, free_room, live, overdrawn, room_from
from webhook.preemption.searching.attempt import Attempt, Choice
from webhook.preemption.searching.draft import Draft, shape
from webhook.preemption.searching.search import Steps
from webhook.preemption.state.cluster import Cluster

PATIENCE_SECONDS = 900
"""How long a plan may be stuck. Its victims take no new pods meanwhile, which a budget may be waiting for."""


class State(StrEnum):
    HAS_ROOM = "HasRoom"
    PLANNED = "Planned"
    PREEMPTING = "Preempting"
    BLOCKED = "Blocked"
    COOLING_DOWN = "CoolingDown"
    NO_PLAN = "NoPlan"
    UNCHECKED = "Unchecked"
    UNREADABLE_PLAN = "UnreadablePlan"


class Case(Record):
    """Where one waiting Reservation stands."""

    preemptor: Reservation
    state: State
    choice: Choice | None = None
    moves: tuple[Move, ...] = ()
    blocked: dict[Reason, int] = field(default_factory=dict)
    unchecked: tuple[str, ...] = ()
    until: float = 0
    """The end of a cool-down."""

    @property
    def victims(self) -> tuple[Reservation, ...]:
        return live(self.choice.victims) if self.choice else ()

    @property
    def owners(self) -> tuple[Pod, ...]:
        """The pods that would have to be evicted."""
        owners = (owner for victim in self.choice.victims for owner in victim.pods) if self.choice else ()
        return tuple(owner.subject for owner in owners if isinstance(owner.subject, Pod) and not owner.going)


class Agenda(Record):
    cases: tuple[Case, ...]
    """Most important first."""
    moves: tuple[Move, ...]


def concerns_us(reservation: Reservation) -> bool:
    return reservation.may_preempt or bears_marks(reservation)


def is_waiting(reservation: Reservation, at: float) -> bool:
    return (
        reservation.may_preempt
        and reservation.unschedulable
        and reservation.phase in ("", "Pending")
        and not (reservation.node or reservation.terminating)
        and at < reservation.expires_at
    )


def agenda(cluster: Cluster, at: float) -> Steps[Agenda]:
    cluster.advance(at)
    policy, reservations = cluster.ranker.policy, list(cluster.store.reservations)
    action = "Report" if policy.audits else policy.reservations.action
    cases = []
    if waiting := sorted((each for each in reservations if is_waiting(each, at)), key=_serving_order):
        survey = yield from cluster.survey(at)
        draft = Draft(survey, Attempt(at, allies={each.uid for each in waiting}))
        # Finding that there is no plan takes every node, and Reservations often come by the dozen.
        hopeless: dict[object, Case] = {}
        for reservation in waiting:
            preemptor = cluster.preemptor(reservation)
            likeness = (shape(preemptor), reservation.placement)
            if likeness in hopeless and not (reservation.recorded_plan or cluster.unchecked(reservation)):
                case = replace(hopeless[likeness], preemptor=reservation)
            else:
                case = yield from _Turn(reservation, preemptor, cluster, draft, action).take()
            if case.state is State.NO_PLAN:
                hopeless[likeness] = case
            elif case.choice is not None:
                draft.place(preemptor, case.choice)
                hopeless.clear()
            cases.append(case)

    under_way = (case for case in cases if case.state in (State.PREEMPTING, State.BLOCKED))
    wanted = {victim.uid for case in under_way for victim in case.victims}
    spared = [
        each for each in reservations if bears_marks(each) and not (each.uid in wanted or each.terminating)
    ]
    undoing = filter(None, (marking(each, None) for each in spared))
    return Agenda(tuple(cases), (*undoing, *(move for case in cases for move in case.moves)))


def _serving_order(reservation: Reservation) -> tuple[int, bool, float, str]:
    """Among equals, room stays with the one that it is being made for."""
    priority = reservation.priority or 0
    return (-priority, not reservation.recorded_plan, reservation.created_at, reservation.uid)


class _Turn:
    def __init__(
        self,
        reservation: Reservation,
        preemptor: Preemptor,
        cluster: Cluster,
        draft: Draft,
        action: Literal["Report", "Label", "Evict"],
    ) -> None:
        self._reservation, self._preemptor, self._action = reservation, preemptor, action
        self._cluster, self._draft, self._at = cluster, draft, draft.attempt.at

    def take(self) -> Steps[Case]:
        try:
            record = None if self._action == "Report" else read_record(self._reservation)
        except Unreadable:
            return Case(self._reservation, State.UNREADABLE_PLAN)
        if unchecked := self._unchecked(record.node if record and record.ended is None else ""):
            return Case(self._reservation, State.UNCHECKED, moves=self._ending(record), unchecked=unchecked)

        free = room_from(self._preemptor, self._draft, record.node, ()) if record else None
        if free is None:
            free = yield from free_room(self._preemptor, self._draft)
        # A plan under way gives way to room that is there, but not to every pod that is leaving elsewhere.
        under_way = record is not None and record.ended is None and (free is None or free.victims)
        if record and under_way and (case := self._carry_on(record)):
            return case
        if free is not None:
            return Case(self._reservation, State.HAS_ROOM, free, self._ending(record))
        if record is not None:
            until = self._ended(record).cool_down_ends
            if self._at < until:
                return Case(self._reservation, State.COOLING_DOWN, moves=self._ending(record), until=until)
        return (yield from self._begin(0 if record is None else record.earlier_sets + 1))

    def _begin(self, earlier_sets: int) -> Steps[Case]:
        attempt = self._draft.attempt
        attempt.blocked.clear()
        choice = yield from cheapest_room(self._preemptor, self._draft, self._action == "Evict")
        if choice is None:
            counts = Counter(reason for uid, reason in attempt.blocked.items() if uid not in attempt.allies)
            del counts[Reason.KIND_MISMATCH]
            return Case(self._reservation, State.NO_PLAN, blocked=dict(sorted(counts.items())))
        if not live(choice.victims):  # its node was away, registering anew, when free room was sought
            return Case(self._reservation, State.HAS_ROOM, choice)
        if unchecked := self._unchecked(choice.node):
            return Case(self._reservation, State.UNCHECKED, unchecked=unchecked)
        return self._noted(Case(self._reservation, State.PREEMPTING, choice), earlier_sets)

    def _unchecked(self, node: str) -> tuple[str, ...]:
        return tuple(sorted(self._cluster.unchecked(self._reservation, node)))

    def _noted(self, case: Case, earlier_sets: int) -> Case:
        if self._action == "Report":
            return replace(case, state=State.PLANNED)
        assert case.choice is not None
        pods = tuple(pod.uid for pod in case.owners) if self._action == "Evict" else ()
        record = PlanRecord(
            version=1,
            preemptor=self._reservation.uid,
            action=self._action,
            node=case.choice.node,
            victims=tuple(victim.uid for victim in case.victims),
            began=moment(self._at),
            pods=pods,
            spare=len(pods) + 1 if self._action == "Evict" else 0,
            earlier_sets=earlier_sets,
        )
        return replace(case, moves=(Note(self._reservation, record),))

    def _carry_on(self, record: PlanRecord) -> Case | None:
        """None if the plan is over: done, or no longer allowed, or no longer enough."""
        evicting = self._action == "Evict"
        choice = room_from(self._preemptor, self._draft, record.node, set(record.victims))
        if choice is None or not live(choice.victims):
            return None
        case = Case(self._reservation, State.PREEMPTING, choice)
        overdue = self._at > record.began.timestamp() + PATIENCE_SECONDS
        if limit := overdrawn(choice, self._draft, evicting):
            # A budget recovers by itself, and its status may show an eviction before the pod does.
            may_wait = limit.reason is Reason.DISRUPTION_BUDGET and not overdue
            return replace(case, state=State.BLOCKED) if may_wait else None
        if record.action != self._action:
            return self._noted(case, record.earlier_sets)
        if evicting and overdue and case.owners:
            return None
        if marks := tuple(
            filter(None, (marking(each, self._reservation, evicting) for each in case.victims))
        ):
            return replace(case, moves=marks)
        return self._evict(case, record) if evicting else case

    def _evict(self, case: Case, record: PlanRecord) -> Case | None:
        assert case.choice is not None
        listed = set(record.pods)
        if late := [pod.uid for pod in case.owners if pod.uid not in listed]:
            if len(late) > record.spare:
                return None  # Closing has not worked, and evicting would go on for ever.
            amended = replace(record, pods=(*record.pods, *late), spare=record.spare - len(late))
            return replace(case, moves=(Note(self._reservation, amended),))
        if case.owners:
            return replace(case, moves=(Evict(self._reservation, case.victims, case.owners),))
        # The victims go last and together: until then they hold the room against everyone else.
        uids = {victim.uid for victim in case.victims}
        if any(held.owners for held in self._draft.views[case.choice.node].held if held.occupant.uid in uids):
            return case
        return replace(case, moves=tuple(Delete(victim, self._reservation) for victim in case.victims))

    def _ended(self, record: PlanRecord) -> PlanRecord:
        return record if record.ended else replace(record, ended=moment(self._at))

    def _ending(self, record: PlanRecord | None) -> tuple[Move, ...]:
        return () if record is None or record.ended else (Note(self._reservation, self._ended(record)),)

"""Where a preemptor stands, and the writes that come next. Each holds the objects as they were judged."""

import math
from enum import StrEnum

from webhook.model.meta import Record
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.preemption.planner.plan import Plan
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reconcile.reservation_record import ReservationRecord
from webhook.preemption.victim import Victim


class State(StrEnum):
    """Why a preemptor is still waiting."""

    GANG_INCOMPLETE = "GangIncomplete"
    HAS_ROOM = "HasRoom"
    UNEXPLAINED = "Unexplained"
    PLANNED = "Planned"
    PREEMPTING = "Preempting"
    BLOCKED = "Blocked"
    CANCELLED = "Cancelled"
    COOLING_DOWN = "CoolingDown"
    PAUSED = "Paused"
    NO_PLAN = "NoPlan"
    NOT_ALLOWED = "NotAllowed"
    UNCHECKED = "Unchecked"
    UNREADABLE_PLAN = "UnreadablePlan"


class DryRun(Record):
    """One pod that cannot go would make the others' evictions needless."""

    victims: tuple[Victim, ...]


class Nominate(Record):
    """Writes each pod's `nominated_node` and `recorded_plan`. With no node, clears the nomination."""

    pods: tuple[Pod, ...]


class Evict(Record):
    """Evicts pods, whole gangs, and the owners of Reservations."""

    victims: tuple[Victim, ...]


class RecordPlan(Record):
    """Stores a plan on a Reservation, or with None removes it."""

    subject: Reservation
    record: ReservationRecord | None


class Label(Record):
    """Marks a victim Reservation, or takes the marks off."""

    subject: Reservation
    labels: dict[str, str | None]
    """None removes a label."""
    marking: bool


class Delete(Record):
    """Deletes a victim Reservation."""

    subject: Reservation


class Hold(Record):
    """Taints a node for one Reservation, by its UID, or with None takes the taint off."""

    node: str
    holder: str | None


class Tolerate(Record):
    """Lets a Reservation onto the node held for it. It is the one change that makes koord-scheduler retry."""

    subject: Reservation


Action = DryRun | Nominate | Evict | RecordPlan | Label | Delete | Hold | Tolerate


class Decision(Record):
    """The outcome of one look at a pod, a gang or a Reservation."""

    preemptors: tuple[Preemptor, ...]
    state: State
    plan: Plan | None = None
    actions: tuple[Action, ...] = ()
    """In order. Each is taken only if those before it were."""
    until: float = math.inf
    """When it has to be looked at again, even if nothing happens."""
    began: float = 0
    """When its plan did, which tells one plan from the next."""
    room_since: float | None = None
    """Since when only the scheduler has been waited for."""
    cause: str = ""
    """Why the plan was cancelled, or is blocked."""
    fruitless: bool = False

    @property
    def nominees(self) -> tuple[Pod, ...]:
        return tuple(pod for each in self.actions if isinstance(each, Nominate) for pod in each.pods)

    @property
    def victims(self) -> tuple[Victim, ...]:
        """Those that its actions evict."""
        return tuple(victim for each in self.actions if isinstance(each, Evict) for victim in each.victims)

    @property
    def overrides(self) -> bool:
        return bool(self.preemptors) and all(each.overrides for each in self.preemptors)

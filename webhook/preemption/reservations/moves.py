"""The writes that Reservation preemption is made of. Each holds the objects as they were when judged."""

from webhook.model.meta import Record
from webhook.model.names import SOFT_EVICTION
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.preemption.reservations.plan_record import PlanRecord

PREEMPTED_BY = "podrank.io/preempted-by"
"""The preemptor's UID. It says that the soft-eviction label is podrank's, and outlives the preemptor."""
CLOSED = "podrank.io/closed"
"""Says that it was podrank that set `spec.unschedulable`."""


class Note(Record):
    subject: Reservation
    record: PlanRecord


class Mark(Record):
    subject: Reservation
    preemptor: Reservation | None
    """None when the marks come off."""
    labels: dict[str, str | None]
    """None removes a label."""


class Evict(Record):
    subject: Reservation
    victims: tuple[Reservation, ...]
    pods: tuple[Pod, ...]


class Delete(Record):
    subject: Reservation
    preemptor: Reservation


Move = Note | Mark | Evict | Delete


def bears_marks(reservation: Reservation) -> bool:
    return PREEMPTED_BY in reservation.own_labels or CLOSED in reservation.own_labels


def marking(victim: Reservation, preemptor: Reservation | None, close: bool = False) -> Mark | None:
    """What it takes to mark a victim or, with no preemptor, to undo that. Others' marks stay as they are."""
    labels = victim.own_labels
    wanted: dict[str, str | None] = {PREEMPTED_BY: None, CLOSED: None}
    if SOFT_EVICTION not in labels or (PREEMPTED_BY in labels and labels[SOFT_EVICTION] == "true"):
        wanted[SOFT_EVICTION] = "true" if preemptor else None
        wanted[PREEMPTED_BY] = preemptor.uid if preemptor else None
    if close and (not victim.closed or CLOSED in labels):
        wanted[CLOSED] = "true"
    changes = {key: value for key, value in wanted.items() if labels.get(key) != value}
    return Mark(victim, preemptor, changes) if changes else None

"""The guards of Koordinator Reservations, and of the pods inside them."""

from webhook.model import names
from webhook.model.reservation import Reservation
from webhook.preemption.guards.framework import Guard
from webhook.preemption.guards.protection import Unreadable
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.victim import Victim


class KindMismatch(Guard):
    """Keeps pods from Reservations, and by default Reservations from pods."""

    reason = Reason.KIND_MISMATCH
    overridable = False
    keeps_members = False

    def keeps(self, preemptor: Preemptor, victim: Victim, at: float) -> bool:
        if isinstance(preemptor.subject, Reservation):
            return not isinstance(victim.subject, Reservation)
        return isinstance(victim.subject, Reservation) and not preemptor.reservations.pods_may_preempt

    def explain(self, preemptor: Preemptor, victim: Victim, at: float) -> str:
        if isinstance(preemptor.subject, Reservation):
            return "A Reservation may preempt only other Reservations."
        return "A pod may not preempt a Reservation unless the policy sets reservations.podsMayPreempt."


class _OfReservations(Guard):
    """A guard on a victim that is a Reservation."""

    overridable = False
    keeps_members = False

    def concerns(self, preemptor: Preemptor) -> bool:
        return isinstance(preemptor.subject, Reservation) or preemptor.reservations.pods_may_preempt


class ReservationHasNoPriority(_OfReservations):
    """As in Koordinator, a Reservation with no priority ranks highest."""

    reason = Reason.RESERVATION_HAS_NO_PRIORITY

    def keeps(self, preemptor: Preemptor, victim: Victim, at: float) -> bool:
        return not victim.has_priority

    def explain(self, preemptor: Preemptor, victim: Victim, at: float) -> str:
        subject = victim.subject
        if subject.parse_error:
            return Unreadable().explain(preemptor, victim, at)
        return (
            f"{subject.ref} has no priority, so it ranks highest; give its template a priorityClassName or "
            f"the label {names.TIER}, or put a whole number in the label {names.RESERVATION_PRIORITY}."
        )


class ReservationNotMarked(_OfReservations):
    """A Reservation takes its owners with it, so a low priority alone does not make it preemptible."""

    reason = Reason.RESERVATION_NOT_MARKED

    def keeps(self, preemptor: Preemptor, victim: Victim, at: float) -> bool:
        subject = victim.subject
        return isinstance(subject, Reservation) and preemptor.reservations.require_mark and not subject.marked

    def explain(self, preemptor: Preemptor, victim: Victim, at: float) -> str:
        return f'{victim.subject.ref} is not marked preemptible; label it {names.PREEMPTIBLE}: "true".'


class ReservedCapacity(Guard):
    """Keeps a Reservation that holds nothing, and a pod whose room would go back to its Reservation."""

    reason = Reason.FREES_NOTHING
    keeps_members = False

    def keeps(self, preemptor: Preemptor, victim: Victim, at: float) -> bool:
        if victim.inside is not None:
            return victim.inside.holds_capacity(at) and not preemptor.can_use(victim.inside)
        return isinstance(victim.subject, Reservation) and not victim.subject.holds_capacity(at)

    def explain(self, preemptor: Preemptor, victim: Victim, at: float) -> str:
        name = victim.subject.ref
        if victim.inside is not None:
            return (
                f"{name} gives its room back to {victim.inside.ref}, so only a pod that can use that gains."
            )
        return f"{name} holds no capacity: it has expired, or is not Available on a node."

"""Objects that ask to stay, or that might."""

from webhook.model.group import PodGroup
from webhook.model.reservation import Reservation
from webhook.preemption.guards.framework import PermanentGuard
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.victim import Victim


class Protection(PermanentGuard):
    """Keeps what has a protection label, where its namespace's rule allows that."""

    reason = Reason.PROTECTED

    def covers(self, victim: Victim) -> bool:
        subject, policy = victim.subject, victim.policy
        if isinstance(subject, PodGroup) or not subject.protection:
            return False
        return isinstance(subject, Reservation) or (policy is not None and policy.rule.allow_protection)

    def explain(self, preemptor: Preemptor, victim: Victim, at: float) -> str:
        subject = victim.subject
        assert not isinstance(subject, PodGroup)
        return f"{subject.ref} is protected by {subject.protection}; remove that to let it be preempted."


class Unreadable(PermanentGuard):
    """Keeps an object that cannot be read: its labels and its rank are unknown."""

    reason = Reason.PROTECTED
    overridable = False

    def covers(self, victim: Victim) -> bool:
        return bool(victim.subject.parse_error)

    def explain(self, preemptor: Preemptor, victim: Victim, at: float) -> str:
        subject = victim.subject
        return f"{subject.ref} cannot be read, so it is kept until it is corrected: {subject.parse_error}."

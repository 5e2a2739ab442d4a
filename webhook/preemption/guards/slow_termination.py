"""A terminating pod is room only if it will soon have gone."""

from webhook.preemption.guards.framework import Guard
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.victim import Victim

SOON_SECONDS = 120
"""Four times the default grace period. A preemptor should not wait out another's slow shutdown."""
OVERDUE_SECONDS = 30
"""Past its grace period by this much, a pod is stuck: on a finalizer, or on a node that is lost."""


class SlowTermination(Guard):
    """Leaves a pod that is going, but not soon, in the way. So too a Reservation with a stuck owner."""

    reason = Reason.FREES_NOTHING
    overridable = False
    keeps_members = False
    keeps_terminating = True

    def keeps(self, preemptor: Preemptor, victim: Victim, at: float) -> bool:
        if (due := victim.leaves_at) is not None:
            return due - at > SOON_SECONDS or is_stuck(victim, at)
        return _is_overdue(victim.owner_leaves_at, at)

    def lapses_at(self, victim: Victim) -> float:
        return (victim.leaves_at or 0) - SOON_SECONDS

    def explain(self, preemptor: Preemptor, victim: Victim, at: float) -> str:
        if victim.leaves_at is None:
            return f"{victim.subject.ref} has an owner that is stuck terminating, so it cannot be emptied."
        left = round(victim.leaves_at - at)
        when = f"has {left}s of its grace period left" if left > 0 else f"is {-left}s overdue"
        return f"{victim.subject.ref} is being deleted but {when}, so its room is not counted on."


def is_stuck(victim: Victim, at: float) -> bool:
    return _is_overdue(victim.leaves_at, at)


def _is_overdue(due: float | None, at: float) -> bool:
    return due is not None and at - due > OVERDUE_SECONDS

"""A priority that podrank gave counts only against namespaces that opted in too."""

from webhook.model import names
from webhook.model.reservation import Reservation
from webhook.preemption.guards.framework import Guard
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.victim import Victim


class OptIn(Guard):
    """Keeps other namespaces' pods from a tier. A pod of negative priority is there to be evicted."""

    reason = Reason.NOT_OPTED_IN
    keeps_members = False

    def concerns(self, preemptor: Preemptor) -> bool:
        return preemptor.from_tier

    def keeps(self, preemptor: Preemptor, victim: Victim, at: float) -> bool:
        return victim.policy is None and victim.effective >= 0 and not isinstance(victim.subject, Reservation)

    def explain(self, preemptor: Preemptor, victim: Victim, at: float) -> str:
        return (
            f"The namespace of {victim.subject.ref} has not opted in, which keeps it from a preemptor whose "
            f'priority comes from a tier; label it {names.OPT_IN}: "true".'
        )

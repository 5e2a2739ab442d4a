"""The preemptor must be allowed to preempt at all."""

from webhook.model import names
from webhook.model.reservation import Reservation
from webhook.preemption.guards.framework import Guard
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.victim import Victim


class PreemptionPolicy(Guard):
    """Keeps everyone from a preemptor whose policy is Never."""

    reason = Reason.PREEMPTOR_MAY_NOT_PREEMPT
    overridable = False
    keeps_members = False
    keeps_terminating = True

    def concerns(self, preemptor: Preemptor) -> bool:
        return not preemptor.may_preempt

    def keeps(self, preemptor: Preemptor, victim: Victim, at: float) -> bool:
        return not (preemptor.may_preempt_placeholders and (victim.effective < 0 or victim.terminating))

    def explain(self, preemptor: Preemptor, victim: Victim, at: float) -> str:
        return why_it_may_not_preempt(preemptor)


def why_it_may_not_preempt(preemptor: Preemptor) -> str:
    subject = preemptor.subject
    if subject.parse_error or (preemptor.job and preemptor.job.unreadable):
        error = subject.parse_error or "its PodGroup cannot be read"
        return f"{subject.ref} may not preempt until it is corrected: {error}."
    if isinstance(subject, Reservation):
        return f'{subject.ref} may preempt only with a priority and the label {names.CAN_PREEMPT}: "true".'
    return (
        f"{subject.ref} has the preemption policy Never; where its namespace's rule allows, the label "
        f"{names.PREEMPTION_POLICY}: {names.PREEMPT} changes that, as does listing its class under "
        "preemptionPolicy.preempting in the policy."
    )

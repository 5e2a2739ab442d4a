"""For each verdict, a sentence that a person can act on."""

import math

from webhook.model import names
from webhook.model.group import UNKNOWN_MINIMUM, PodGroup
from webhook.model.reservation import Reservation
from webhook.preemption.judging.limits import BudgetLimit, Gang, Limit
from webhook.preemption.judging.occupant import Occupant
from webhook.preemption.judging.preemptor import Preemptor
from webhook.preemption.judging.reasons import Reason
from webhook.preemption.judging.verdicts import Verdict, job_priorities


def message(preemptor: Preemptor, verdict: Verdict, at: float) -> str:
    victim = verdict.victim
    name = victim.subject.ref
    match verdict.reason:
        case Reason.PREEMPTOR_MAY_NOT_PREEMPT:
            return why_it_may_not_preempt(preemptor)
        case Reason.TERMINATING:
            return f"{name} is already being deleted, so taking its room costs nothing."
        case Reason.KIND_MISMATCH if isinstance(victim.subject, Reservation):
            return "A pod may not preempt a Reservation unless the policy sets reservations.podsMayPreempt."
        case Reason.KIND_MISMATCH:
            return "A Reservation may preempt only other Reservations."
        case Reason.RESERVATION_HAS_NO_PRIORITY | Reason.PROTECTED if victim.parse_error:
            return f"{name} cannot be read, so it is kept until it is corrected: {victim.parse_error}."
        case Reason.RESERVATION_HAS_NO_PRIORITY:
            return (
                f"{name} has no priority, so it ranks highest; set spec.template.spec.priority "
                f"or a whole number in the label {names.RESERVATION_PRIORITY}."
            )
        case Reason.RESERVATION_NOT_MARKED:
            return f'{name} is not marked preemptible; label it {names.PREEMPTIBLE}: "true".'
        case Reason.NOT_LOWER_PRIORITY:
            return f"{name} {_comparison(preemptor, victim, 'not below')}; a victim must be strictly lower."
        case Reason.FREES_NOTHING if victim.inside is not None:
            return f"{name} would give its room back to {victim.inside.ref}, which the preemptor cannot use."
        case Reason.FREES_NOTHING:
            return f"{name} holds no capacity: it has expired, or is not Available on a node."
        case Reason.NOT_OPTED_IN:
            return (
                f"The preemptor's priority comes from a tier, and the namespace of {name} has not opted in; "
                f'label it {names.OPT_IN}: "true".'
            )
        case Reason.SYSTEM_CRITICAL:
            return (
                f"{_guarded(victim, verdict.reason)[0]} is in {names.SYSTEM_NAMESPACE} or has a system class."
            )
        case Reason.PROTECTED:
            who, label = _guarded(victim, verdict.reason)
            return f"{who} is protected by {label}; remove that to let it be preempted."
        case Reason.MIN_RUNTIME if math.isinf(victim.safe_until):
            return f"{name} has a minimum runtime, and no timestamp to show that it has had it."
        case Reason.MIN_RUNTIME:
            return f"{name} has {math.ceil(victim.safe_until - at)}s of its minimum runtime left."
        case Reason.GANG_MINIMUM | Reason.DISRUPTION_BUDGET:
            return f"Evicting {name} {_overdraft(verdict.limit)}."
        case Reason.LOWER_PRIORITY if preemptor.ignores_priority:
            return f"Nothing guards {name}."
        case Reason.LOWER_PRIORITY:
            waived = "the preemptor overrides every guard" if preemptor.overrides else "nothing guards it"
            return f"{name} {_comparison(preemptor, victim, 'below')}, and {waived}."


def why_it_may_not_preempt(preemptor: Preemptor) -> str:
    subject = preemptor.subject
    if subject.parse_error or (preemptor.job and preemptor.job.unreadable):
        flaw = subject.parse_error or "its PodGroup cannot be read"
        return f"{subject.ref} may not preempt until it is corrected: {flaw}."
    if isinstance(subject, Reservation):
        return f'{subject.ref} may preempt only with a priority and the label {names.CAN_PREEMPT}: "true".'
    return (
        f"{subject.ref} has the preemption policy Never; where its namespace's rule allows, "
        f"the label {names.PREEMPTION_POLICY}: {names.PREEMPT} changes that."
    )


def _comparison(preemptor: Preemptor, victim: Occupant, relation: str) -> str:
    if jobs := job_priorities(preemptor, victim):
        return f"has job priority {jobs[1]}, {relation} the preemptor's {jobs[0]}"
    return f"has priority {_priority(victim)}, {relation} the preemptor's {_priority(preemptor)}"


def _priority(party: Preemptor | Occupant) -> str:
    return (
        str(party.stored)
        if party.stored == party.effective
        else f"{party.effective} (stored as {party.stored})"
    )


def _guarded(victim: Occupant, guard: Reason) -> tuple[str, str]:
    """Who has the guard, which may be one of the victim's pods, and the label that protects them."""
    pod = next((pod for pod in victim.pods if pod.guard is guard), None)
    subject = (pod or victim).subject
    who = f"{subject.ref}, which would go with {victim.subject.ref}," if pod else str(subject.ref)
    return who, "" if isinstance(subject, PodGroup) else subject.protection


def _overdraft(limit: Limit | None) -> str:
    left = max(limit.left, 0) if limit else 0
    if isinstance(limit, BudgetLimit):
        return f"would overdraw PodDisruptionBudget {limit.budget.name}, which allows {left} in all"
    assert isinstance(limit, Gang)
    if limit.minimum == UNKNOWN_MINIMUM:
        return f"could break gang {limit.key[2]}, whose minimum cannot be read; correct it"
    return f"would take gang {limit.key[2]} below its minimum of {limit.minimum}; it can spare {left}"

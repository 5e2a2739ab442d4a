"""May this preemptor evict that victim?"""

from collections.abc import Sequence

from webhook.model.meta import Record
from webhook.model.reservation import Reservation
from webhook.preemption.judging.limits import Limit, Spending
from webhook.preemption.judging.occupant import Occupant, eviction_order
from webhook.preemption.judging.preemptor import Preemptor
from webhook.preemption.judging.reasons import Reason


class Verdict(Record):
    victim: Occupant
    reason: Reason
    limit: Limit | None = None
    """The gang or budget that refused."""


def refusal(preemptor: Preemptor, victim: Occupant, at: float) -> Reason | None:
    """Every test but gangs and budgets, which depend on who else goes."""
    if not preemptor.may_preempt:
        return Reason.PREEMPTOR_MAY_NOT_PREEMPT
    if victim.terminating:
        return None
    subject = victim.subject
    if isinstance(subject, Reservation):
        if reason := _reservation_refusal(preemptor, subject):
            return reason
    elif isinstance(preemptor.subject, Reservation):
        return Reason.KIND_MISMATCH
    if victim.parse_error:
        return Reason.PROTECTED
    if not outranks(preemptor, victim):
        return Reason.NOT_LOWER_PRIORITY
    if preemptor.overrides:
        return None
    if isinstance(subject, Reservation) and not subject.holds_capacity(at):
        return Reason.FREES_NOTHING
    if (
        victim.inside is not None
        and victim.inside.holds_capacity(at)
        and not preemptor.can_use(victim.inside)
    ):
        return Reason.FREES_NOTHING
    if preemptor.from_tier and not victim.opted_in:
        return Reason.NOT_OPTED_IN
    if victim.guard is not None:
        return victim.guard
    return Reason.MIN_RUNTIME if at < victim.safe_until else None


def _reservation_refusal(preemptor: Preemptor, victim: Reservation) -> Reason | None:
    if not isinstance(preemptor.subject, Reservation) and not preemptor.reservations.pods_may_preempt:
        return Reason.KIND_MISMATCH
    if victim.priority is None:
        return Reason.RESERVATION_HAS_NO_PRIORITY
    if preemptor.reservations.require_mark and not victim.marked:
        return Reason.RESERVATION_NOT_MARKED
    return None


def job_priorities(preemptor: Preemptor, victim: Occupant) -> tuple[int, int] | None:
    """The preemptor's and the victim's, or None where their own priorities are compared instead."""
    if preemptor.job is None or (victim.job is not None and victim.job.key == preemptor.job.key):
        return None
    return preemptor.job.priority, victim.job.priority if victim.job else max(victim.stored, victim.effective)


def outranks(preemptor: Preemptor, victim: Occupant) -> bool:
    if preemptor.ignores_priority:
        return True
    if preemptor.job is not None and (jobs := job_priorities(preemptor, victim)):
        return jobs[1] < jobs[0]
    # The scheduler obeys stored priorities, and podrank's own view is the effective ones: both must agree.
    return victim.stored < preemptor.stored and victim.effective < preemptor.effective


def judge(preemptor: Preemptor, victims: Sequence[Occupant], at: float) -> list[Verdict]:
    """As a set, in which the least important use up gangs and budgets first. Answers in the order given."""
    spending = Spending()
    verdicts: dict[int, Verdict] = {}
    last: Verdict | None = None
    for position in sorted(range(len(victims)), key=lambda position: eviction_order(victims[position])):
        # A victim that is named twice goes only once.
        if last is None or last.victim.subject != victims[position].subject:
            last = _judge_next(preemptor, victims[position], spending, at)
        verdicts[position] = last
    return [verdicts[position] for position in range(len(victims))]


def _judge_next(preemptor: Preemptor, victim: Occupant, spending: Spending, at: float) -> Verdict:
    if reason := refusal(preemptor, victim, at):
        return Verdict(victim, reason)
    if victim.terminating:
        return Verdict(victim, Reason.TERMINATING)
    if not preemptor.overrides and (limit := spending.exceeded(victim.limits)):
        return Verdict(victim, limit.reason, limit)
    spending.spend(victim.limits)
    return Verdict(victim, Reason.LOWER_PRIORITY)

"""A victim must be strictly lower than its preemptor."""

from webhook.preemption.guards.framework import Guard
from webhook.preemption.jobs import Job, is_batch_scheduler
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.victim import Victim


class Priority(Guard):
    """Compares two jobs, or else two pods."""

    reason = Reason.NOT_LOWER_PRIORITY
    overridable = False
    keeps_members = False

    def concerns(self, preemptor: Preemptor) -> bool:
        return not preemptor.ignores_priority

    def keeps(self, preemptor: Preemptor, victim: Victim, at: float) -> bool:
        if preemptor.job is not None and (jobs := _job_priorities(preemptor, victim)):
            return jobs[1] >= jobs[0]
        # The scheduler obeys stored priorities, and podrank's view is the effective ones: both must agree.
        return (
            victim.effective >= preemptor.effective
            or victim.stored >= preemptor.stored
            or (preemptor.ranked_by_qos and victim.names_own_class)
        )

    def explain(self, preemptor: Preemptor, victim: Victim, at: float) -> str:
        name = victim.subject.ref
        if preemptor.ranked_by_qos and victim.names_own_class and victim.effective < preemptor.effective:
            return f"{name} names a PriorityClass, and the preemptor's tier is only guessed from its QoS."
        return f"{name} {comparison(preemptor, victim, 'not below')}; a victim must be strictly lower."


def comparison(preemptor: Preemptor, victim: Victim, relation: str) -> str:
    if jobs := _job_priorities(preemptor, victim):
        return f"has job priority {jobs[1]}, {relation} the preemptor's {jobs[0]}"
    return f"has priority {_priority(victim)}, {relation} the preemptor's {_priority(preemptor)}"


def _job_priorities(preemptor: Preemptor, victim: Victim) -> tuple[int, int] | None:
    """The preemptor's and the victim's, or None where their own priorities are compared instead."""
    ours, theirs = preemptor.job, _job(victim, preemptor)
    if ours is None or (theirs is not None and theirs.key == ours.key):
        return None
    return ours.priority, theirs.priority if theirs else max(victim.stored, victim.effective)


def _job(victim: Victim, preemptor: Preemptor) -> Job | None:
    """The preemptor's own scheduler compares jobs, whatever it is called."""
    if victim.job is None:
        return None
    schedulers = {each.pod.ask.scheduler for each in victim.pods} - {preemptor.pod.ask.scheduler}
    return victim.job if all(map(is_batch_scheduler, schedulers)) else None


def _priority(party: Preemptor | Victim) -> str:
    same = party.stored == party.effective
    return str(party.stored) if same else f"{party.effective} (stored as {party.stored})"

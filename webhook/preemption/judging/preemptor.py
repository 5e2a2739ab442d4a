"""The one who needs room."""

from webhook.model import names
from webhook.model.meta import Record
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.policy.effective import effective_priority
from webhook.policy.ranker import Ranker
from webhook.policy.schema import ReservationsSection
from webhook.preemption.judging.jobs import Job


class Preemptor(Record):
    subject: Pod | Reservation
    stored: int
    effective: int
    may_preempt: bool
    reservations: ReservationsSection
    job: Job | None = None
    """Set where jobs are compared instead of pods."""
    from_tier: bool = False
    overrides: bool = False
    """It is so important that no guard stands in its way."""
    ignores_priority: bool = False
    """Volcano's reclaim takes back a queue's share, whoever is using it."""

    def can_use(self, reservation: Reservation) -> bool:
        return isinstance(self.subject, Pod) and reservation.welcomes(self.subject)


def overrides(pod: Pod, ranker: Ranker) -> bool:
    """Needs nothing from the cluster, so that a system pod can preempt while the cache is down."""
    return pod.priority is not None and pod.priority >= ranker.policy.victims.override_priority


def pod_preemptor(pod: Pod, ranker: Ranker, job: Job | None = None) -> Preemptor:
    rank, policy = effective_priority(pod, ranker), ranker.policy
    if not policy.jobs.enable_preemptable:
        job = None
    return Preemptor(
        pod,
        rank.stored,
        rank.effective,
        may_preempt=rank.preemption_policy != names.NEVER
        and not pod.parse_error
        and not (job and job.unreadable),
        reservations=policy.reservations,
        job=job,
        from_tier=job.from_tier if job else rank.from_tier,
        overrides=rank.stored >= policy.victims.override_priority,
    )


def reservation_preemptor(reservation: Reservation, ranker: Ranker) -> Preemptor:
    priority = names.INT32_MAX if reservation.priority is None else reservation.priority
    return Preemptor(reservation, priority, priority, reservation.may_preempt, ranker.policy.reservations)

"""The pod or Reservation that needs room."""

import math

import msgspec
from msgspec.structs import replace

from webhook.model import names
from webhook.model.meta import Record
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.policy.effective import effective_priority
from webhook.policy.ranker import Ranker
from webhook.policy.schema import ReservationsSection
from webhook.preemption.jobs import Job


class Preemptor(Record):
    """A pod or Reservation, with its rank and rights under today's policy."""

    subject: Pod | Reservation
    pod: Pod
    """What has to fit: the subject, or the pod that a Reservation's template describes."""
    stored: int
    effective: int
    may_preempt: bool
    reservations: ReservationsSection
    job: Job | None = None
    """Set where jobs are compared instead of pods."""
    from_tier: bool = False
    ranked_by_qos: bool = False
    may_preempt_placeholders: bool = False
    """Its Never is only a default, which must not keep it from pods of negative priority."""
    overrides: bool = False
    """It is so important that no guard stands in its way."""
    ignores_priority: bool = False
    """Volcano's reclaim takes back a queue's share, whoever is using it."""

    @property
    def ceiling(self) -> float:
        """No victim's own priority reaches this. Between jobs, pods' priorities do not count."""
        if not self.may_preempt:
            return min(0, self.effective) if self.may_preempt_placeholders else -math.inf
        return math.inf if self.job or self.ignores_priority else self.effective

    def can_use(self, reservation: Reservation) -> bool:
        return isinstance(self.subject, Pod) and reservation.welcomes(self.subject)

    def equivalence_key(self) -> bytes:
        """Equal for two preemptors that get the same plan. It leaves out only what no rule may read."""
        pod = replace(
            self.pod,
            name="",
            uid="",
            scheduled_at=None,
            nominated_node="",
            recorded_plan=None,
        )
        return msgspec.json.encode((self.subject.ref.kind, replace(self, subject=pod, pod=pod)))


def overrides(pod: Pod, ranker: Ranker) -> bool:
    """Needs nothing from the cluster, so that a system pod can preempt while the cache is down."""
    return pod.priority is not None and pod.priority >= ranker.policy.victims.override_priority


def pod_preemptor(pod: Pod, ranker: Ranker, job: Job | None = None) -> Preemptor:
    rank, policy = effective_priority(pod, ranker), ranker.policy
    if not policy.jobs.enable_preemptable:
        job = None
    readable = not pod.parse_error and not (job and job.unreadable)
    return Preemptor(
        pod,
        pod,
        rank.stored,
        rank.effective,
        may_preempt=readable and rank.preemption_policy != names.NEVER,
        reservations=policy.reservations,
        job=job,
        from_tier=job.from_tier if job else rank.from_tier,
        ranked_by_qos=rank.ranked_by_qos and job is None,
        may_preempt_placeholders=readable and rank.never_by_default,
        overrides=rank.stored >= policy.victims.override_priority,
    )


def any_preemptor(reservations: ReservationsSection) -> Preemptor:
    """Stands for whoever outranks a victim, for asking what else would keep it."""
    pod, priority = Pod("", "", "", {}), names.HIGHEST_USER_PRIORITY
    rights = replace(reservations, pods_may_preempt=True)
    return Preemptor(pod, pod, priority, priority, True, rights, from_tier=True, ignores_priority=True)


def reservation_priority(reservation: Reservation, ranker: Ranker) -> int | None:
    """The number that it states, else the value of its template's class or tier."""
    if reservation.priority is not None:
        return reservation.priority
    base = next(filter(None, map(ranker.catalog.base, reservation.class_names)), None)
    return None if base is None else base.value


def reservation_preemptor(reservation: Reservation, ranker: Ranker) -> Preemptor:
    priority = reservation_priority(reservation, ranker)
    rank = names.INT32_MAX if priority is None else priority
    may_preempt = reservation.can_preempt and priority is not None
    return Preemptor(reservation, reservation.as_pod(), rank, rank, may_preempt, ranker.policy.reservations)

"""The unit of eviction: a pod, a Reservation with its owners, or a whole gang."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from webhook.model.group import GroupKey, PodGroup
from webhook.model.meta import Record
from webhook.model.names import INT32_MAX
from webhook.model.pod import Pod
from webhook.model.quantity import Resources, add_into, raise_to
from webhook.model.reservation import Reservation
from webhook.policy.ranker import NamespacePolicy
from webhook.preemption.jobs import Job
from webhook.preemption.reasons import Reason

Subject = Pod | Reservation | PodGroup


class BudgetKey(NamedTuple):
    """Names a number of pods that may still go: part of a PodDisruptionBudget, or a gang's surplus."""

    reason: Reason
    namespace: str
    name: str
    pool: str
    """Which of the object's pods it counts."""


class Victim(Record):
    """A possible victim, with what the guards read worked out once."""

    subject: Subject
    uid: str
    node: str
    stored: int
    effective: int
    frees: Resources
    """On `node`."""
    started_at: float = math.inf
    policy: NamespacePolicy | None = None
    """None where the namespace has not opted in."""
    job: Job | None = None
    names_own_class: bool = False
    has_priority: bool = True
    nominated: bool = False
    """It only waits for `node`."""
    terminating: bool = False
    leaves_at: float | None = None
    """When it is due to have gone, if it is terminating or is assumed to be evicted."""
    refused_until: float | None = None
    """Set for a while after the API server has refused to evict it."""
    disruptions: tuple[BudgetKey, ...] = ()
    """The budgets that may refuse its eviction, once for each pod that they would lose. Gangs come first."""
    budgets: tuple[BudgetKey, ...] = ()
    """Every PodDisruptionBudget that covers it, even where that is only a preference."""
    gang: GroupKey | None = None
    """Set if the policy lets its gang be evicted whole."""
    size: int = 1
    """The fewest pods that go if it does: more than one in a gang that cannot spare it."""
    inside: Reservation | None = None
    members: "tuple[Victim, ...]" = ()
    """The pods that go with a Reservation or a gang."""
    owner_leaves_at: float | None = None
    """Of a Reservation, which is deleted after its owners: when the first that is terminating is due."""
    permanent_guard: Reason | None = None
    """What keeps it from every preemptor but an override."""

    @property
    def going(self) -> bool:
        """Taking it again costs nothing."""
        return self.leaves_at is not None

    @property
    def is_whole_gang(self) -> bool:
        return isinstance(self.subject, PodGroup)

    @property
    def pod(self) -> Pod:
        assert isinstance(self.subject, Pod)
        return self.subject

    @property
    def pods(self) -> "tuple[Victim, ...]":
        """Itself, or its members."""
        return (self,) if isinstance(self.subject, Pod) else self.members

    @property
    def parts(self) -> "tuple[Victim, ...]":
        """A whole gang's pods; otherwise itself, since a Reservation is on one node."""
        return self.members if self.is_whole_gang else (self,)

    @property
    def strict_budgets(self) -> bool:
        return self.policy is not None and self.policy.disruption_budgets == "Strict"


def eviction_order(victim: Victim) -> tuple[bool, int, int, float, str]:
    """Least important first."""
    return (victim.leaves_at is None, victim.effective, victim.size, -victim.started_at, victim.uid)


def total_requests(victims: Iterable[Victim]) -> dict[str, int]:
    total: dict[str, int] = {}
    for victim in victims:
        add_into(total, victim.frees)
    return total


def reservation_victim(reservation: Reservation, priority: int | None, owners: Sequence[Victim]) -> Victim:
    # The owners use the reserved capacity, so the node is charged the larger of the two, not the sum.
    charge = total_requests(owners)
    raise_to(charge, reservation.requests)
    rank = INT32_MAX if priority is None else priority
    members = _staying(owners)
    due = (pod.leaves_at for pod in owners if pod.terminating and not reservation.terminating)
    return Victim(
        reservation,
        reservation.uid,
        reservation.node,
        rank,
        rank,
        charge,
        reservation.created_at,
        has_priority=priority is not None,
        terminating=reservation.terminating,
        leaves_at=reservation.leaves_at,
        disruptions=_gangs_first(key for pod in members for key in pod.disruptions),
        members=members,
        owner_leaves_at=min(filter(None, due), default=None),
    )


def gang_victim(
    group: PodGroup, pods: Sequence[Victim], policy: NamespacePolicy | None, job: Job | None
) -> Victim:
    """Compared as pods, a gang ranks as its highest member."""
    members, empty = _staying(pods), job.priority if job else 0
    disruptions = (
        key
        for pod in members
        for key in pod.disruptions
        if not (key.reason is Reason.GANG_MINIMUM and pod.gang == group.group_key)
    )
    return Victim(
        group,
        "/".join(group.group_key),
        "",
        max((pod.stored for pod in pods), default=empty),
        max((pod.effective for pod in pods), default=empty),
        {},
        min((pod.started_at for pod in members), default=math.inf),
        policy,
        job,
        names_own_class=any(pod.names_own_class for pod in members),
        disruptions=_gangs_first(disruptions),
        gang=group.group_key,
        size=len(members),
        members=members,
    )


def _staying(pods: Iterable[Victim]) -> tuple[Victim, ...]:
    return tuple(sorted((pod for pod in pods if not pod.terminating), key=eviction_order))


def _gangs_first(keys: Iterable[BudgetKey]) -> tuple[BudgetKey, ...]:
    return tuple(sorted(keys, key=lambda key: key.reason is not Reason.GANG_MINIMUM))

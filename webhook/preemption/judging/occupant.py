"""A possible victim, with all that a verdict needs worked out once."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from webhook.model import names
from webhook.model.group import PodGroup
from webhook.model.meta import Record
from webhook.model.pod import Pod
from webhook.model.quantity import Resources, add_into, raise_to
from webhook.model.requests import HostPort
from webhook.model.reservation import Reservation
from webhook.policy.effective import effective_priority
from webhook.policy.ranker import Ranker
from webhook.preemption.judging.jobs import Job, job_of
from webhook.preemption.judging.ledger import Ledger
from webhook.preemption.judging.limits import BudgetLimit, Gang, Limit
from webhook.preemption.judging.reasons import Reason


class Occupant(Record):
    subject: Pod | Reservation | PodGroup
    uid: str
    stored: int
    effective: int
    frees: Resources
    started_at: float = math.inf
    job: Job | None = None
    ports: tuple[HostPort, ...] = ()
    terminating: bool = False
    going: bool = False
    """Terminating, or promised to a preemptor. Taking it again costs nothing."""
    opted_in: bool = True
    guard: Reason | None = None
    safe_until: float = -math.inf
    limits: tuple[Limit, ...] = ()
    """Those that may refuse its eviction, gangs first."""
    budgets: tuple[BudgetLimit, ...] = ()
    """All that cover it, even where they are only a preference."""
    strict_budgets: bool = False
    inside: Reservation | None = None
    pods: "tuple[Occupant, ...]" = ()
    """For a Reservation or a PodGroup, the pods that would go with it."""
    parse_error: str = ""


def eviction_order(occupant: Occupant) -> tuple[bool, int, float, str]:
    """Least important first."""
    return (not occupant.going, occupant.effective, -occupant.started_at, occupant.uid)


def pod_occupant(
    pod: Pod, ranker: Ranker, ledger: Ledger, inside: Reservation | None, promised: bool
) -> Occupant:
    rank, terms, settings = (
        effective_priority(pod, ranker),
        ranker.namespace_policy(pod.namespace),
        ranker.policy.victims,
    )
    may_protect = terms is not None and terms.rule.allow_protection
    going = pod.terminating or promised
    gang = ledger.gang(pod.membership.group) if pod.membership else None
    budgets = () if going else ledger.budgets_of(pod)
    strict = may_protect and settings.disruption_budgets == "Strict"
    binding: tuple[Limit, ...] = budgets if strict else ()
    if gang is not None and may_protect and settings.gangs != "Ignore":
        binding = (gang, *binding)

    guard = None
    if pod.namespace == names.SYSTEM_NAMESPACE or pod.ask.class_name.startswith(names.SYSTEM_CLASS_PREFIX):
        guard = Reason.SYSTEM_CRITICAL
    elif may_protect and pod.protection:
        guard = Reason.PROTECTED
    safe_until = -math.inf
    if terms is not None and terms.min_runtime:
        safe_until = math.inf if pod.scheduled_at is None else pod.scheduled_at + terms.min_runtime
    return Occupant(
        pod,
        pod.uid,
        rank.stored,
        rank.effective,
        pod.requests,
        pod.started_at,
        job=job_of(gang.group, ranker) if gang else None,
        ports=pod.ports,
        terminating=pod.terminating,
        going=going,
        opted_in=terms is not None,
        guard=guard,
        safe_until=safe_until,
        limits=tuple([limit for limit in binding if limit.costs(pod)]) if binding else (),
        budgets=budgets,
        strict_budgets=strict,
        inside=inside,
        parse_error=pod.parse_error,
    )


def total_requests(pods: Sequence[Occupant]) -> dict[str, int]:
    total: dict[str, int] = {}
    for pod in pods:
        add_into(total, pod.frees)
    return total


def charge_of(reservation: Reservation, owners: Sequence[Occupant]) -> dict[str, int]:
    """The owners use the reserved capacity, so the node is charged the larger of the two, not the sum."""
    charge = total_requests(owners)
    raise_to(charge, reservation.requests)
    return charge


def unused_part(reservation: Reservation, owners: Sequence[Occupant]) -> Reservation:
    """All that a Reservation frees when it goes by itself, since its owners then stay."""
    used = total_requests(owners)
    unused = {name: max(0, amount - used.get(name, 0)) for name, amount in reservation.requests.items()}
    return replace(reservation, requests=unused)


def reservation_occupant(reservation: Reservation, owners: Sequence[Occupant]) -> Occupant:
    priority = names.INT32_MAX if reservation.priority is None else reservation.priority
    ports = (*reservation.ports, *(port for owner in owners for port in owner.ports))
    alone = Occupant(
        reservation,
        reservation.uid,
        priority,
        priority,
        charge_of(reservation, owners),
        reservation.created_at,
        ports=ports,
        terminating=reservation.terminating,
        going=reservation.terminating,
        guard=Reason.PROTECTED if reservation.protection else None,
        parse_error=reservation.parse_error,
    )
    return _with_pods(alone, owners)


def group_occupant(group: PodGroup, members: Sequence[Occupant], ranker: Ranker) -> Occupant:
    """The whole job as one victim. Compared as pods, it ranks as its highest member."""
    job = job_of(group, ranker)
    empty = job.priority if job else 0
    alone = Occupant(
        group,
        "/".join(group.group_key),
        max((member.stored for member in members), default=empty),
        max((member.effective for member in members), default=empty),
        total_requests(members),
        job=job,
        opted_in=ranker.namespace_policy(group.namespace) is not None,
        guard=Reason.SYSTEM_CRITICAL if group.namespace == names.SYSTEM_NAMESPACE else None,
        parse_error=group.parse_error,
    )
    return _with_pods(alone, members)


def _with_pods(whole: Occupant, pods: Sequence[Occupant]) -> Occupant:
    """Whatever guards one of the pods guards the whole."""
    staying = sorted((pod for pod in pods if not pod.terminating), key=eviction_order)
    guards = {whole.guard, *(pod.guard for pod in staying)}
    limits = [limit for pod in staying for limit in pod.limits]
    return replace(
        whole,
        guard=next(
            (reason for reason in (Reason.SYSTEM_CRITICAL, Reason.PROTECTED) if reason in guards), None
        ),
        safe_until=max((pod.safe_until for pod in staying), default=-math.inf),
        limits=tuple(sorted(limits, key=lambda limit: not isinstance(limit, Gang))),
        budgets=tuple(budget for pod in staying if not pod.strict_budgets for budget in pod.budgets),
        pods=tuple(staying),
        parse_error=whole.parse_error or next((pod.parse_error for pod in staying if pod.parse_error), ""),
    )

"""Works out what the guards and the budgets need to know of one pod."""

from msgspec.structs import replace

from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.policy.effective import effective_priority
from webhook.policy.ranker import Ranker
from webhook.preemption.cache.assumed import Assumptions
from webhook.preemption.cache.budgets import BudgetIndex, eviction_pools
from webhook.preemption.cache.gangs import Gang, counts_as_placed, gang_budget
from webhook.preemption.guards import permanent_guard
from webhook.preemption.jobs import job_of
from webhook.preemption.victim import BudgetKey, Victim, total_requests


def pod_victim(
    pod: Pod,
    ranker: Ranker,
    budgets: BudgetIndex,
    assumptions: Assumptions,
    gang: Gang | None,
    inside: Reservation | None,
) -> Victim:
    rank, policy = effective_priority(pod, ranker), ranker.namespace_policy(pod.namespace)
    leaves_at = pod.leaves_at
    if leaves_at is None and pod.uid in assumptions.evicted:
        leaves_at = assumptions.evicted[pod.uid][0].at + pod.grace_seconds
    covering = budgets.covering(pod) if leaves_at is None else ()
    disruptions: list[BudgetKey] = []
    whole, size = None, 1
    if gang and policy and policy.gangs != "Ignore" and leaves_at is None and counts_as_placed(pod):
        leads = pod.membership is not None and pod.membership.leader
        disruptions += [gang_budget(gang.key), *([gang_budget(gang.key, leader=True)] if leads else [])]
        whole = gang.key if policy.gangs == "Whole" else None
        size = max(gang.running, 1) if leads or gang.surplus < 1 else 1
    # A Reservation's owners go only through the Eviction API, to which every budget is strict.
    strict = (policy and policy.disruption_budgets == "Strict") or (
        inside and ranker.policy.reservations.action == "Evict"
    )
    if covering and strict:
        disruptions += [key._replace(pool=pool) for key in covering for pool in eviction_pools(pod)]
    victim = Victim(
        pod,
        pod.uid,
        pod.node or pod.nominated_node,
        rank.stored,
        rank.effective,
        pod.requests,
        pod.started_at,
        policy,
        job_of(gang.group, ranker) if gang and gang.declared else None,
        rank.names_own_class,
        nominated=not pod.node,
        terminating=pod.terminating,
        leaves_at=leaves_at,
        refused_until=assumptions.refused[pod.uid][0].until if pod.uid in assumptions.refused else None,
        disruptions=tuple(disruptions),
        budgets=covering,
        gang=whole,
        size=size,
        inside=inside,
    )
    guard = permanent_guard(victim)
    return replace(victim, permanent_guard=guard) if guard else victim


def unused_part(reservation: Reservation, pods: list[Victim]) -> Reservation:
    """All that a Reservation frees when it goes by itself, since its owners then stay."""
    used = total_requests(pod for pod in pods if reservation.is_owned_by(pod.pod))
    unused = {name: max(0, amount - used.get(name, 0)) for name, amount in reservation.requests.items()}
    return replace(reservation, requests=unused)

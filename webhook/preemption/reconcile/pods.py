"""The next step for one unschedulable pod, or for the waiting pods of a gang.

A plan is tried as a dry run, stored with the nominations, and carried out. It ends when the scheduler
binds the pods, or is cancelled: nothing else clears a nomination, and autoscalers add no node for one.
"""

import math
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from webhook.model.meta import Record
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.policy.schema import Policy
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.claims import claims_of
from webhook.preemption.fruitless import BIND_SECONDS, cool_down_seconds, is_excused
from webhook.preemption.guards.slow_termination import OVERDUE_SECONDS, is_stuck
from webhook.preemption.planner.plan import Demand, Plan, plan_for
from webhook.preemption.planner.simulation import Simulation
from webhook.preemption.reconcile.carry_on import dry_run, removal, what_is_left
from webhook.preemption.reconcile.decision import Action, Decision, DryRun, Nominate, State
from webhook.preemption.reconcile.pod_record import PodRecord, read_pod_record
from webhook.preemption.steps import Steps
from webhook.preemption.victim import Victim

UNEXPLAINED_SECONDS = 12
"""Past the scheduler's longest back-off, so it has had a look at room that podrank sees."""
GANG_COMPLETE_SECONDS = 2
"""A gang that states no size is taken to be whole this long after its newest pod's timestamp."""
PROVISION_SECONDS = 600
"""As long as kube-scheduler waits for a volume."""
REFUSED_MEMBER_SECONDS = 300
"""How long to wait for the rest of a gang that is half gone, before turning to other victims."""


class Circumstances(Record):
    """What a decision depends on besides the cluster."""

    policy: Policy
    paused_until: float = -math.inf
    room_since: float | None = None
    """From the last decision on these pods."""


def reconcile_pods(
    demand: Demand, simulation: Simulation, given: Circumstances, among: Collection[str] | None = None
) -> Steps[Decision]:
    """A new plan is sought only `among` these nodes, if any are given."""
    records = {each.pod.uid: record for each in demand.preemptors if (record := read_pod_record(each.pod))}
    under_way = {uid: record for uid, record in records.items() if record.ended is None}
    if given.policy.audits:
        return _cancelled(demand, under_way, simulation.at, "podrank is in Audit mode")
    if under_way:
        return (yield from _carry_on(demand, under_way, simulation, given))
    if 0 < (wait := _complete_at(demand) - simulation.at) <= 2 * GANG_COMPLETE_SECONDS:
        # A longer wait comes of an API server whose clock is ahead.
        return Decision(tuple(demand.preemptors), State.GANG_INCOMPLETE, until=simulation.at + wait)
    return (yield from _begin(demand, records, simulation, given, among))


def _complete_at(demand: Demand) -> float:
    """Evicting for the first few pods of a gang is in vain if the rest then find no room."""
    pods = [each.pod for each in demand.preemptors]
    memberships = [pod.membership for pod in pods if pod.membership]
    if not any(each.all_members for each in memberships) or any(each.minimum for each in memberships):
        return -math.inf
    return max(pod.scheduled_at or 0 for pod in pods) + GANG_COMPLETE_SECONDS


def _begin(
    demand: Demand,
    earlier: Mapping[str, PodRecord],
    simulation: Simulation,
    given: Circumstances,
    among: Collection[str] | None,
) -> Steps[Decision]:
    at, who = simulation.at, tuple(demand.preemptors)
    takes_reservations = given.policy.reservations.action == "Evict"

    def removable(victim: Victim) -> bool:
        return takes_reservations or victim.going or not isinstance(victim.subject, Reservation)

    plan, _ = yield from plan_for(demand, simulation, removable, among)
    may_preempt = all(each.may_preempt for each in who)
    if not plan.feasible:
        state = State.UNCHECKED if plan.unchecked and not plan.blocked else State.NO_PLAN
        return Decision(who, state if may_preempt else State.NOT_ALLOWED, plan, until=plan.lapses_at)
    if plan.victims and not (plan.evictions or may_preempt):
        return Decision(who, State.HAS_ROOM, plan, until=at + UNEXPLAINED_SECONDS)
    if not plan.victims:
        since = at if given.room_since is None else given.room_since
        if at < since + UNEXPLAINED_SECONDS:
            return Decision(who, State.HAS_ROOM, plan, until=since + UNEXPLAINED_SECONDS, room_since=since)
        return Decision(who, State.UNEXPLAINED, plan, room_since=since)
    if plan.evictions and at < given.paused_until:
        return Decision(who, State.PAUSED, until=given.paused_until)
    cool_down_ends = max((each.cool_down_ends for each in earlier.values()), default=0)
    if plan.evictions and at < cool_down_ends:
        return Decision(who, State.COOLING_DOWN, until=cool_down_ends)
    fruitless_plans = max((each.fruitless_plans for each in earlier.values()), default=0)
    nominate = Nominate(_nominated(plan, PodRecord(1, "", at, (), fruitless_plans, None, cool_down_ends)))
    steps = (
        each
        for each in removal(plan.evictions, who[0].pod.uid, simulation.snapshot)
        if not isinstance(each, DryRun)
    )
    return Decision(who, State.PREEMPTING, plan, (*dry_run(plan.evictions), nominate, *steps), began=at)


def _nominated(plan: Plan, record: PodRecord) -> tuple[Pod, ...]:
    """Each records the victims on its own node, and the first also those that are on nobody's."""
    nodes = {each.node for each in plan.nominations}
    victims: dict[str, list[str]] = {}
    for victim in plan.evictions:
        for each in victim.parts:
            victims.setdefault(each.node if each.node in nodes else plan.nominations[0].node, []).append(
                each.uid
            )
    return tuple(
        replace(
            each.preemptor.subject,
            nominated_node=each.node,
            recorded_plan=replace(record, node=each.node, victims=tuple(victims.get(each.node, ()))).encode(),
        )
        for each in plan.nominations
        if isinstance(each.preemptor.subject, Pod)
    )


def _carry_on(
    demand: Demand, records: Mapping[str, PodRecord], simulation: Simulation, given: Circumstances
) -> Steps[Decision]:
    at, snapshot, who = simulation.at, simulation.snapshot, tuple(demand.preemptors)
    first = next(iter(records.values()))
    nodes = {uid: record.node for uid, record in records.items()}
    uids = {uid for record in records.values() for uid in record.victims}
    hosts = [snapshot.nodes[name] for name in set(nodes.values()) if name in snapshot.nodes]
    present = [
        each
        for host in hosts
        for each in (*host.pods, *(held.victim for held in host.reservations))
        if each.uid in uids
    ]
    going = [each for each in present if each.going]
    if any(is_stuck(each, at) for each in going):
        return _cancelled(demand, records, at, f"its victims outlasted their grace by {OVERDUE_SECONDS}s")

    if at < first.began + REFUSED_MEMBER_SECONDS and any(
        _is_refused_member(each, snapshot) for each in present
    ):
        cause = "a member of a gang that is being evicted for it could not be evicted"
        return Decision(who, State.BLOCKED, until=at + 5, began=first.began, cause=cause)

    awaited = [each.subject for each in going if isinstance(each.subject, Pod)]
    plan, _ = yield from what_is_left(replace(demand, awaited=awaited), nodes, uids, simulation)
    if not plan.feasible:
        if len(going) < len(present):
            return _cancelled(demand, records, at, "its victims may no longer go, or are no longer enough")
        pods = (each for each in who if each.pod.uid in nodes)
        excused = any(is_excused(each, snapshot.nodes.get(nodes[each.pod.uid]), first.began) for each in pods)
        # Until a victim has gone, what was taken was free before the plan. The next plan can count on them.
        fruitless = len(going) < len(uids) and not excused
        return _cancelled(demand, records, at, "the room was lost", fruitless=fruitless)

    actions: tuple[Action, ...] = ()
    if unnominated := [each for each in plan.nominations if each.preemptor.pod.nominated_node != each.node]:
        again = _nominated(replace(plan, nominations=tuple(unnominated)), first)
        actions = (Nominate(tuple(_keeping_record(pod, records) for pod in again)),)
    if plan.evictions and at < given.paused_until:
        return _cancelled(demand, records, at, "all evictions are paused")
    actions += removal(plan.evictions, who[0].pod.uid, snapshot)
    decision = Decision(who, State.PREEMPTING, plan, actions, began=first.began)
    if going or plan.victims or _waits_for_a_sibling(demand, simulation):
        due = [each.leaves_at for each in (*going, *plan.victims) if each.leaves_at is not None]
        return replace(decision, until=min(due, default=at) + OVERDUE_SECONDS + 1)
    since = at if given.room_since is None else given.room_since
    patience = (
        PROVISION_SECONDS if any(_awaits_a_volume(each.pod, snapshot) for each in who) else BIND_SECONDS
    )
    if at >= since + patience:
        return _cancelled(demand, records, at, "the scheduler did not use the room", fruitless=bool(uids))
    return replace(decision, until=since + patience, room_since=since)


def _awaits_a_volume(pod: Pod, snapshot: Snapshot) -> bool:
    """The scheduler has chosen its node, and binds it once the volume is made."""
    return any(claim.selected_node and not claim.bound for claim in claims_of(pod, snapshot))


def _is_refused_member(victim: Victim, snapshot: Snapshot) -> bool:
    gang = snapshot.gangs.get(victim.gang) if victim.refused_until and victim.gang else None
    return gang is not None and any(pod.gang_evicted_up_to for pod in gang.members)


def _keeping_record(pod: Pod, records: Mapping[str, PodRecord]) -> Pod:
    return replace(pod, recorded_plan=records[pod.uid].encode()) if pod.uid in records else pod


def _waits_for_a_sibling(demand: Demand, simulation: Simulation) -> bool:
    """A spread may let a pod in only after a replica in another zone, whose victims are slower."""
    pod, snapshot = demand.preemptors[0].pod, simulation.snapshot
    return bool(pod.placement.spread) and any(
        nominee.pod.namespace == pod.namespace
        and nominee.uid != pod.uid
        and any(
            each.going and not is_stuck(each, simulation.at) for each in snapshot.nodes[nominee.node].pods
        )
        for nominee in snapshot.nominations.values()
    )


def _cancelled(
    demand: Demand, records: Mapping[str, PodRecord], at: float, cause: str, fruitless: bool = False
) -> Decision:
    def cleared(pod: Pod) -> Pod:
        record = records[pod.uid]
        count = record.fruitless_plans + fruitless
        cool_down_ends = at + cool_down_seconds(count) if fruitless else record.cool_down_ends
        ended = replace(record, victims=(), fruitless_plans=count, ended=at, cool_down_ends=cool_down_ends)
        return replace(pod, nominated_node="", recorded_plan=ended.encode())

    pods = tuple(cleared(each.pod) for each in demand.preemptors if each.pod.uid in records)
    actions = (Nominate(pods),) if pods else ()
    return Decision(
        tuple(demand.preemptors), State.CANCELLED, None, actions, cause=cause, fruitless=fruitless
    )

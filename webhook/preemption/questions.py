"""Verdicts and plans for any pod, Reservation or PodGroup. Neither changes anything."""

from collections.abc import Sequence

from msgspec.structs import replace

from webhook.model.group import PodGroup
from webhook.model.meta import Record
from webhook.model.pod import Pod
from webhook.model.priority_request import PriorityRequest
from webhook.preemption.cache.cache import Cache
from webhook.preemption.cache.gangs import Gang
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.guards.preemption_policy import why_it_may_not_preempt
from webhook.preemption.jobs import job_of
from webhook.preemption.planner.plan import Demand, Nomination, Plan, plan_for
from webhook.preemption.planner.simulation import Simulation
from webhook.preemption.preemptor import Preemptor, pod_preemptor
from webhook.preemption.steps import Steps
from webhook.preemption.verdicts import Verdict, explain_verdict, judge_victims
from webhook.preemption.victim import Subject, Victim


class Judgement(Record):
    """The verdicts for one preemptor, in the order that the victims were given."""

    preemptor: Preemptor
    verdicts: list[Verdict]
    snapshot: Snapshot
    at: float

    def explain(self, verdict: Verdict) -> str:
        return explain_verdict(self.preemptor, verdict, self.snapshot, self.at)


def judge(subject: Subject, victims: Sequence[Subject], cache: Cache, at: float) -> Steps[Judgement]:
    snapshot = yield from cache.snapshot(at)
    preemptor = _representative(subject, cache) if isinstance(subject, PodGroup) else cache.preemptor(subject)
    verdicts = judge_victims(preemptor, list(map(cache.victim, victims)), Simulation.of(snapshot, at))
    return Judgement(preemptor, verdicts, snapshot, at)


def plan(subject: Subject, cache: Cache, at: float) -> Steps[Plan]:
    """A waiting member of a gang is planned for together with the others that it needs."""
    snapshot = yield from cache.snapshot(at)
    if isinstance(subject, PodGroup):
        if subject.parse_error:
            return Plan(False, f"{subject.ref} cannot be read: {subject.parse_error}.")
        demand = gang_demand(cache.gang(subject.group_key), cache, subject)
    else:
        preemptor = cache.preemptor(subject)
        if subject.parse_error:
            return Plan(False, why_it_may_not_preempt(preemptor))
        if subject.node:
            return Plan(True, f"{subject.ref} already has a node.", (Nomination(preemptor, subject.node),))
        if subject.terminating or subject.phase in ("Succeeded", "Failed"):
            return Plan(False, f"{subject.ref} has ended or is being deleted, so it needs no room.")
        demand = demand_of(preemptor, cache)
    return (yield from _plan_by_queue(demand, Simulation.of(snapshot, at)))


def demand_of(preemptor: Preemptor, cache: Cache) -> Demand:
    membership = preemptor.pod.membership
    gang = cache.gang(membership.group) if membership else None
    if gang is not None and gang.below_minimum and preemptor.pod.uid in cache.pods:
        return gang_demand(gang, cache)
    return Demand([preemptor], 1, [pod.uid for pod in gang.members if not pod.terminating] if gang else ())


def gang_demand(gang: Gang, cache: Cache, group: PodGroup | None = None) -> Demand:
    """`group` stands in for the gang's PodGroup."""
    required = max(group.minimum if group else 0, gang.minimum, 1) - gang.placed
    allies = [pod.uid for pod in gang.members if not pod.terminating]
    return Demand([cache.preemptor(pod, group) for pod in gang.waiting], required, allies)


def _plan_by_queue(demand: Demand, simulation: Simulation) -> Steps[Plan]:
    """Volcano's preempt action stays within a queue, so that is the plan to give if there is one."""
    found, _ = yield from plan_for(demand, simulation)
    job = demand.preemptors[0].job if demand.preemptors else None

    def in_own_queue(victim: Victim) -> bool:
        return job is None or victim.job is None or victim.job.queue == job.queue or victim.going

    if all(map(in_own_queue, found.victims)):
        return found
    within, _ = yield from plan_for(demand, simulation, in_own_queue)
    # Between queues Volcano goes by their shares, which podrank does not read.
    return within if within.feasible else replace(found, unchecked=("queue",))


def _representative(group: PodGroup, cache: Cache) -> Preemptor:
    """A job preempts as its most important waiting pod would. With no pods yet, only its class is known."""
    members = [cache.preemptor(pod, group) for pod in cache.gang(group.group_key).members if not pod.finished]
    if members:
        return max(members, key=lambda each: (not each.pod.node, each.effective, each.pod.name))
    job = job_of(group, cache.ranker)
    priority = job.priority if job else 0
    pod = Pod(group.namespace, group.name, "", {}, ask=PriorityRequest(group.class_name), priority=priority)
    policy = cache.ranker.namespace_policy(group.namespace)
    may_preempt = not group.parse_error and (policy is None or policy.rule.allow_preemption)
    preemptor = pod_preemptor(pod, cache.ranker, job)
    return replace(preemptor, effective=priority, may_preempt=may_preempt, overrides=False)

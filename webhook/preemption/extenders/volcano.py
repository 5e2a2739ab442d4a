"""Volcano asks about one task and one node at a time, and does not say which allowed tasks it takes.

So a task that a gang or a budget limits is allowed only as part of one plan for the whole job, whose
victims are assumed to be evicted. Any other task that the guards let go is allowed on every node.
"""

from collections.abc import Hashable, Sequence

from msgspec.structs import replace

from webhook.model.group import Dialect
from webhook.model.meta import Record
from webhook.model.names import INT32_MAX
from webhook.model.pod import Pod
from webhook.preemption.cache.assumed import Assumption
from webhook.preemption.cache.cache import Cache
from webhook.preemption.guards.system_critical import SystemCritical
from webhook.preemption.jobs import job_of
from webhook.preemption.planner.plan import Demand, plan_for
from webhook.preemption.planner.simulation import Simulation
from webhook.preemption.preemptor import Preemptor, pod_preemptor
from webhook.preemption.questions import demand_of
from webhook.preemption.reasons import Reason
from webhook.preemption.steps import Steps
from webhook.preemption.verdicts import Verdict, judge_victims
from webhook.preemption.victim import BudgetKey, Victim

SERVED_SECONDS = 15.0
"""Fifteen of Volcano's cycles. A job that can start at all takes its victims in one."""
ASSUMED_SECONDS = SERVED_SECONDS + 20
"""From the last answer on, longer than a watch can be silent before the cache counts as stale."""
TURN_SECONDS = ASSUMED_SECONDS + 5
"""A job that did not use its plan then stands aside, so that another can have the budget."""
NO_PLAN_SECONDS = 1.0
"""One cycle, in which Volcano asks about every node."""


class _JobPlan(Record):
    """The limited tasks that one job may take."""

    made_at: float
    expires_at: float
    victims: dict[str, tuple[BudgetKey, ...]]
    """By UID, with the budgets that each spends."""
    undecided: bool = False
    """It is not room on a node that the job lacks, or podrank cannot tell."""


class TaskReviewer:
    """Answers Volcano, and keeps each job's plan for a while."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._plans: dict[Hashable, _JobPlan] = {}

    def review(self, evictor: Pod, uids: Sequence[str], reclaiming: bool, at: float) -> Steps[list[Verdict]]:
        """A task gets no verdict, and so stays, if the cache lacks its pod or the PodGroup that it names."""
        cache, preemptor = self._cache, self._preemptor(evictor, reclaiming)
        pods = [cache.pods[uid] for uid in uids if uid in cache.pods]
        demand = demand_of(preemptor, cache)
        job = (preemptor.job.key if preemptor.job and len(demand.preemptors) > 1 else evictor.uid, reclaiming)
        here = (job, pods[0].node if pods else "")
        cache.forget(here)  # Volcano offers no task that it has taken
        simulation = Simulation.of((yield from cache.snapshot(at)), at)
        victims = [victim for victim in map(cache.victim, pods) if not _lacks_its_job(victim)]
        # Where Volcano's own plugins allow nobody, it goes by the next vote alone.
        system = SystemCritical()
        verdicts = [
            Verdict(each.victim, system.reason) if system.covers(each.victim) else each
            for each in judge_victims(preemptor, victims, simulation)
        ]
        limited = [
            each
            for each in verdicts
            if each.budget or (each.reason.allows and _is_limited(each.victim, simulation))
        ]
        if not limited:
            return verdicts

        plan = None
        if not preemptor.overrides and here[1] in simulation.snapshot.nodes:
            plan = yield from self._plan(job, demand, preemptor, here[1], simulation)
        if plan is None or plan.undecided:
            simulation = Simulation.of((yield from cache.snapshot(at)), at)
            again = judge_victims(preemptor, [cache.victim(each.victim.pod) for each in limited], simulation)
            taken = tuple(each.victim.uid for each in again if each.reason.allows)
            cache.assume(here, Assumption(at, at + ASSUMED_SECONDS, taken))
            decided = {each.victim.uid: each for each in again}
        else:
            served = at < plan.made_at + SERVED_SECONDS and all(
                simulation.left(budget) >= 0 for budgets in plan.victims.values() for budget in budgets
            )
            decided = {
                victim.uid: Verdict(victim, Reason.LOWER_PRIORITY)
                if served and victim.uid in plan.victims
                else Verdict(
                    victim, victim.disruptions[0].reason if victim.disruptions else Reason.DISRUPTION_BUDGET
                )
                for victim in (each.victim for each in limited)
            }
        return [decided.get(each.victim.uid, each) for each in verdicts]

    def _preemptor(self, pod: Pod, reclaiming: bool) -> Preemptor:
        """Whatever its scheduler is called, it is Volcano that asks."""
        gang = self._cache.gang(pod.membership.group) if pod.membership else None
        job = job_of(gang.group if gang and gang.declared else None, self._cache.ranker)
        return replace(pod_preemptor(pod, self._cache.ranker, job), ignores_priority=reclaiming)

    def _plan(
        self, job: Hashable, demand: Demand, asking: Preemptor, node: str, simulation: Simulation
    ) -> Steps[_JobPlan]:
        cache, at, reclaiming = self._cache, simulation.at, asking.ignores_priority
        known = self._plans.get(job)
        if known is not None and at < known.expires_at:
            standing = (uid for uid in known.victims if uid in cache.pods and not cache.pods[uid].terminating)
            if not known.victims or any(standing):
                return known
        self._plans = {key: each for key, each in self._plans.items() if at < each.expires_at}
        # Volcano goes on to the next node when an answer is late, and that call must not plan again.
        self._plans[job] = _JobPlan(at, at + SERVED_SECONDS, {})

        def may_be_offered(victim: Victim) -> bool:
            if not isinstance(victim.subject, Pod) or (victim.going and not victim.terminating):
                return False
            if asking.job is None or victim.terminating:
                return True
            return victim.job is not None and (victim.job.queue != asking.job.queue) == reclaiming

        tasks = [self._preemptor(each.pod, reclaiming) for each in demand.preemptors]
        # Volcano may skip nodes, so a lone task gets the first that it asks about and that would do.
        among = [node] if len(tasks) == 1 else None
        found, _ = yield from plan_for(replace(demand, preemptors=tasks), simulation, may_be_offered, among)
        now = Simulation.of((yield from cache.snapshot(at)), at)
        limited = [each for each in found.victims if _is_limited(each, simulation)]
        victims = {} if now.exceeded(limited) else {each.uid: each.disruptions for each in limited}
        cache.assume(job, Assumption(at, at + ASSUMED_SECONDS, tuple(victims)))
        undecided = bool(found.unchecked) or (found.feasible and not found.victims)
        lasts = TURN_SECONDS if victims else 0 if among else NO_PLAN_SECONDS
        self._plans[job] = plan = _JobPlan(at, at + lasts, victims, undecided)
        return plan


def _is_limited(victim: Victim, simulation: Simulation) -> bool:
    """One that is only assumed to be going is some plan's, and has spent a budget."""
    assumed = victim.going and not victim.terminating
    return assumed or any(simulation.left(budget) < INT32_MAX for budget in victim.disruptions)


def _lacks_its_job(victim: Victim) -> bool:
    membership = victim.pod.membership
    return membership is not None and membership.group[0] is Dialect.BATCH and victim.job is None

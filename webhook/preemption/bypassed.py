"""Whether a guard would have kept a pod that a scheduler has evicted by itself."""

from webhook.model.pod import Pod
from webhook.preemption.cache.cache import Cache
from webhook.preemption.planner.simulation import Simulation
from webhook.preemption.preemptor import any_preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.steps import Steps
from webhook.preemption.verdicts import judge_victims


def bypassed_guard(before: Pod, after: Pod, cache: Cache, at: float) -> Steps[Reason | None]:
    """`before` and `after` are the pod around the scheduler's mark, which does not name the preemptor."""
    victim = cache.victim(before)
    if victim.policy is None or victim.going:
        return None
    snapshot = yield from cache.snapshot(at)
    preemptor = any_preemptor(cache.ranker.policy.reservations)
    (verdict,) = judge_victims(preemptor, [victim], Simulation.of(snapshot, at))
    if verdict.budget is not None:
        unready = before.ready and not after.ready and verdict.reason is Reason.DISRUPTION_BUDGET
        # The budget has already been charged for this very pod.
        if (after.terminating or unready) and snapshot.budgets.get(verdict.budget, 0) >= 0:
            return None
    return None if verdict.reason.allows else verdict.reason

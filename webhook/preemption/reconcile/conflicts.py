"""Whether a decision still holds, when others were made while it was worked out."""

from webhook.preemption.cache.cache import Cache
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.planner.simulation import Simulation
from webhook.preemption.reconcile.carry_on import pods_to_evict
from webhook.preemption.reconcile.decision import Decision
from webhook.preemption.steps import finish


def still_holds(decision: Decision, made_on: Snapshot, cache: Cache, at: float) -> bool:
    """The others may have taken its room or its victims, or spent its budgets."""
    if not decision.actions:
        return True
    now, own = finish(cache.snapshot(at)), {pod.uid for pod in decision.nominees}
    for name in {pod.nominated_node for pod in decision.nominees if pod.nominated_node}:
        if name not in now.nodes:
            return False
        counted = own.union(each.uid for each in made_on.nodes[name].nominees)
        if any(each.uid not in counted for each in now.nodes[name].nominees):
            return False
    if any(pod.uid in cache.assumptions.evicted for pod in pods_to_evict(decision.victims)):
        return False
    return decision.overrides or not Simulation.of(now, at).exceeded(decision.victims)

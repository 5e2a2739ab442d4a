"""Everything that guards a possible victim, where a verdict gives only the first."""

from collections.abc import Iterator

from webhook.model.group import UNKNOWN_MINIMUM
from webhook.preemption import (
    Cache,
    Guards,
    Reason,
    Snapshot,
    Victim,
    any_preemptor,
)


def guards_of(victim: Victim, snapshot: Snapshot, cache: Cache, at: float) -> Iterator[tuple[Reason, str]]:
    budgets = snapshot.budgets
    yield from Guards(any_preemptor(cache.ranker.policy.reservations), at).all_that_keep(victim)
    bound = (pod for pod in victim.pods if any(key.reason is Reason.GANG_MINIMUM for key in pod.disruptions))
    for key, whole in {pod.pod.membership.group: pod.gang for pod in bound if pod.pod.membership}.items():
        if (gang := cache.gang(key)).minimum > 1:
            minimum = "that cannot be read" if gang.minimum == UNKNOWN_MINIMUM else f"of {gang.minimum}"
            spare = f"it can spare {max(gang.surplus, 0)}{', and past that goes only whole' * bool(whole)}"
            yield Reason.GANG_MINIMUM, f"gang {gang.group.name} has a minimum {minimum}; {spare}"
    binding = {key.name: key for key in victim.disruptions if key.reason is Reason.DISRUPTION_BUDGET}
    for budget in dict.fromkeys(each for pod in victim.pods for each in pod.budgets):
        allows, binds = budgets.get(budget, 0), "" if budget.name in binding else ", but does not bind here"
        yield budget.reason, f"{budget.name} allows {max(allows, 0)} more{binds}"

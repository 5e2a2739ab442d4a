"""kube-scheduler's reprieve: take every possible victim away, then put back each that still fits."""

from collections.abc import Sequence
from operator import sub

from webhook.preemption.filters import Needs
from webhook.preemption.victim import Victim


def reprieve(needs: Needs, candidates: Sequence[Victim]) -> list[Victim] | None:
    """In the order given. None if all together do not meet the needs. No victim left is needless."""
    gains = [[shortfall.gain(candidate) for candidate in candidates] for shortfall in needs.shortfalls]
    slack = [sum(column) - each.amount for each, column in zip(needs.shortfalls, gains, strict=True)]
    if min(slack, default=0) < 0 or not conditions_hold(needs, candidates):
        return None
    victims: list[Victim] = []
    for position, (candidate, *gain) in enumerate(zip(candidates, *gains, strict=True)):
        after = list(map(sub, slack, gain))
        if min(after, default=0) < 0 or (
            needs.conditions and not conditions_hold(needs, [*victims, *candidates[position + 1 :]])
        ):
            victims.append(candidate)
        else:
            slack = after
    return victims


def conditions_hold(needs: Needs, victims: Sequence[Victim]) -> bool:
    return all(condition.holds(victims) for condition in needs.conditions)

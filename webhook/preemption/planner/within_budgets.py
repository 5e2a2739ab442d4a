"""Finds victims that make up the shortfalls within their budgets, where the obvious choice exceeds one.

This is a covering problem, and hard in general. Replicas are interchangeable, which keeps real cases small.
"""

from bisect import insort
from collections.abc import Sequence
from functools import partial
from operator import sub

from webhook.preemption.filters.framework import Shortfall
from webhook.preemption.planner.simulation import Simulation
from webhook.preemption.victim import BudgetKey, Victim

MAX_KINDS = 500
"""Twice the pods that a node is ever set to hold, and well inside Python's recursion budget."""
MAX_STEPS = 2048
"""Some tens of milliseconds on a full node. It covers every case of up to ten unlike pods under budgets,
and a full node when one resource is short. Past it the node is passed over, so a plan can be missed."""

_Largest = dict[BudgetKey, list[tuple[int, int, int]]]
"""For one thing lacking: each kind's gain, position and number, under its tightest budget, largest first."""


def within_budgets(
    shortfalls: Sequence[Shortfall], candidates: Sequence[Victim], simulation: Simulation
) -> set[str] | None:
    """The UIDs of some `candidates` that suffice, within the budgets, reaching least far up the list."""
    found = _enough(shortfalls, candidates, simulation)
    too_few, enough = 0, len(candidates)
    # Otherwise a small pod could use up the budget of a large one, and leave a far more important victim.
    while found is not None and enough - too_few > 1:
        middle = (too_few + enough) // 2
        if (nearer := _enough(shortfalls, candidates[:middle], simulation)) is None:
            too_few = middle
        else:
            found, enough = nearer, middle
    return found


def _enough(
    shortfalls: Sequence[Shortfall], candidates: Sequence[Victim], simulation: Simulation
) -> set[str] | None:
    """As many as the budgets allow, favouring the first."""
    needs: Sequence[int] = [each.amount for each in shortfalls]
    unbudgeted = set()
    alike: dict[tuple[tuple[int, ...], tuple[BudgetKey, ...]], list[str]] = {}
    for candidate in candidates:
        gain = [each.gain(candidate) for each in shortfalls]
        if not candidate.disruptions:
            unbudgeted.add(candidate.uid)
            needs = list(map(sub, needs, gain))
        elif any(gain):
            alike.setdefault((tuple(gain), candidate.disruptions), []).append(candidate.uid)
    chosen = _Search(alike, simulation, len(needs)).take(0, needs)
    return None if chosen is None else unbudgeted.union(chosen)


class _Search:
    """A depth-first search over how many of each kind of victim to take."""

    def __init__(
        self,
        alike: dict[tuple[tuple[int, ...], tuple[BudgetKey, ...]], list[str]],
        simulation: Simulation,
        width: int,
    ) -> None:
        self._kinds = [(gain, budgets, uids) for (gain, budgets), uids in alike.items()][:MAX_KINDS]
        self._left = {budget: simulation.left(budget) for _, budgets in alike for budget in budgets}
        self._steps = 0
        self._largest: list[_Largest] = [{} for _ in range(width)]
        for position, (gain, budgets, uids) in enumerate(self._kinds):
            tightest = min(budgets, key=self._left.__getitem__)
            for amount, by_budget in zip(gain, self._largest, strict=True):
                insort(
                    by_budget.setdefault(tightest, []), (amount, position, len(uids)), key=lambda row: -row[0]
                )

    def take(self, position: int, needs: Sequence[int]) -> list[str] | None:
        self._steps += 1
        if self._steps > MAX_STEPS or not all(map(partial(self._may_cover, position), needs, self._largest)):
            return None
        if position == len(self._kinds):
            return []
        gain, budgets, uids = self._kinds[position]
        for count in range(self._most(budgets, len(uids)), -1, -1):
            self._spend(budgets, count)
            rest = self.take(
                position + 1, [need - count * amount for need, amount in zip(needs, gain, strict=True)]
            )
            self._spend(budgets, -count)
            if rest is not None:
                return uids[:count] + rest
        return None

    def _may_cover(self, start: int, need: int, by_budget: _Largest) -> bool:
        """Spends each budget on its largest pods from `start` on. It errs only towards yes."""
        for budget, rows in by_budget.items():
            left = self._left[budget]
            for amount, position, number in rows:
                if need <= 0 or left <= 0:
                    break
                if position >= start:
                    need -= amount * min(number, left)
                    left -= number
        return need <= 0

    def _most(self, budgets: Sequence[BudgetKey], available: int) -> int:
        return max(0, min(available, *(self._left[budget] // budgets.count(budget) for budget in budgets)))

    def _spend(self, budgets: Sequence[BudgetKey], times: int) -> None:
        for budget in budgets:
            self._left[budget] -= times

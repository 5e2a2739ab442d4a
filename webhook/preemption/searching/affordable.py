"""Finds victims that close a gap within their gangs and budgets, where the obvious choice overdraws one.

This is a covering problem, and hard in general. Replicas are interchangeable, which keeps real cases small.
"""

from bisect import insort
from collections.abc import Sequence
from functools import partial
from operator import sub

from webhook.preemption.judging.limits import Limit, Spending
from webhook.preemption.judging.occupant import Occupant
from webhook.preemption.searching.gap import Amounts, Gap

MAX_KINDS = 500
"""Twice the pods that a node is ever set to hold, and well inside Python's recursion limit."""
MAX_STEPS = 2048
"""Some tens of milliseconds on a full node. It covers every case of up to ten unlike pods under limits."""

_Largest = dict[Limit, list[tuple[int, int, int]]]
"""For one thing lacking: each kind's gain, position and number, under its tightest limit, largest first."""


def affordable(gap: Gap, candidates: Sequence[Occupant], spending: Spending) -> set[str] | None:
    """The UIDs of some `candidates` that are enough and within the limits, reaching least far up the list."""
    found = _within_limits(gap, candidates, spending)
    too_few, enough = 0, len(candidates)
    # Otherwise a small pod could use up the budget of a large one, and leave a far more important victim.
    while found is not None and enough - too_few > 1:
        middle = (too_few + enough) // 2
        if (nearer := _within_limits(gap, candidates[:middle], spending)) is None:
            too_few = middle
        else:
            found, enough = nearer, middle
    return found


def _within_limits(gap: Gap, candidates: Sequence[Occupant], spending: Spending) -> set[str] | None:
    """As many as the limits allow, favouring the first."""
    needs: Amounts = gap.needs
    unlimited = set()
    alike: dict[tuple[tuple[int, ...], tuple[Limit, ...]], list[str]] = {}
    for candidate in candidates:
        gain = gap.gain(candidate)
        if not candidate.limits:
            unlimited.add(candidate.uid)
            needs = list(map(sub, needs, gain))
        elif any(gain):
            alike.setdefault((tuple(gain), candidate.limits), []).append(candidate.uid)
    chosen = _Search(alike, spending, len(needs)).take(0, needs)
    return None if chosen is None else unlimited.union(chosen)


class _Search:
    def __init__(
        self,
        alike: dict[tuple[tuple[int, ...], tuple[Limit, ...]], list[str]],
        spending: Spending,
        width: int,
    ) -> None:
        self._kinds = [(gain, limits, uids) for (gain, limits), uids in alike.items()][:MAX_KINDS]
        self._spending = spending
        self._steps = 0
        self._largest: list[_Largest] = [{} for _ in range(width)]
        for position, (gain, limits, uids) in enumerate(self._kinds):
            tightest = min(limits, key=self._left)
            for amount, by_limit in zip(gain, self._largest, strict=True):
                insort(
                    by_limit.setdefault(tightest, []), (amount, position, len(uids)), key=lambda row: -row[0]
                )

    def take(self, position: int, needs: Amounts) -> list[str] | None:
        self._steps += 1
        if self._steps > MAX_STEPS or not all(map(partial(self._may_cover, position), needs, self._largest)):
            return None
        if position == len(self._kinds):
            return []
        gain, limits, uids = self._kinds[position]
        for count in range(self._most(limits, len(uids)), -1, -1):
            self._spending.spend(limits, count)
            rest = self.take(
                position + 1, [need - count * amount for need, amount in zip(needs, gain, strict=True)]
            )
            self._spending.spend(limits, -count)
            if rest is not None:
                return uids[:count] + rest
        return None

    def _may_cover(self, start: int, need: int, by_limit: _Largest) -> bool:
        """Spends each limit on its largest pods from `start` on. It errs only towards yes."""
        for limit, rows in by_limit.items():
            left = self._left(limit)
            for amount, position, number in rows:
                if need <= 0 or left <= 0:
                    break
                if position >= start:
                    need -= amount * min(number, left)
                    left -= number
        return need <= 0

    def _most(self, limits: Sequence[Limit], available: int) -> int:
        return max(0, min(available, *(self._left(limit) // limits.count(limit) for limit in limits)))

    def _left(self, limit: Limit) -> int:
        return limit.left - self._spending.spent(limit)

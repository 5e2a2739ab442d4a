"""The order for choosing between nodes: kube-scheduler's, with whole gangs added. The lowest score wins."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from webhook.preemption.victim import Victim

PRIORITY_OFFSET = 2**31
"""Makes every priority positive, so that one more victim never lowers the sum."""


class Score(NamedTuple):
    """How much a set of victims costs."""

    violations: int
    """Victims beyond what a budget that is only preferred allows."""
    highest_priority: float
    takes_whole_gang: bool
    priority_sum: int
    pods: int
    earliness: float
    """Minus the start of the first of the highest victims."""
    node: str

    @property
    def importance(self) -> tuple[int, float, bool]:
        """What follows these only breaks ties."""
        return self.violations, self.highest_priority, self.takes_whole_gang


def free_score(node: str) -> Score:
    return Score(0, -math.inf, False, 0, 0, 0.0, node)


def score(node: str, victims: Sequence[Victim], violations: int = 0) -> Score:
    """Victims that are going anyway count for nothing but their number."""
    top, total, count, started, whole = -math.inf, 0, 0, 0.0, False
    for victim in victims:
        whole |= victim.is_whole_gang
        for each in victim.parts:
            count += 1
            if not each.going:
                total += each.effective + PRIORITY_OFFSET
                if each.effective > top or (each.effective == top and each.started_at < started):
                    top, started = each.effective, each.started_at
    return Score(violations, top, whole, total, count, -started, node)

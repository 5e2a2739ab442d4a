"""kube-scheduler's order for choosing between nodes. The lowest score wins."""

import math
from collections.abc import Sequence

from webhook.preemption.judging.occupant import Occupant

Score = tuple[int, float, int, int, float, str]
"""Budgets broken, highest priority, sum of priorities, victims, how early the top ones started, node."""

PRIORITY_OFFSET = 2**31
"""Makes every priority positive, so that one more victim never lowers the sum."""


def free_score(node: str) -> Score:
    return (0, -math.inf, 0, 0, 0.0, node)


def score(node: str, victims: Sequence[Occupant], violations: int = 0) -> Score:
    """Victims that are going anyway count for nothing but their number."""
    top, total, started = -math.inf, 0, 0.0
    for victim in victims:
        if not victim.going:
            total += victim.effective + PRIORITY_OFFSET
            if victim.effective > top or (victim.effective == top and victim.started_at < started):
                top, started = victim.effective, victim.started_at
    return (violations, top, total, len(victims), -started, node)

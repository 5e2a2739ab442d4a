"""Bounds the harm when evictions do not get a preemptor bound, as where a scheduler ignores nominations."""

import math
from collections import Counter

from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.preemptor import Preemptor

BIND_SECONDS = 30
"""For the scheduler to use room that is there: three times its longest back-off."""
COOL_DOWN_SECONDS = 60
MOST_DOUBLINGS = 6
IN_A_ROW = 10
PER_NAMESPACE = 4
"""No more of one namespace's plans count, so it takes three namespaces to pause the cluster."""
PAUSE_SECONDS = 300


def cool_down_seconds(fruitless_plans: int) -> float:
    return COOL_DOWN_SECONDS << min(fruitless_plans - 1, MOST_DOUBLINGS) if fruitless_plans > 0 else 0


def is_excused(preemptor: Preemptor, node: NodeInfo | None, began: float) -> bool:
    """Losing the room says nothing about the scheduler if a higher pod took it, or the node went."""
    if node is None or not preemptor.pod.placement.tolerates(node.node):
        return True
    # Timestamps are in whole seconds.
    newcomers = (each for each in node.pods if (each.pod.scheduled_at or math.inf) >= began - 1)
    return any(each.stored > preemptor.stored for each in (*newcomers, *node.nominees))


class Breaker:
    """Pauses all evictions after a run of fruitless plans."""

    def __init__(self) -> None:
        self.paused_until = -math.inf
        self._run: Counter[str] = Counter()

    def succeeded(self) -> None:
        self._run.clear()

    def failed(self, namespace: str, at: float) -> None:
        self._run[namespace] = min(self._run[namespace] + 1, PER_NAMESPACE)
        if self._run.total() >= IN_A_ROW:
            self.paused_until = at + PAUSE_SECONDS
            self._run.clear()

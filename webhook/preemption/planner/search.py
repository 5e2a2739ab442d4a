"""Finds the best node without trying most of them: lower bounds first, and a real score only on demand."""

import heapq
from collections.abc import Callable, Iterable, Iterator

from webhook.preemption.planner.score import Score, free_score
from webhook.preemption.planner.select_victims import Candidate
from webhook.preemption.steps import Steps

TIE_BREAKS = 100
"""Nodes tried only for a lower sum of priorities, once none can have less important victims.

kube-scheduler looks at no more than this many candidates at all in a cluster of up to 1,000 nodes."""


class Search:
    """A best-first search over nodes. It can be resumed for the next of several alike pods."""

    def __init__(self, bounds: Iterator[Score], tie_breaks: int = TIE_BREAKS) -> None:
        """`bounds` come lowest first, and are read only as far as needed."""
        self._bounds = bounds
        self._heap: list[Score] = []
        self._tie_breaks = tie_breaks

    def best(self, try_node: Callable[[str], Candidate | None]) -> Steps[Candidate | None]:
        """A score from an earlier call is now only a bound, since budgets have been spent."""
        tried: dict[str, Candidate | None] = {}
        best, tie_breaks = None, self._tie_breaks
        while (lowest := self._lowest()) is not None:
            if best is not None:
                tie_breaks -= lowest.importance >= best.score.importance
                if lowest >= best.score or tie_breaks < 0:
                    heapq.heappush(self._heap, lowest)
                    break
            if lowest.node not in tried:
                tried[lowest.node] = candidate = try_node(lowest.node)
                if candidate is not None and (best is None or candidate.score < best.score):
                    best = candidate
                yield
        for candidate in filter(None, tried.values()):
            heapq.heappush(self._heap, candidate.score)
        return best

    def reopen(self, nodes: Iterable[str]) -> None:
        """For nodes that may have become cheaper."""
        for node in nodes:
            heapq.heappush(self._heap, free_score(node))

    def _lowest(self) -> Score | None:
        if (bound := next(self._bounds, None)) is not None:
            return heapq.heappushpop(self._heap, bound)
        return heapq.heappop(self._heap) if self._heap else None

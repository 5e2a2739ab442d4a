"""Finds the best node without trying most of them: lower bounds first, and a real score only on demand."""

import heapq
from collections.abc import Callable, Iterable, Iterator

from webhook.preemption.planner.score import Score
from webhook.preemption.planner.select_victims import Candidate
from webhook.preemption.steps import Steps

TIE_BREAKS = 100
"""Candidates tried only for a lower sum of priorities, once none can have less important victims.

kube-scheduler looks at no more than this many candidates at all in a cluster of up to 1,000 nodes."""
_NODES_PER_STEP = 4


class Search:
    """A best-first search over nodes. It can be resumed for the next of several alike pods."""

    def __init__(self, bounds: Iterator[Score], tie_breaks: int = TIE_BREAKS) -> None:
        """`bounds` come lowest first, and are read only as far as needed."""
        self._bounds = bounds
        self._heap: list[Score] = []
        self._latest: dict[str, Score | None] = {}
        """What replaces a node's first bound."""
        self._tie_breaks = tie_breaks

    def best(self, try_node: Callable[[str], Candidate | None]) -> Steps[Candidate | None]:
        """A score from an earlier call is now only a bound, since budgets have been spent."""
        tried: dict[str, Candidate | None] = {}
        best, tie_breaks = None, self._tie_breaks
        while (lowest := self._lowest()) is not None:
            is_tie = best is not None and lowest.importance >= best.score.importance
            if best is not None and (lowest >= best.score or (is_tie and not tie_breaks)):
                heapq.heappush(self._heap, lowest)
                break
            if lowest.node not in tried:
                tried[lowest.node] = candidate = try_node(lowest.node)
                tie_breaks -= is_tie and candidate is not None
                if candidate is not None and (best is None or candidate.score < best.score):
                    best = candidate
                if len(tried) % _NODES_PER_STEP == 0:
                    yield
        for candidate in filter(None, tried.values()):
            self._push(candidate.score)
        return best

    def reopen(self, nodes: Iterable[str], bounds: Iterable[Score]) -> None:
        """For nodes that have changed. One with no new bound is out of the search."""
        self._latest.update(dict.fromkeys(nodes))
        for bound in bounds:
            self._push(bound)

    def _push(self, score: Score) -> None:
        self._latest[score.node] = score
        heapq.heappush(self._heap, score)

    def _lowest(self) -> Score | None:
        while (bound := next(self._bounds, None)) is not None or self._heap:
            lowest = heapq.heappushpop(self._heap, bound) if bound else heapq.heappop(self._heap)
            if self._latest.get(lowest.node, lowest) is lowest:
                return lowest
        return None

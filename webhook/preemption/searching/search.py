"""Finds the best node without working most of them out: cheap floors first, the real score only on demand."""

import heapq
from collections.abc import Callable, Generator, Iterator
from typing import TypeVar

from webhook.preemption.searching.attempt import Choice
from webhook.preemption.searching.score import Score, free_score

T = TypeVar("T")

Steps = Generator[None, None, T]
"""Work that yields every millisecond or so. Its caller may let other requests in, or give up."""


def finish(steps: Steps[T]) -> T:
    while True:
        try:
            next(steps)
        except StopIteration as done:
            result: T = done.value
            return result


class Search:
    def __init__(self, floors: Iterator[Score], work_out: Callable[[str], Choice | None]) -> None:
        """`floors` come lowest first, and are read only as far as needed."""
        self._floors = floors
        self._heap: list[Score] = []
        self._work_out = work_out

    def best(self) -> Steps[Choice | None]:
        """Takes the winner out. Scores from an earlier call are checked again, since it used up budgets."""
        known: dict[str, Choice | None] = {}
        while (entry := self._lowest()) is not None:
            node = entry[-1]
            if node not in known:
                known[node] = choice = self._work_out(node)
                if choice is not None:
                    heapq.heappush(self._heap, choice.score)
                yield
            elif (choice := known[node]) is not None and choice.score == entry:
                return choice
        return None

    def reopen(self, node: str) -> None:
        heapq.heappush(self._heap, free_score(node))

    def _lowest(self) -> Score | None:
        if (floor := next(self._floors, None)) is not None:
            return heapq.heappushpop(self._heap, floor)
        return heapq.heappop(self._heap) if self._heap else None

"""For every node, a score that no set of victims there can beat.

A floor ignores guards, ports and nominees, which only make things worse. It comes from the node's *ladder*:
its occupants, least important first, with the room that taking all up to each one would give. The ladders
are rows of a few arrays, because reaching thousands of Python objects costs far more than the arithmetic.
"""

import heapq
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from webhook.model.reservation import Reservation
from webhook.preemption.judging.occupant import total_requests
from webhook.preemption.judging.preemptor import Preemptor
from webhook.preemption.searching.node_view import NodeView
from webhook.preemption.searching.score import PRIORITY_OFFSET, Score, free_score

RUNGS = 32
"""In a longer ladder the upper half of the rungs take several occupants each, which only lowers a floor."""
LARGEST_AMOUNT = 2**61
"""Sums of two stay within int64. A node with more of anything gets no floor."""
MOST_VICTIMS = 2**20
NO_FLOOR = 2**62
"""A version later than any."""
FIRST_ROWS = 64

Integers = NDArray[np.int64]
N = TypeVar("N", bound=np.generic)


class _Resource:
    """A node that lacks the resource has a row of zeros."""

    def __init__(self, rows: int) -> None:
        self.nodes = 0
        self.room: Integers = np.zeros((rows, 1 + RUNGS), np.int64)
        """What is free now, then after each rung."""
        self.largest: Integers = np.zeros((rows, RUNGS), np.int64)
        """The largest occupant of each rung's priority or lower."""


class Floors:
    def __init__(self) -> None:
        self.version = 0
        self._rows: dict[str, int] = {}
        self._names: list[str] = []
        self._offered: dict[str, list[str]] = {}
        """The resources that each node has."""
        self._holding: dict[str, list[Reservation]] = {}
        self._resources: dict[str, _Resource] = {}
        self._versions: Integers = np.zeros(FIRST_ROWS, np.int64)
        self._priorities: Integers = np.zeros((FIRST_ROWS, RUNGS), np.int64)
        self._starts = np.zeros((FIRST_ROWS, RUNGS))
        self._alphabetical: Integers | None = None

    def put(self, view: NodeView) -> None:
        name = view.node.name
        if name in self._rows:
            self._clear(name)
        else:
            self._add_row(name)
        row = self._rows[name]
        self._offered[name] = [resource for resource, amount in view.node.allocatable.items() if amount]
        if view.held:
            self._holding[name] = [held.reservation for held in view.held]
        self.version += 1
        self._versions[row] = self.version if self._write(row, view) else NO_FLOOR

    def drop(self, name: str) -> None:
        """The last row moves into the gap."""
        if name not in self._rows:
            return
        self._clear(name)
        row, last, moved = self._rows.pop(name), len(self._names) - 1, self._names[-1]
        self._names = self._names[:last]  # a copy: a paused search may be reading the old list
        for array in self._arrays():
            array[row] = array[last]
            array[last] = 0
        if row != last:
            self._names[row], self._rows[moved] = moved, row
        self._alphabetical = None

    def ascending(
        self,
        preemptor: Preemptor,
        below: float,
        *,
        as_of: int,
        changed: Iterable[str] = (),
        among: Collection[str] | None = None,
        hopeless_too: bool = False,
    ) -> Iterator[Score]:
        """Leaves out nodes where the occupants `below` a priority cannot make room, unless `hopeless_too`.

        Where nothing can be said, the floor is the lowest of all: for nodes that the caller has `changed`
        or that were put after version `as_of`, and for those with a Reservation that the preemptor can use.
        """
        size = len(self._names)
        rows = np.arange(size) if among is None else self._rows_of(among)
        reach, count, possible = self._reach(preemptor, slice(size) if among is None else rows, len(rows))
        top = self._priorities[rows, reach]
        possible &= top < below
        unsure = self._versions[:size] > as_of
        unsure[self._rows_of(chain(changed, self._usable(preemptor, among)))] = True
        lowest = unsure[rows] | (count == 0) | (~possible & hopeless_too)

        # All below the rung are not enough, so one victim is at least as important as its first occupant.
        total = top + PRIORITY_OFFSET + (count - 1) * (self._priorities[rows, 0] + PRIORITY_OFFSET)
        keys = [np.where(lowest, -math.inf, top)]
        keys += [np.where(lowest, 0, each) for each in (total, count, -self._starts[rows, reach])]
        kept = np.flatnonzero(possible | lowest)
        order = kept[np.lexsort([each[kept] for each in (self._name_order()[rows], *reversed(keys))])]
        names, (tops, totals, counts, starts) = self._names, keys
        floors: Iterator[Score] = (
            (0, float(tops[at]), int(totals[at]), int(counts[at]), float(starts[at]), names[rows[at]])
            for at in order
        )
        strangers = set(among).difference(self._rows) if among is not None and len(rows) < len(among) else ()
        return heapq.merge(sorted(map(free_score, strangers)), floors) if hopeless_too else floors

    def _reach(
        self, preemptor: Preemptor, rows: slice | Integers, size: int
    ) -> tuple[Integers, Integers, NDArray[np.bool_]]:
        """For each row: the first rung that gives enough, the fewest victims, and whether any rung does."""
        wanted = [
            (self._resources.get(name), min(amount, LARGEST_AMOUNT))
            for name, amount in preemptor.subject.requests.items()
            if amount > 0
        ]
        steps, count, every = np.zeros(size, np.int64), np.zeros(size, np.int64), np.arange(size)
        lacking = []
        for resource, amount in wanted:
            if resource is None:
                return np.zeros_like(steps), count + 1, np.zeros(size, np.bool_)
            room = resource.room[rows]
            if (shortfall := amount - room[:, 0]).max(initial=0) > 0:
                steps = np.maximum(steps, (room < amount).sum(axis=1))
                lacking.append((resource, shortfall))
        reach = np.clip(steps - 1, 0, RUNGS - 1)
        for resource, shortfall in lacking:
            largest = resource.largest[every if isinstance(rows, slice) else rows, reach]
            count = np.maximum(count, -(-shortfall // np.maximum(largest, 1)))
        return reach, np.minimum(count, MOST_VICTIMS), steps <= RUNGS

    def _write(self, row: int, view: NodeView) -> bool:
        """Occupants that are going anyway count as free room."""
        ladder = [each for each in view.occupants if not each.going]
        leaving = total_requests(view.occupants[: len(view.occupants) - len(ladder)])
        bounds = _rung_bounds(len(ladder))
        firsts = [min(first, len(ladder) - 1) for first in bounds[:-1]] if ladder else []
        self._priorities[row] = [ladder[first].effective for first in firsts] or 0
        self._starts[row] = [ladder[first].started_at for first in firsts] or 0
        last_of_priority = {each.effective: position for position, each in enumerate(ladder)}
        peers = [last_of_priority[ladder[first].effective] for first in firsts]
        representable = True
        for name in self._offered[view.node.name]:
            if (resource := self._resources.get(name)) is None:
                resource = self._resources[name] = _Resource(len(self._versions))
            resource.nodes += 1
            amounts = [each.frees.get(name, 0) for each in ladder]
            room = list(accumulate(amounts, initial=view.free[name] + leaving.get(name, 0)))
            if room[0] < -LARGEST_AMOUNT or room[-1] > LARGEST_AMOUNT:
                representable = False
                continue
            largest = list(accumulate(amounts, max))
            resource.room[row] = [room[bound] for bound in bounds]
            resource.largest[row] = [largest[peer] for peer in peers] or 0
        return representable

    def _clear(self, node: str) -> None:
        self._holding.pop(node, None)
        for name in self._offered.pop(node):
            resource = self._resources[name]
            resource.room[self._rows[node]] = 0
            resource.nodes -= 1
            if not resource.nodes:
                del self._resources[name]

    def _add_row(self, node: str) -> None:
        if len(self._names) == len(self._versions):
            self._versions, self._priorities = _grown(self._versions), _grown(self._priorities)
            self._starts = _grown(self._starts)
            for resource in self._resources.values():
                resource.room, resource.largest = _grown(resource.room), _grown(resource.largest)
        self._rows[node] = len(self._names)
        self._names.append(node)
        self._alphabetical = None

    def _arrays(self) -> Iterator[NDArray[Any]]:
        yield from (self._versions, self._priorities, self._starts)
        for resource in self._resources.values():
            yield from (resource.room, resource.largest)

    def _rows_of(self, names: Iterable[str]) -> Integers:
        return np.array([row for row in map(self._rows.get, names) if row is not None], np.int64)

    def _usable(self, preemptor: Preemptor, among: Collection[str] | None) -> Iterator[str]:
        for name, reservations in self._holding.items():
            if (among is None or name in among) and any(map(preemptor.can_use, reservations)):
                yield name

    def _name_order(self) -> Integers:
        if self._alphabetical is None:
            self._alphabetical = np.argsort(self._rows_of(sorted(self._rows)))
        return self._alphabetical


@lru_cache(maxsize=512)
def _rung_bounds(occupants: int) -> Sequence[int]:
    """Where each rung begins, then where the last one ends."""
    single = RUNGS // 2
    shared = max(1, math.ceil((occupants - single) / single))
    return [min(occupants, rung + max(0, rung - single) * (shared - 1)) for rung in range(RUNGS + 1)]


def _grown(array: NDArray[N]) -> NDArray[N]:
    grown = np.zeros((len(array) * 3 // 2, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown

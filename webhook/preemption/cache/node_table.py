"""The nodes as rows of a few arrays, because reaching thousands of objects costs more than the arithmetic.

A row lists a node's victims, least important first, with the room that evicting all up to each would give.
The row is the last index, so that a question about every node reads memory in order.
"""

import copy
import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.victim import total_requests

BUCKETS = 24
"""On a fuller node the upper half of the buckets take several victims each, which only lowers a bound."""
LARGEST_AMOUNT = 2**61
"""Sums of two stay within int64. A node with more of anything gets no bound."""
_FIRST_ROWS = 16

Integers = NDArray[np.int64]


class NodeTable:
    """Copies its arrays before a write while a table from `share` uses them, which so sees no change."""

    def __init__(self, resources: Sequence[str] = ()) -> None:
        self.columns = {name: column for column, name in enumerate(resources)}
        self.rows: dict[str, int] = {}
        self.nodes: list[NodeInfo] = []
        self.reserving: set[str] = set()
        """The nodes that have a Reservation."""
        self.room: Integers = np.zeros((len(resources), 1 + BUCKETS, _FIRST_ROWS), np.int64)
        """By resource: what is free now, then after each bucket."""
        self.largest: Integers = np.zeros((len(resources), BUCKETS, _FIRST_ROWS), np.int64)
        """The largest victim of each bucket's priority or lower."""
        self.firsts = np.zeros((3, BUCKETS, _FIRST_ROWS))
        """The priority, size and start of each bucket's first victim."""
        self.valid_up_to = np.zeros((1, 1, _FIRST_ROWS))
        """A row holds for preemptors up to this priority: higher ones need not leave room for nominees."""
        self._name_order: list[Integers] = []
        self._sharers: WeakSet[NodeTable] = WeakSet([self])

    @property
    def capacity(self) -> int:
        return int(self.firsts.shape[2])

    def share(self) -> "NodeTable":
        other = copy.copy(self)
        self._sharers.add(other)
        return other

    def name_order(self) -> Integers:
        """Each row's place in the alphabet."""
        if not self._name_order:
            self._name_order.append(np.argsort(self.rows_of(sorted(self.rows))))
        return self._name_order[0]

    def rows_of(self, names: Iterable[str]) -> Integers:
        return np.array([row for row in map(self.rows.get, names) if row is not None], np.int64)

    def put(self, info: NodeInfo) -> None:
        self._unshare(grow=info.name not in self.rows and len(self.nodes) == self.capacity)
        row = self.rows.setdefault(info.name, len(self.nodes))
        if row == len(self.nodes):
            self.nodes.append(info)
            self._name_order = []
        self.nodes[row] = info
        (self.reserving.add if info.reservations else self.reserving.discard)(info.name)
        self._write(row, info)

    def drop(self, name: str) -> None:
        """The last row moves into the gap."""
        if name not in self.rows:
            return
        self._unshare()
        row, moved = self.rows.pop(name), self.nodes.pop()
        self.reserving.discard(name)
        self._name_order = []
        if moved.name != name:
            self.rows[moved.name], self.nodes[row] = row, moved
            self._write(row, moved)

    def _unshare(self, grow: bool = False) -> None:
        if len(self._sharers) > 1 or grow:
            more = ((0, 0), (0, 0), (0, len(self.nodes) // 4 if grow else 0))
            self.room, self.largest = np.pad(self.room, more), np.pad(self.largest, more)
            self.firsts, self.valid_up_to = np.pad(self.firsts, more), np.pad(self.valid_up_to, more)
            self.rows, self.nodes, self.reserving = dict(self.rows), list(self.nodes), set(self.reserving)
            self._sharers.discard(self)
            self._sharers = WeakSet([self])

    def _write(self, row: int, info: NodeInfo) -> None:
        """Victims that are going anyway count as free room, and guarded ones as not there to take."""
        victims = [each for each in info.victims if each.leaves_at is None and not each.permanent_guard]
        going = total_requests(each for each in info.victims if each.leaves_at is not None)
        nominated = total_requests(info.nominees)
        edges = _bucket_edges(len(victims))
        firsts = [victims[min(edge, len(victims) - 1)] for edge in edges[:-1]] if victims else []
        last_of_priority = {each.effective: position for position, each in enumerate(victims)}
        peers = [last_of_priority[each.effective] for each in firsts]
        self.firsts[0, :, row] = [each.effective for each in firsts] or 0
        self.firsts[1, :, row] = [each.size for each in firsts] or 0
        self.firsts[2, :, row] = [each.started_at for each in firsts] or 0
        valid_up_to = min((nominee.stored for nominee in info.nominees), default=math.inf)
        for name, column in self.columns.items():
            free = info.free.get(name, 0) + going.get(name, 0) - nominated.get(name, 0)
            amounts = [each.frees.get(name, 0) for each in victims]
            room = list(accumulate(amounts, initial=free))
            if room[0] < -LARGEST_AMOUNT or room[-1] > LARGEST_AMOUNT:
                valid_up_to = -math.inf
            elif room[0] == room[-1]:
                self.room[column, :, row], self.largest[column, :, row] = free, 0
            else:
                largest = list(accumulate(amounts, max))
                self.room[column, :, row] = [room[edge] for edge in edges]
                self.largest[column, :, row] = [largest[peer] for peer in peers]
        self.valid_up_to[0, 0, row] = valid_up_to


@lru_cache(maxsize=512)
def _bucket_edges(victims: int) -> Sequence[int]:
    """Where each bucket begins, then where the last one ends."""
    single = BUCKETS // 2
    shared = max(1, math.ceil((victims - single) / single))
    return [min(victims, bucket + max(0, bucket - single) * (shared - 1)) for bucket in range(BUCKETS + 1)]

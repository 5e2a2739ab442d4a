"""For every node, a score that no set of victims there can beat.

A bound ignores most guards and every filter but resources, since those only make things worse. It decides
the order in which nodes are tried and where the search may stop, and never what a plan is.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from webhook.model.placement import Placement
from webhook.preemption.cache.node_table import BUCKETS, LARGEST_AMOUNT, Integers, NodeTable
from webhook.preemption.planner.score import PRIORITY_OFFSET, Score, free_score
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.steps import Steps, in_batches

MOST_VICTIMS = 2**20
"""Keeps a sum of priorities exact as a float."""
_BOUNDS_AT_ONCE = 32

Mask = NDArray[np.bool_]


def lower_bounds(
    table: NodeTable,
    preemptor: Preemptor,
    among: Collection[str] | None = None,
    unsure: Iterable[str] = (),
    hopeless_too: bool = False,
    open_rows: Mask | None = None,
) -> Iterator[Score]:
    """Lowest first. Leaves out nodes where all that is below the preemptor would not make room.

    Where nothing can be said, the bound is the lowest of all: for the nodes that the caller is `unsure` of,
    those with a Reservation that the preemptor can use, and with `hopeless_too` those otherwise left out.
    """
    size = len(table.nodes)
    rows = np.arange(size) if among is None else table.rows_of(among)
    if open_rows is not None:
        rows = rows[open_rows[rows]]
    every_row = among is None and len(rows) == size
    cells, count, possible = _reach(table, preemptor, rows, slice(size) if every_row else rows)
    top, gang_size, start = (each.take(cells) for each in table.firsts)
    possible &= top < preemptor.ceiling
    unknown = table.valid_up_to[0, :size, 0] < (math.inf if preemptor.overrides else preemptor.stored)
    unknown |= preemptor.overrides
    unknown[table.rows_of([*unsure, *_with_usable_reservation(table, preemptor)])] = True
    lowest = unknown[rows] | (count == 0) | (~possible & hopeless_too)
    names = table.name_order()[rows]

    def names_at(positions: Integers) -> list[str]:
        return [table.nodes[row].node.name for row in rows[positions].tolist()]

    for positions in _ascending(np.flatnonzero(lowest), [names]):
        yield from map(free_score, names_at(positions))
    # All before the bucket are not enough, so one victim is at least as important as the bucket's first.
    count = np.maximum(count, gang_size.astype(np.int64))
    least = table.firsts[0].take(rows * BUCKETS)
    total = (top + PRIORITY_OFFSET + (count - 1) * (least + PRIORITY_OFFSET)).astype(np.int64)
    keys = (top, gang_size > 1, total, count, -start)
    for positions in _ascending(np.flatnonzero(possible & ~lowest), [*keys, names]):
        yield from map(Score, repeat(0), *(key[positions].tolist() for key in keys), names_at(positions))


def rows_open_to(placement: Placement, table: NodeTable) -> Steps[Mask]:
    """By node selector, node affinity and taints. Worth working out only for several pods."""
    is_open: list[bool] = []
    for batch in in_batches(table.nodes):
        is_open += (placement.selects(each.node) and placement.tolerates(each.node) for each in batch)
        yield
    return np.array(is_open, bool)


def _ascending(positions: Integers, keys: Sequence[NDArray[Any]]) -> Iterator[Integers]:
    """A few at a time. Most searches end among the very lowest, so the rest are sorted only if reached."""
    groups = []
    for level, key in enumerate(keys):
        if len(positions) <= _BOUNDS_AT_ONCE or level == len(keys) - 1:
            groups.append((positions, level))
            break
        values = key[positions]
        lowest = values == values.min()
        groups.append((positions[~lowest], level))
        positions = positions[lowest]
    for group, level in reversed(groups):
        ordered = group[np.lexsort([key[group] for key in reversed(keys[level:])])] if len(group) else group
        yield from (
            ordered[first : first + _BOUNDS_AT_ONCE] for first in range(0, len(group), _BOUNDS_AT_ONCE)
        )


def _reach(
    table: NodeTable, preemptor: Preemptor, rows: Integers, selection: Integers | slice
) -> tuple[Integers, Integers, Mask]:
    """For each row: the cell of the first bucket that gives enough, the fewest victims, and whether any does.

    `selection` gives the same rows, as a slice where that saves a copy.
    """
    steps, count = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64)
    possible, lacking = np.ones(len(rows), bool), []
    for name, requested in preemptor.pod.requests.items():
        if (column := table.columns.get(name)) is not None and requested > 0:
            amount = min(requested, LARGEST_AMOUNT)
            room = table.room[column, selection]
            if (shortfall := amount - room[:, 0]).max(initial=0) > 0:
                enough = room >= amount
                steps = np.maximum(steps, enough.argmax(axis=1))
                possible &= enough[:, -1]
                lacking.append((column, shortfall))
    cells = rows * BUCKETS + np.maximum(steps - 1, 0)
    for column, shortfall in lacking:
        count = np.maximum(count, -(-shortfall // np.maximum(table.largest[column].take(cells), 1)))
    return cells, np.minimum(count, MOST_VICTIMS), possible


def _with_usable_reservation(table: NodeTable, preemptor: Preemptor) -> Iterator[str]:
    for name in table.reserving:
        if any(preemptor.can_use(each.reservation) for each in table.nodes[table.rows[name]].reservations):
            yield name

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
_BUCKET_OF_STEP = np.clip(np.arange(BUCKETS + 2) - 1, 0, BUCKETS - 1)
"""By how many entries of a row's `room` are too little."""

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
    # A slice saves a copy of each array.
    selection = slice(size) if among is None and len(rows) == size else rows
    cells, count, possible = _reach(table, preemptor, rows, selection)
    top, gang_size, start = (each.take(cells) for each in table.firsts)
    possible &= top < preemptor.ceiling
    unknown = table.valid_up_to[0, 0, :size] < (math.inf if preemptor.overrides else preemptor.stored)
    unknown |= preemptor.overrides
    unknown[table.rows_of([*unsure, *_with_usable_reservation(table, preemptor)])] = True
    lowest = unknown[selection] | (count == 0) | (~possible & hopeless_too)
    names = table.name_order()[selection]

    def names_at(positions: Integers) -> list[str]:
        return [table.nodes[row].name for row in rows[positions].tolist()]

    for positions in _ascending(np.flatnonzero(lowest), [names]):
        yield from map(free_score, names_at(positions))
    # All before the bucket are not enough, so one victim is at least as important as the bucket's first.
    count = np.maximum(count, gang_size.astype(np.int64))
    least = table.firsts[0, 0, selection]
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
    """For each row: the cell of the first bucket that gives enough, the fewest victims, and if any does."""
    steps, count, lacking = np.zeros(len(rows), np.uint8), np.zeros(len(rows), np.int64), []
    for name, requested in preemptor.pod.requests.items():
        if (column := table.columns.get(name)) is not None and requested > 0:
            amount = min(requested, LARGEST_AMOUNT)
            room = table.room[column]
            if (shortfall := amount - room[0, selection]).max(initial=0) > 0:
                too_little = room[:, selection] < amount
                steps = np.maximum(steps, too_little.view(np.uint8).sum(axis=0, dtype=np.uint8))
                lacking.append((column, shortfall))
    cells = _BUCKET_OF_STEP.take(steps) * table.capacity + rows
    for column, shortfall in lacking:
        count = np.maximum(count, -(-shortfall // np.maximum(table.largest[column].take(cells), 1)))
    return cells, np.minimum(count, MOST_VICTIMS), steps <= BUCKETS


def _with_usable_reservation(table: NodeTable, preemptor: Preemptor) -> Iterator[str]:
    for name in table.reserving:
        if any(preemptor.can_use(each.reservation) for each in table.nodes[table.rows[name]].reservations):
            yield name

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
    steps, shortfalls = _reach(table, preemptor, selection, len(rows))
    cells = _BUCKET_OF_STEP.take(steps) * table.capacity + rows
    top = table.firsts[0].take(cells)
    possible = (steps <= BUCKETS) & (top < preemptor.ceiling)
    unknown = table.valid_up_to[0, 0, :size] < (math.inf if preemptor.overrides else preemptor.stored)
    unknown |= preemptor.overrides
    unknown[table.rows_of([*unsure, *_with_usable_reservation(table, preemptor)])] = True
    lowest = unknown[selection] | (steps == 0) | (~possible & hopeless_too)

    def names_of(some_rows: Integers) -> Iterator[str]:
        return (table.nodes[row].name for row in some_rows.tolist())

    def bounds_at(positions: Integers) -> Iterator[Score]:
        own_rows, own_cells, highest = rows[positions], cells[positions], top[positions]
        gang_size = table.firsts[1].take(own_cells)
        count = gang_size.astype(np.int64)
        for column, shortfall in shortfalls:
            largest = np.maximum(table.largest[column].take(own_cells), 1)
            count = np.maximum(count, -(-shortfall[positions] // largest))
        count = np.minimum(count, MOST_VICTIMS)
        # All before the bucket are not enough, so one victim is at least as important as the bucket's first.
        least = table.firsts[0, 0].take(own_rows)
        total = (highest + PRIORITY_OFFSET + (count - 1) * (least + PRIORITY_OFFSET)).astype(np.int64)
        keys = (highest, gang_size > 1, total, count, -table.firsts[2].take(own_cells))
        for some in _ascending([*keys, table.name_order()[own_rows]]):
            yield from map(Score, repeat(0), *(key[some].tolist() for key in keys), names_of(own_rows[some]))

    free = rows[lowest]
    for some in _ascending([table.name_order()[free]]):
        yield from map(free_score, names_of(free[some]))
    if len(ranked := (possible & ~lowest).nonzero()[0]):
        # Most searches end among the nodes with the least important victims.
        cheapest = (highest := top[ranked]) == highest.min()
        yield from bounds_at(ranked[cheapest])
        yield from bounds_at(ranked[~cheapest])


def rows_open_to(placement: Placement, table: NodeTable) -> Steps[Mask]:
    """By node selector, node affinity and taints. Worth working out only for several pods."""
    is_open: list[bool] = []
    for batch in in_batches(table.nodes):
        is_open += (placement.selects(each.node) and placement.tolerates(each.node) for each in batch)
        yield
    return np.array(is_open, bool)


def _ascending(keys: Sequence[NDArray[Any]]) -> Iterator[Integers]:
    """Positions, a few at a time. All but the very lowest are sorted only if they are reached."""
    groups, positions = [], np.arange(len(keys[0]))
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
    table: NodeTable, preemptor: Preemptor, selection: Integers | slice, rows: int
) -> tuple[NDArray[np.uint8], list[tuple[int, Integers]]]:
    """For each row: how many entries of its `room` are too little, and by column what it lacks now."""
    steps, shortfalls = np.zeros(rows, np.uint8), []
    for name, requested in preemptor.pod.requests.items():
        if (column := table.columns.get(name)) is not None and requested > 0:
            amount, room = min(requested, LARGEST_AMOUNT), table.room[column]
            if (shortfall := amount - room[0, selection]).max(initial=0) > 0:
                too_little = room[:, selection] < amount
                steps = np.maximum(steps, too_little.view(np.uint8).sum(axis=0, dtype=np.uint8))
                shortfalls.append((column, shortfall))
    return steps, shortfalls


def _with_usable_reservation(table: NodeTable, preemptor: Preemptor) -> Iterator[str]:
    for name in table.reserving:
        if any(preemptor.can_use(each.reservation) for each in table.nodes[table.rows[name]].reservations):
            yield name

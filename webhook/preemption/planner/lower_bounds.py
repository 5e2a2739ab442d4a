"""For every node, a score that no set of victims there can beat.

A bound ignores most guards and every filter but resources, since those only make things worse. It decides
the order in which nodes are tried and where the search may stop, and never what a plan is.
"""

import math
from collections.abc import Collection, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from webhook.preemption.cache.node_table import BUCKETS, LARGEST_AMOUNT, Integers, NodeTable
from webhook.preemption.planner.score import PRIORITY_OFFSET, Score, free_score
from webhook.preemption.preemptor import Preemptor

MOST_VICTIMS = 2**20
"""Keeps a sum of priorities exact as a float."""


def lower_bounds(
    table: NodeTable,
    preemptor: Preemptor,
    among: Collection[str] | None = None,
    unsure: Iterable[str] = (),
    hopeless_too: bool = False,
) -> Iterator[Score]:
    """Lowest first. Leaves out nodes where all that is below the preemptor would not make room.

    Where nothing can be said, the bound is the lowest of all: for the nodes that the caller is `unsure` of,
    those with a Reservation that the preemptor can use, and with `hopeless_too` those otherwise left out.
    """
    size = len(table.nodes)
    rows = np.arange(size) if among is None else table.rows_of(among)
    bucket, count, possible = _reach(table, preemptor, rows, every_row=among is None)
    top, gang_size, start = table.firsts[:, rows, bucket]
    possible &= top < preemptor.ceiling
    unknown = table.valid_up_to[0, :size, 0] < (math.inf if preemptor.overrides else preemptor.stored)
    unknown |= preemptor.overrides
    unknown[table.rows_of([*unsure, *_with_usable_reservation(table, preemptor)])] = True
    lowest = unknown[rows] | (count == 0) | (~possible & hopeless_too)
    names = table.name_order()[rows]

    def name_at(position: int) -> str:
        return table.nodes[int(rows[position])].name

    free = np.flatnonzero(lowest)
    yield from (free_score(name_at(position)) for position in free[np.argsort(names[free])].tolist())
    # All before the bucket are not enough, so one victim is at least as important as the bucket's first.
    count = np.maximum(count, gang_size)
    total = top + PRIORITY_OFFSET + (count - 1) * (table.firsts[0, rows, 0] + PRIORITY_OFFSET)
    keys = (top, gang_size > 1, total, count, -start)
    for at in _ascending(np.flatnonzero(possible & ~lowest), [*keys, names]):
        yield Score(
            0, top[at], bool(gang_size[at] > 1), int(total[at]), int(count[at]), -start[at], name_at(at)
        )


def _ascending(positions: Integers, keys: list[NDArray[np.generic]]) -> Iterator[int]:
    """Sorts one priority at a time, since most searches end within the first."""
    while len(positions):
        first = keys[0][positions] == keys[0][positions].min()
        group, positions = positions[first], positions[~first]
        yield from group[np.lexsort([key[group] for key in reversed(keys[1:])])].tolist()


def _reach(
    table: NodeTable, preemptor: Preemptor, rows: Integers, every_row: bool
) -> tuple[Integers, Integers, NDArray[np.bool_]]:
    """For each row: the first bucket that gives enough, the fewest victims, and whether any bucket does."""
    steps, count = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64)
    lacking = []
    for name, requested in preemptor.pod.requests.items():
        if (column := table.columns.get(name)) is not None and requested > 0:
            amount = min(requested, LARGEST_AMOUNT)
            room = table.room[column, slice(len(rows)) if every_row else rows]
            if (shortfall := amount - room[:, 0]).max(initial=0) > 0:
                steps = np.maximum(steps, (room < amount).sum(axis=1))
                lacking.append((column, shortfall))
    bucket = np.clip(steps - 1, 0, BUCKETS - 1)
    for column, shortfall in lacking:
        count = np.maximum(count, -(-shortfall // np.maximum(table.largest[column, rows, bucket], 1)))
    return bucket, np.minimum(count, MOST_VICTIMS), steps <= BUCKETS


def _with_usable_reservation(table: NodeTable, preemptor: Preemptor) -> Iterator[str]:
    for name in table.reserving:
        if any(preemptor.can_use(each.reservation) for each in table.nodes[table.rows[name]].reservations):
            yield name

"""Long work, cut into steps so that a server can answer other requests meanwhile."""

from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from typing import Generic, TypeVar

T = TypeVar("T")

Steps = Generator[None, None, T]
"""Work that yields every millisecond or so. Its caller may let other requests in, or give up."""

BATCH = 200


class Work(Generic[T]):
    """Iterating takes the steps. After the last one, `result` is set."""

    result: T

    def __init__(self, steps: Steps[T]) -> None:
        self._steps = steps

    def __iter__(self) -> Steps[None]:
        self.result = yield from self._steps


def in_batches(items: Iterable[T]) -> Iterator[list[T]]:
    """For a loop that yields after each batch."""
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, BATCH)), [])


def finish(steps: Steps[T]) -> T:
    work = Work(steps)
    for _ in work:
        pass
    return work.result

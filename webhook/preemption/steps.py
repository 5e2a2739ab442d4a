"""Long work, cut into steps so that a server can answer other requests meanwhile."""

from collections.abc import Generator
from typing import Generic, TypeVar

T = TypeVar("T")

Steps = Generator[None, None, T]
"""Work that yields every millisecond or so. Its caller may let other requests in, or give up."""


class Work(Generic[T]):
    """Iterating takes the steps. After the last one, `result` is set."""

    result: T

    def __init__(self, steps: Steps[T]) -> None:
        self._steps = steps

    def __iter__(self) -> Steps[None]:
        self.result = yield from self._steps


def finish(steps: Steps[T]) -> T:
    work = Work(steps)
    for _ in work:
        pass
    return work.result

"""Shares the event loop between a long run of objects and the requests that wait."""

import asyncio
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

TURN_SECONDS = 0.005
PAUSE_SHARE = 0.1
"""Answering a request takes several turns of the loop, so a bare yield after a dear object is too little."""


class Pacer:
    """Pauses a loop that would not suspend by itself, as when it reads what is buffered already."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock = clock
        self._worked = 0.0

    async def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        began = self._clock()
        result = work(*args, **kwargs)
        self._worked += self._clock() - began
        if self._worked >= TURN_SECONDS:
            pause, self._worked = self._worked * PAUSE_SHARE, 0
            await asyncio.sleep(pause)
        return result

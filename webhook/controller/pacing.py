"""Takes the steps of long work without holding the event loop."""

import asyncio
import time
from typing import TypeVar

from webhook.preemption import Steps, Work

TURN_SECONDS = 0.005
"""How long one piece of work may hold the event loop while a scheduler could be waiting."""

T = TypeVar("T")


async def paced(steps: Steps[T]) -> T:
    work, turn_ends = Work(steps), time.monotonic() + TURN_SECONDS
    for _ in work:
        if time.monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = time.monotonic() + TURN_SECONDS
    return work.result

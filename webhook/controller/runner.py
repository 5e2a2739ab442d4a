"""Starts the actions of decisions that are made anew on every pass."""

import asyncio
import math
import time
from collections.abc import Coroutine, Hashable
from typing import Any

from webhook.controller.executor import Executor
from webhook.controller.outcome import Outcome
from webhook.preemption import (
    Decision,
)

RETRY_SECONDS = {Outcome.DONE: 1, Outcome.OUTDATED: 0.5, Outcome.REFUSED: 5, Outcome.FAILED: 5}
"""Before the same actions are tried again. `kubectl drain` waits as long after a refused eviction."""


class Runner:
    """Carries out one decision at a time for each subject, and does not repeat one at once."""

    def __init__(self, executor: Executor, tasks: asyncio.TaskGroup) -> None:
        self._executor, self._tasks = executor, tasks
        self._last: dict[Hashable, tuple[object, float]] = {}
        self.finished = 0

    def knows(self, key: Hashable) -> bool:
        return key in self._last

    @property
    def due(self) -> float:
        return min((until for _, until in self._last.values()), default=math.inf)

    def forget_old(self) -> None:
        self._last = {key: last for key, last in self._last.items() if last[1] > time.monotonic()}

    def run(self, key: Hashable, decision: Decision) -> None:
        actions, until = self._last.get(key, (None, 0))
        if decision.actions and until != math.inf and actions != decision.actions:
            self._last[key] = decision.actions, math.inf
            self._tasks.create_task(self._finish(key, decision, self._executor.start(decision)))

    async def _finish(
        self, key: Hashable, decision: Decision, carrying_out: Coroutine[Any, Any, Outcome]
    ) -> None:
        outcome = await carrying_out
        self._last[key] = decision.actions, time.monotonic() + RETRY_SECONDS[outcome]
        self.finished += 1

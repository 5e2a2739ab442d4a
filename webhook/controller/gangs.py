"""Finishes the eviction of whole gangs."""

import asyncio

from webhook.controller.executor import Executor
from webhook.controller.runner import Runner
from webhook.model.group import GroupKey
from webhook.model.pod import Pod
from webhook.preemption import (
    Cache,
    Decision,
    State,
    rest_of_gang,
)

POLL_SECONDS = 0.5


class GangFinisher:
    """Evicts what is left of each gang that bears the mark of an eviction begun."""

    def __init__(self, cache: Cache, executor: Executor) -> None:
        self._cache, self._executor = cache, executor
        self._marked: dict[str, GroupKey] = {}
        cache.store.pods.subscribe(self._on_pod)

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            runner = Runner(self._executor, tasks)
            while True:
                runner.forget_old()
                for key in set(self._marked.values()):
                    if not runner.knows(key) and (rest := rest_of_gang(self._cache.gang(key), self._cache)):
                        runner.run(key, Decision((), State.PREEMPTING, None, (rest,)))
                await asyncio.sleep(POLL_SECONDS)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and old.gang_evicted_up_to:
            self._marked.pop(old.uid, None)
        if new is not None and new.gang_evicted_up_to and new.membership and not new.terminating:
            self._marked[new.uid] = new.membership.group

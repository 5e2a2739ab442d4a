"""What the sidecar's handlers share: the cache, the way long work is paced, and the counting of verdicts."""

import asyncio
import time
from collections.abc import Iterable
from typing import TypeVar

from prometheus_client import Counter, Gauge

from webhook.cluster.events import Events
from webhook.cluster.watch import Watches
from webhook.model.kinds import ALL_KINDS
from webhook.preemption.judging.reasons import Reason
from webhook.preemption.searching.search import Steps
from webhook.preemption.state.cluster import Cluster
from webhook.server.cache_metrics import CacheMetrics
from webhook.server.http import Failure
from webhook.server.service import Context

TURN_SECONDS = 0.005
"""How long one piece of work may hold the event loop while a scheduler could be waiting."""
REFRESH_SECONDS = 0.1
"""A plan has to catch up with the events of this long: 25 ms of work at 1,000 events a second."""

T = TypeVar("T")


async def paced(steps: Steps[T]) -> T:
    turn_ends = time.monotonic() + TURN_SECONDS
    while True:
        try:
            next(steps)
        except StopIteration as done:
            result: T = done.value
            return result
        if time.monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = time.monotonic() + TURN_SECONDS


class Sidecar:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.cluster = Cluster(context.store, context.policy.current, context.own_namespace)
        self.watches = Watches(context.api, context.store, ALL_KINDS)
        self.events = Events(context.api)
        context.policy.subscribe(self.cluster.use)
        registry = context.registry
        registry.register(CacheMetrics(self.watches))
        verdicts = Counter("podrank_verdicts", "Verdicts on victims.", ["reason"], registry=registry)
        self._verdicts = {reason: verdicts.labels(reason) for reason in Reason}
        promises = Gauge("podrank_promises", "Preemptors whose victims are being held.", registry=registry)
        promises.set_function(lambda: len(self.cluster.promises))

    def require_fresh_cache(self) -> None:
        if cause := self.watches.unusable():
            raise Failure(503, cause)

    def count(self, reasons: Iterable[Reason]) -> None:
        for reason in reasons:
            self._verdicts[reason].inc()

    async def refresh_views(self) -> None:
        """Works out what events have spoiled before a request has to."""
        while True:
            if not self.watches.unsynced():
                self.cluster.advance(time.time())
                await paced(self.cluster.refresh(time.time()))
            await asyncio.sleep(REFRESH_SECONDS)

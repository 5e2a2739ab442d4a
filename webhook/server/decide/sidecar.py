"""What the sidecar's handlers and jobs share: the cache, the clock, Events, and the counting of verdicts."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from prometheus_client import Counter, Gauge

from webhook.cluster.events import Events
from webhook.cluster.watch import Watches
from webhook.controller.pacing import paced
from webhook.controller.reports import Reports
from webhook.model.kinds import ALL_KINDS
from webhook.preemption import Breaker, Cache, Reason
from webhook.server.cache_metrics import CacheMetrics
from webhook.server.http import Failure
from webhook.server.service import Context

REFRESH_SECONDS = 0.1
"""A plan has to catch up with the events of this long: 25 ms of work at 1,000 events a second."""


@dataclass(frozen=True)
class Limits:
    """How much one request may ask of the sidecar."""

    extender_seconds: float = 0.5
    """Half of the shipped `httpTimeout`. While the scheduler waits for us it schedules no other pod."""
    plan_seconds: float = 30
    query_bytes: int = 16 * 2**20
    """Two thousand whole pods. More than that can be named by reference."""
    concurrent_plans: int = 4
    """Plans take turns with everything else, so each further one would lengthen a scheduler's wait."""
    group_pods: int = 10_000


class Sidecar:
    """The state of one `podrank decide` process."""

    def __init__(self, context: Context, limits: Limits, clock: Callable[[], float]) -> None:
        self.limits, self._clock = limits, clock
        self.context, registry = context, context.registry
        self.cache = Cache(context.store, context.policy.current, context.own_namespace, context.preempt_for)
        self.watches = Watches(context.api, context.store, ALL_KINDS)
        self.events = Events(context.api)
        self.reports = Reports(self.events, registry, self.now)
        self.breaker = Breaker()
        self._refreshed = False
        context.policy.subscribe(self.cache.use)
        registry.register(CacheMetrics(self.watches))
        verdicts = Counter("podrank_verdicts", "Verdicts on victims.", ["reason"], registry=registry)
        self._verdicts = {reason: verdicts.labels(reason) for reason in Reason}
        assumed = Gauge(
            "podrank_promises", "Plans whose victims are assumed to be evicted.", registry=registry
        )
        assumed.set_function(lambda: len(self.cache.assumptions))

    def now(self) -> float:
        """The API server's time, since that made the timestamps that runtimes are counted from."""
        return self.context.api.now() if self.context.api else self._clock()

    def unready(self) -> str | None:
        """The first plan in a large cluster would otherwise wait seconds for the first refresh."""
        return self.watches.unusable() or (None if self._refreshed else "the cache is being indexed")

    def require_fresh_cache(self) -> None:
        if cause := self.watches.unusable():
            raise Failure(503, cause)

    def count(self, reasons: Iterable[Reason]) -> None:
        for reason in reasons:
            self._verdicts[reason].inc()

    async def refresh_cache(self) -> None:
        """Works out what events have changed before a request has to."""
        while True:
            if not self.watches.unsynced():
                await paced(self.cache.refresh(self.now()))
                self._refreshed = True
            await asyncio.sleep(REFRESH_SECONDS)

"""Contends for the Lease, and runs the controllers while this replica holds it."""

import asyncio
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Gauge

from webhook.cluster.api import Api
from webhook.cluster.lease import Lease
from webhook.controller.client import Client
from webhook.controller.executor import Executor
from webhook.controller.gangs import GangFinisher
from webhook.controller.pods import PodController
from webhook.controller.reports import Reports
from webhook.controller.reservations import has_work, serve_reservations
from webhook.model.names import SYSTEM_NAMESPACE
from webhook.model.pod import Pod
from webhook.preemption import ASSUMED_SECONDS, Assumption, Breaker, Cache, bypassed_guard, finish

LEASE_NAME = "podrank-reservations"
"""One name in every release, or two leaders would act during an upgrade."""
POLL_SECONDS = 0.1


class Leader:
    """This replica's part in carrying out preemption."""

    def __init__(
        self,
        api: Api,
        cache: Cache,
        reports: Reports,
        breaker: Breaker,
        unusable: Callable[[], str | None],
        now: Callable[[], float],
        own_namespace: str,
        registry: CollectorRegistry,
    ) -> None:
        """`unusable` says why the cache cannot be trusted, if it cannot."""
        self._cache, self._reports, self._breaker = cache, reports, breaker
        self._unusable, self._now, self._own_namespace = unusable, now, own_namespace
        self._lease = Lease(api, LEASE_NAME)
        self._executor = Executor(Client(api, self._lease, unusable), cache, reports, now)
        self._pods = PodController(cache, self._executor, reports, breaker, now)
        self._gangs = GangFinisher(cache, self._executor)
        cache.store.pods.subscribe(self._on_pod)
        for name, meaning, holds in (
            ("podrank_leader", "1 while this replica holds the Lease.", lambda: self._lease.held),
            ("podrank_leader_wanted", "1 while some replica should hold it.", self._is_wanted),
            (
                "podrank_evictions_paused",
                "1 after a run of fruitless plans.",
                lambda: now() < breaker.paused_until,
            ),
        ):
            Gauge(name, meaning, registry=registry).set_function(holds)

    async def contend(self) -> None:
        await self._lease.keep(self._lease_namespace)

    async def lead(self) -> None:
        while True:
            if self._may_act():
                async with asyncio.TaskGroup() as controllers:
                    reservations = serve_reservations(
                        self._cache,
                        self._pods.changes,
                        self._executor,
                        self._reports,
                        self._breaker,
                        self._now,
                    )
                    running = [
                        controllers.create_task(each)
                        for each in (self._pods.serve(), self._gangs.serve(), reservations)
                    ]
                    await self._follow_policy()
                    for task in running:
                        task.cancel()
            await asyncio.sleep(POLL_SECONDS)

    async def _follow_policy(self) -> None:
        """Returns once this replica may no longer act."""
        policy = self._cache.ranker.policy
        while self._may_act():
            if policy is not (policy := self._cache.ranker.policy):
                self._pods.look_at_all()
            await asyncio.sleep(POLL_SECONDS)

    def _may_act(self) -> bool:
        return self._lease.held and not self._unusable()

    def _is_wanted(self) -> bool:
        return bool(self._cache.ranker.preempt_for) or has_work(self._cache)

    def _lease_namespace(self) -> str | None:
        """None if there is nothing to lead, or if a replica with a better cache should."""
        if self._unusable() or not self._is_wanted():
            return None
        # Run from outside the cluster, podrank may have no namespace.
        return (
            self._own_namespace if self._cache.store.namespaces.get(self._own_namespace) else SYSTEM_NAMESPACE
        )

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        """Tells of a scheduler's own evictions that a guard would have stopped."""
        if not (
            old
            and new
            and new.preempted_by_scheduler
            and not old.preempted_by_scheduler
            and old.uid == new.uid
        ):
            return
        cache, at = self._cache, self._now()
        guard = None if self._unusable() else finish(bypassed_guard(old, new, cache, at))
        cache.assume(("preempted", new.uid), Assumption(at, at + ASSUMED_SECONDS, (new.uid,)))
        if guard and (self._lease.held or not self._is_wanted()):
            self._reports.bypassed(new, guard, cache.ranker.policy.mode)

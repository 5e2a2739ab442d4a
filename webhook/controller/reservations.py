"""Serves the Reservations that wait for room."""

import asyncio
import time
from collections.abc import Callable

from webhook.controller.changes import Changes
from webhook.controller.executor import Executor
from webhook.controller.pacing import paced
from webhook.controller.reports import Reports
from webhook.controller.runner import Runner
from webhook.preemption import (
    Breaker,
    Cache,
    Decision,
    Hold,
    State,
    concerns_us,
    holder_of,
    reconcile_reservations,
    still_holds,
)

POLL_SECONDS = 0.1
REST_FACTOR = 10
"""Rest for each second of planning: however many Reservations wait, the rest keeps most of the core."""
PERIODIC_SECONDS = 60


def has_work(cache: Cache) -> bool:
    store = cache.store
    return any(map(concerns_us, store.reservations)) or any(
        node.taints and holder_of(node) is not None for node in store.nodes
    )


async def serve_reservations(
    cache: Cache,
    changes: Changes,
    executor: Executor,
    reports: Reports,
    breaker: Breaker,
    now: Callable[[], float],
) -> None:
    room_since: dict[str, float] = {}
    seen, due = None, 0.0
    try:
        async with asyncio.TaskGroup() as tasks:
            runner = Runner(executor, tasks)
            while True:
                began, state = time.monotonic(), (changes.tick, runner.finished)
                if state != seen or began >= min(due, runner.due):
                    seen, due, version = state, began + PERIODIC_SECONDS, cache.assumptions.version
                    runner.forget_old()
                    if not has_work(cache):
                        reports.reservations_decided(())
                        await asyncio.sleep(5 * POLL_SECONDS)
                        continue
                    policy = cache.ranker.policy
                    agenda = await paced(
                        reconcile_reservations(cache, now(), room_since, breaker.paused_until)
                    )
                    if policy is not cache.ranker.policy:
                        seen = None
                        continue
                    interrupted, decisions = version != cache.assumptions.version, agenda.decisions
                    reports.reservations_decided(decisions)
                    room_since = {
                        each.preemptors[0].pod.uid: each.room_since for each in decisions if each.room_since
                    }
                    due = min([due, *(began + each.until - now() for each in decisions)])
                    for decision in decisions:
                        if interrupted and not still_holds(decision, agenda.made_on, cache, now()):
                            seen = None
                        else:
                            runner.run(decision.preemptors[0].pod.uid, decision)
                    for action in agenda.leftovers:
                        key = action.node if isinstance(action, Hold) else action.subject.key
                        runner.run(key, Decision((), State.CANCELLED, None, (action,)))
                await asyncio.sleep(max(POLL_SECONDS, REST_FACTOR * (time.monotonic() - began)))
    finally:
        reports.reservations_decided(())

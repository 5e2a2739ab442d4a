"""What the two schedulers' extenders share."""

import asyncio
import collections
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import msgspec
import structlog
from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Gauge

from webhook.cluster.nesting import decode_any_depth
from webhook.model.errors import Unreadable
from webhook.model.kinds import PODS
from webhook.model.pod import Pod
from webhook.preemption.judging.verdicts import Verdict
from webhook.server.decide.wire import MAX_OBJECT_BYTES
from webhook.server.http import Failure, decoding, read_body

MAX_BODY_BYTES = 64 * 2**20
"""Without nodeCacheCapable, kube-scheduler sends each victim whole: 500 nodes can take 12 MiB."""
MAX_PRUNED_BYTES = 10 * 2**20
"""Pruning much more than this would outlast a scheduler's patience."""

OUTCOMES = ("allowed", "replaced", "refused", "echoed")
REFUSED = "PreemptionRefused"
"""The reason of the Event on a preemptor."""

T = TypeVar("T")

log = structlog.get_logger()


class ExtenderMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._requests = Counter(
            "podrank_extender_requests", "Answers to schedulers.", ["scheduler", "outcome"], registry=registry
        )
        self._last_call = Gauge(
            "podrank_extender_last_call_timestamp_seconds",
            "When a scheduler was last answered.",
            ["scheduler"],
            registry=registry,
        )
        for scheduler in ("kube-scheduler", "volcano"):
            self._last_call.labels(scheduler)
            for outcome in OUTCOMES:
                self._requests.labels(scheduler, outcome)

    def count(self, scheduler: str, outcome: str) -> None:
        self._requests.labels(scheduler, outcome).inc()
        self._last_call.labels(scheduler).set(time.time())


async def read_call(request: web.Request, shape: type[T]) -> T:
    """Schedulers pass on tenants' pods, and one that is nested very deeply must not fail the whole call."""
    body, decode = await read_body(request, MAX_BODY_BYTES), partial(msgspec.json.decode, type=shape)
    with decoding():
        call: T = await _decoded(decode, body)
    return call


async def _decoded(decode: Callable[[bytes], T], body: bytes) -> T:
    try:
        return decode(body)
    except RecursionError:
        if len(body) > MAX_PRUNED_BYTES:
            raise
    # Pruning can take most of a second, for which other calls must not wait.
    return await asyncio.to_thread(decode_any_depth, decode, body)


def read_preemptor(body: msgspec.Raw, field: str) -> Pod:
    if len(body) > MAX_OBJECT_BYTES:
        raise Failure(400, f"{field}: the pod is larger than {MAX_OBJECT_BYTES // 2**20} MiB")
    try:
        return PODS.read(body)
    except Unreadable as error:
        raise Failure(400, f"{field}: {error}") from None


@contextmanager
def auditing(scheduler: str) -> Iterator[None]:
    """Audit mode changes nothing, so nothing that goes wrong while deciding may reach the scheduler."""
    try:
        yield
    except Exception as error:
        unexpected = not isinstance(error, Failure)
        log.warning("preemption_not_audited", scheduler=scheduler, cause=str(error), exc_info=unexpected)


def counted(kept: Iterable[Verdict]) -> str:
    """For an Event. Counts only: the victims may be another tenant's."""
    counts = collections.Counter(verdict.reason for verdict in kept)
    return ", ".join(f"{count} {reason}" for reason, count in sorted(counts.items()))

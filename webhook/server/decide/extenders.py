"""What the two schedulers' extenders share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import msgspec
import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge

from webhook.cluster import nesting
from webhook.model.errors import Unreadable
from webhook.model.kinds import PODS
from webhook.model.pod import Pod
from webhook.server.decide.wire import MAX_OBJECT_BYTES
from webhook.server.http import Failure, decoding

MAX_BODY_BYTES = 64 * 2**20
"""Without nodeCacheCapable, kube-scheduler sends each victim whole: 500 nodes can take 12 MiB."""
MAX_PRUNED_BYTES = 10 * 2**20
"""Pruning much more than this would outlast a scheduler's patience."""

OUTCOMES = ("allowed", "replaced", "refused", "echoed")

T = TypeVar("T")

log = structlog.get_logger()


class ExtenderMetrics:
    """How each scheduler has been answered."""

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


async def decode_call(body: bytes, shape: type[T]) -> T:
    """Schedulers pass on tenants' pods, and one that is nested very deeply must not fail the whole call."""
    with decoding():
        call: T = await nesting.decode(partial(msgspec.json.decode, type=shape), body, MAX_PRUNED_BYTES)
    return call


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

"""What the two schedulers' extenders share."""

import time

import msgspec
from prometheus_client import CollectorRegistry, Counter, Gauge

from webhook.model.errors import Unreadable
from webhook.model.kinds import PODS
from webhook.model.pod import Pod
from webhook.server.http import Failure

MAX_BODY_BYTES = 64 * 2**20
"""Without nodeCacheCapable, kube-scheduler sends each victim whole: 500 nodes can take 12 MiB."""

OUTCOMES = ("allowed", "replaced", "refused", "echoed")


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


def read_preemptor(body: msgspec.Raw, field: str) -> Pod:
    try:
        return PODS.read(body)
    except Unreadable as error:
        raise Failure(400, f"{field}: {error}") from None

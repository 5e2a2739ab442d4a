"""Kubernetes Events, written in the background."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import math
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import structlog

from webhook.cluster.errors import ClusterError
from webhook.cluster.event_queue import Content, EventLimits, EventQueue, ObjectRef, Series, Severity
from webhook.cluster.paths import resource_path
from webhook.model.event_names import COMPONENT
from webhook.model.kinds import PODS, RESERVATIONS
from webhook.model.meta import rfc3339
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation

if TYPE_CHECKING:
    from webhook.cluster.api import Api

__all__ = ["Events", "ObjectRef", "Severity", "object_ref"]

MESSAGE_CHARACTERS = 1024
"""The most that events.k8s.io allows in a note."""
FLUSH_SECONDS = 2
"""Within the time that a job gets to tidy up at exit."""
_NAME_CHARACTERS = 200
_POLL_SECONDS = 0.25
_GIVING_WAY_SECONDS = 0.5
_HOPELESS = (400, 404, 413, 422)
"""The Event is invalid, or its namespace is gone."""

log = structlog.get_logger()


def object_ref(subject: Pod | Reservation) -> ObjectRef:
    kind, ref = PODS if isinstance(subject, Pod) else RESERVATIONS, subject.ref
    return ObjectRef(kind.api_version, kind.name, ref.namespace, ref.name, subject.uid)


class Events:
    """The one writer and throttle of Events. With no API, as with a snapshot, it only throttles."""

    def __init__(
        self, api: Api | None, limits: EventLimits | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._api, self._limits, self._clock = api, limits or EventLimits(), clock
        self._queue = EventQueue(self._limits)
        self._emitted = asyncio.Event()
        self._last_status: int | None = None
        self._slow_until = -math.inf

    def emit(
        self,
        about: ObjectRef,
        reason: str,
        message: str,
        severity: Severity,
        annotations: Mapping[str, str] | None = None,
    ) -> bool:
        """Returns whether it is news. It may be called on every pass; for one reason the last message wins.

        Tenants can read Events, so `message` must not name another namespace's objects.
        """
        self._emitted.set()
        content = Content(message[:MESSAGE_CHARACTERS], severity, annotations or {})
        return self._queue.add(about, reason, content, self._clock())

    def give_way(self) -> None:
        """For a moment, so that a burst of evictions has the API server to itself."""
        if self._queue.backlog < self._limits.put_off:
            self._slow_until = self._clock() + _GIVING_WAY_SECONDS

    async def write(self) -> None:
        """Runs until it is cancelled, and then writes what it still can."""
        if self._api is None:
            return
        try:
            while True:
                self._emitted.clear()
                await self.flush()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS):
                        await self._emitted.wait()
        except asyncio.CancelledError:
            self._slow_until = -math.inf
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(FLUSH_SECONDS):
                    await self.flush()
            raise

    async def flush(self) -> None:
        """Writes all that is due."""
        limits = self._limits
        free = asyncio.Semaphore(limits.writers)
        async with asyncio.TaskGroup() as writers:
            while self._api and await free.acquire() and (series := self._queue.take(self._clock())):
                writers.create_task(self._try(self._api, series)).add_done_callback(lambda _: free.release())
                slow = self._clock() < self._slow_until
                await asyncio.sleep(1 / (limits.slow_writes_per_second if slow else limits.writes_per_second))

    async def _try(self, api: Api, series: Series) -> None:
        content, settled = series.latest, False
        try:
            await _write(api, series, content)
            settled, self._last_status = True, None
        except ClusterError as error:
            settled = error.status in _HOPELESS
            if error.status != self._last_status:  # an outage is logged once
                log.warning("event_not_written", cause=str(error), retrying=not settled)
            self._last_status = error.status
        finally:
            if settled:
                self._queue.written(series, content, self._clock())
            else:
                self._queue.failed(series, self._clock())


async def _write(api: Api, series: Series, content: Content) -> None:
    """A series is one Event, so a pod that waits for days leaves just one. Other annotations make another."""
    about, now = series.about, rfc3339(api.now())
    # Events on cluster-scoped objects live in `default`, where kubectl looks for them.
    namespace, name = about.namespace or "default", _name(series, content)
    path = resource_path("v1", "events", namespace, name)
    update = {"type": content.severity, "message": content.message, "lastTimestamp": now}
    if series.written and series.written.annotations == content.annotations:
        try:
            await api.merge_patch(path, update | {"count": series.count + 1})
        except ClusterError as error:
            if error.status != 404:  # it has expired
                raise
        else:
            series.count += 1
            return
    event = {
        "metadata": {"name": name, "annotations": dict(content.annotations)},
        "involvedObject": {
            "apiVersion": about.api_version,
            "kind": about.kind,
            "namespace": about.namespace,
            "name": about.name,
            "uid": about.uid,
        },
        "reason": series.reason,
        "source": {"component": COMPONENT},
        "firstTimestamp": now,
        "count": 1,
    }
    try:
        await api.create(resource_path("v1", "events", namespace), event | update)
    except ClusterError as error:
        if error.status != 409:
            raise
        await api.merge_patch(path, update)
    series.count = 1


def _name(series: Series, content: Content) -> str:
    """The same on a retry and on another replica, so that neither leaves a copy."""
    identity = repr((tuple(series.about), series.reason, sorted(content.annotations.items())))
    digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
    return f"{series.about.name[:_NAME_CHARACTERS].rstrip('.-')}.{digest}"

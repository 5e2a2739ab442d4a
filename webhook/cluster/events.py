"""Kubernetes Events, written in the background and at a limited rate."""

from __future__ import annotations

import asyncio
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal
from urllib.parse import quote

import structlog

from webhook.cluster.errors import ClusterError
from webhook.model.kinds import PODS, RESERVATIONS
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation

if TYPE_CHECKING:
    from webhook.cluster.api import Api

REPEAT_SECONDS = 60.0
"""The least time between two Events with one reason on one object. A scheduler retries far more often."""
PER_SECOND = 5
"""client-go's default rate for a whole controller."""
BACKLOG = 256
MESSAGE_CHARACTERS = 1024
"""The most that events.k8s.io allows in a note."""
_NAME_CHARACTERS = 200

log = structlog.get_logger()


class Events:
    """With no API, as with a snapshot, nothing is written."""

    def __init__(self, api: Api | None) -> None:
        self._api = api
        self._queue: asyncio.Queue[tuple[str, dict[str, object]]] = asyncio.Queue(BACKLOG)
        self._quiet_until: dict[tuple[str, str], float] = {}

    def emit(
        self, subject: Pod | Reservation, reason: str, message: str, severity: Literal["Normal", "Warning"]
    ) -> None:
        """Tenants can read Events, so `message` must not name another namespace's objects."""
        now = time.monotonic()
        while self._quiet_until and self._quiet_until[oldest := next(iter(self._quiet_until))] <= now:
            del self._quiet_until[oldest]
        if self._api is None or (subject.uid, reason) in self._quiet_until or self._queue.full():
            return
        self._quiet_until[subject.uid, reason] = now + REPEAT_SECONDS
        kind, ref = PODS if isinstance(subject, Pod) else RESERVATIONS, subject.ref
        timestamp = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        event: dict[str, object] = {
            "metadata": {"name": f"{ref.name[:_NAME_CHARACTERS].rstrip('.-')}.{time.time_ns():x}"},
            "involvedObject": {
                "apiVersion": kind.api_version,
                "kind": ref.kind,
                "namespace": ref.namespace,
                "name": ref.name,
                "uid": subject.uid,
            },
            "type": severity,
            "reason": reason,
            "message": message[:MESSAGE_CHARACTERS],
            "source": {"component": "podrank"},
            "firstTimestamp": timestamp,
            "lastTimestamp": timestamp,
            "count": 1,
        }
        # Events on cluster-scoped objects live in `default`, where kubectl looks for them.
        self._queue.put_nowait((ref.namespace or "default", event))

    async def write(self) -> None:
        while self._api is not None:
            namespace, event = await self._queue.get()
            try:
                await self._api.call("POST", f"/api/v1/namespaces/{quote(namespace, safe='')}/events", event)
            except ClusterError as error:
                log.warning("event_not_written", cause=str(error))
            await asyncio.sleep(1 / PER_SECOND)

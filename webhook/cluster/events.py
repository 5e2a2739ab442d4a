"""Kubernetes Events, written in the background and at a limited rate."""

from __future__ import annotations

import asyncio
import time
from collections import OrderedDict
from collections.abc import Hashable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from urllib.parse import quote

import structlog

from webhook.cluster.errors import ClusterError
from webhook.model.kinds import PODS, RESERVATIONS, Kind
from webhook.model.meta import Ref
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation

if TYPE_CHECKING:
    from webhook.cluster.api import Api

REPEAT_SECONDS = 60.0
"""The least time between two Events with one reason on one object. A scheduler retries far more often."""
PER_SECOND = 5
"""client-go's default rate for a whole controller."""
BACKLOG = 256
"""Under a minute of writing. Later Events are dropped, and come again with the next refusal."""
REMEMBERED = 4096
"""As many as client-go remembers."""
MESSAGE_CHARACTERS = 1024
"""The most that events.k8s.io allows in a note."""
_NAME_CHARACTERS = 200
_MERGE_PATCH = "application/merge-patch+json"

log = structlog.get_logger()


class Throttle:
    """Lets each key through once in REPEAT_SECONDS."""

    def __init__(self) -> None:
        self._quiet_until: OrderedDict[Hashable, float] = OrderedDict()

    def is_due(self, key: Hashable, at: float) -> bool:
        while self._quiet_until and next(iter(self._quiet_until.values())) <= at:
            self._quiet_until.popitem(last=False)
        if key in self._quiet_until:
            return False
        self._quiet_until[key] = at + REPEAT_SECONDS
        return True


class _Note(NamedTuple):
    kind: Kind[Any]
    ref: Ref
    uid: str
    reason: str
    message: str
    severity: str


class Events:
    """With no API, as with a snapshot, nothing is written."""

    def __init__(self, api: Api | None) -> None:
        self._api = api
        self._queue: asyncio.Queue[_Note] = asyncio.Queue(BACKLOG)
        self._throttle = Throttle()
        self._written: OrderedDict[_Note, tuple[str, int]] = OrderedDict()
        """Each Event's name and count."""

    def emit(
        self, subject: Pod | Reservation, reason: str, message: str, severity: Literal["Normal", "Warning"]
    ) -> None:
        """Tenants can read Events, so `message` must not name another namespace's objects."""
        if self._api is None or self._queue.full():
            return
        if self._throttle.is_due((subject.uid, reason), time.monotonic()):
            kind = PODS if isinstance(subject, Pod) else RESERVATIONS
            self._queue.put_nowait(
                _Note(kind, subject.ref, subject.uid, reason, message[:MESSAGE_CHARACTERS], severity)
            )

    async def write(self) -> None:
        while self._api is not None:
            try:
                await self._write(self._api, await self._queue.get())
            except ClusterError as error:
                log.warning("event_not_written", cause=str(error))
            await asyncio.sleep(1 / PER_SECOND)

    async def _write(self, api: Api, note: _Note) -> None:
        """A repeat raises the count of the Event before it, so a pod that waits for days leaves just one."""
        # Events on cluster-scoped objects live in `default`, where kubectl looks for them.
        path = f"/api/v1/namespaces/{quote(note.ref.namespace or 'default', safe='')}/events"
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        name, count = self._written.pop(note, ("", 0))
        if count:
            again = {"count": count + 1, "lastTimestamp": now}
            try:
                await api.call("PATCH", f"{path}/{quote(name, safe='')}", again, content_type=_MERGE_PATCH)
            except ClusterError as error:
                if error.status != 404:
                    raise
                count = 0  # it has expired
        if not count:
            name = f"{note.ref.name[:_NAME_CHARACTERS].rstrip('.-')}.{time.time_ns():x}"
            await api.call("POST", path, _event(name, note, now))
        self._written[note] = (name, count + 1)
        if len(self._written) > REMEMBERED:
            self._written.popitem(last=False)


def _event(name: str, note: _Note, now: str) -> dict[str, object]:
    return {
        "metadata": {"name": name},
        "involvedObject": {
            "apiVersion": note.kind.api_version,
            "kind": note.ref.kind,
            "namespace": note.ref.namespace,
            "name": note.ref.name,
            "uid": note.uid,
        },
        "type": note.severity,
        "reason": note.reason,
        "message": note.message,
        "source": {"component": "podrank"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }

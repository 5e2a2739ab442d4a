"""The one list-and-watch loop, used for every kind."""

from __future__ import annotations

import asyncio
import math
import random
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic

import msgspec
import structlog

from webhook.cluster.errors import ClusterError
from webhook.cluster.listing import list_into, put_object
from webhook.cluster.nesting import decode_any_depth
from webhook.model.kinds import Header, Kind, R
from webhook.model.meta import Wire
from webhook.model.store import Store, Table

if TYPE_CHECKING:
    from webhook.cluster.api import Api

EVENTS_PER_TURN = 100
"""Reading buffered lines never suspends, so a burst has to give way to requests by itself."""

log = structlog.get_logger()


@dataclass(frozen=True)
class Pace:
    watch_seconds: int = 20
    """The server ends each watch after this long. In a quiet cluster, that is the proof that it is alive."""
    grace: float = 5.0
    """How long the cache is still trusted once its watch is overdue or broken."""
    first_retry: float = 0.2
    longest_retry: float = 5.0
    absent_retry: float = 5.0
    """How often to look for a CRD that is not installed."""


class _Event(Wire):
    type: str
    object: msgspec.Raw


class _Failure(Wire):
    code: int = 0
    message: str = ""


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_header = msgspec.json.Decoder(Header).decode


class Watch(Generic[R]):
    def __init__(self, api: Api, kind: Kind[R], table: Table[R], pace: Pace) -> None:
        self.kind = kind
        self.table = table
        self.synced = False
        self.lists = 0
        self.failures = 0
        self._api = api
        self._pace = pace
        self._version = ""
        self._trusted_until = -math.inf

    @property
    def fresh(self) -> bool:
        return time.monotonic() < self._trusted_until

    async def run(self) -> None:
        pace = self._pace
        delay = pace.first_retry
        while True:
            began = time.monotonic()
            try:
                await self.sync_once()
            except Exception as error:
                if self.kind.custom and isinstance(error, ClusterError) and error.status == 404:
                    self._note_absent()
                    await asyncio.sleep(pace.absent_retry)
                    continue
                self._note_failure(error)
            if time.monotonic() - began > pace.longest_retry:
                delay = pace.first_retry
            else:
                # Also after a clean end, or a proxy that closes every watch would make this spin.
                await asyncio.sleep(delay * random.uniform(0.5, 1))
                delay = min(2 * delay, pace.longest_retry)

    async def sync_once(self) -> None:
        """Lists if there is no version to resume from, then follows changes until the watch ends."""
        if not self._version:
            self.lists += 1
            self._version = await list_into(self._api, self.kind, self.table)
            self.synced = True
            self._trust_for(self._pace.grace)
        await self._follow()

    async def _follow(self) -> None:
        seconds = self._pace.watch_seconds
        query: dict[str, str | int] = {
            "watch": "true",
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
        }
        silence = seconds + self._pace.grace
        async with self._api.stream(self.kind.path, query, silence) as read_line:
            trusted_before, version_before = self._trusted_until, self._version
            # Counted from the opening, not the last event: a watch that has fallen behind ends late too.
            self._trust_for(silence)
            count = 0
            try:
                while line := await read_line():
                    self._apply(decode_any_depth(_decode_event, line))
                    count += 1
                    if count % EVENTS_PER_TURN == 0:
                        await asyncio.sleep(0)
            except ClusterError:
                # A 410 comes inside a 200, so that opening proved nothing: the cache is as old as it was.
                if self._version == version_before:
                    self._trusted_until = trusted_before
                raise
        self._trust_for(self._pace.grace)

    def _apply(self, event: _Event) -> None:
        if event.type == "ERROR":
            failure = msgspec.json.decode(event.object, type=_Failure)
            raise ClusterError(f"watch {self.kind.path}: {failure.code} {failure.message}", failure.code)
        identity = _decode_header(event.object).metadata
        if event.type == "DELETED":
            self.table.drop((identity.namespace, identity.name))
        elif event.type != "BOOKMARK":
            put_object(self.kind, self.table, event.object)
        self._version = identity.resource_version

    def _trust_for(self, seconds: float) -> None:
        self._trusted_until = time.monotonic() + seconds

    def _note_absent(self) -> None:
        for key in self.table.all_keys():
            self.table.drop(key)
        self._version = ""
        self.synced = True
        self._trust_for(self._pace.absent_retry + self._pace.grace)

    def _note_failure(self, error: Exception) -> None:
        self.failures += 1
        self._trusted_until = min(self._trusted_until, time.monotonic() + self._pace.grace)
        expected = isinstance(error, ClusterError)
        # 410: the version is too old. 504: it is too new, as after a restore.
        # A fault of ours may repeat on the same event.
        if not isinstance(error, ClusterError) or error.status in (410, 504):
            self._version = ""
        log.warning("watch_failed", resource=self.kind.resource, cause=str(error), exc_info=not expected)


class Watches:
    """All the watches of one process. With no API, the store is a snapshot and is always current."""

    def __init__(
        self, api: Api | None, store: Store, kinds: Iterable[Kind[Any]], pace: Pace | None = None
    ) -> None:
        self.all = [Watch(api, kind, store.table(kind), pace or Pace()) for kind in kinds] if api else []

    def unsynced(self) -> str | None:
        waiting = [watch.kind.resource for watch in self.all if not watch.synced]
        return f"the cache has not synced yet: {', '.join(waiting)}" if waiting else None

    def unusable(self) -> str | None:
        behind = [watch.kind.resource for watch in self.all if not watch.fresh]
        return (self.unsynced() or f"the cache is stale: {', '.join(behind)}") if behind else None

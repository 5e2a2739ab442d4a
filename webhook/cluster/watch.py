"""The one list-and-watch loop, used for every kind.

A quiet watch proves nothing: an API server that has lost etcd keeps its watches open, and ends them on time.
So a table is fresh only while its watch keeps up, and consistent reads succeed on the watch's own connection.
"""

from __future__ import annotations

import asyncio
import math
import random
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Generic

import msgspec
import structlog

from webhook.cluster.errors import ClusterError
from webhook.cluster.listing import Listed, Paging, first_served, list_into, put_object
from webhook.cluster.nesting import decode
from webhook.cluster.pacing import Pacer
from webhook.cluster.paths import resource_path
from webhook.model.kinds import Header, Kind, R
from webhook.model.meta import Wire
from webhook.model.store import Store, Table

if TYPE_CHECKING:
    from webhook.cluster.api import Api

PROBE_SECONDS = 2.5
"""An API server whose watch cache is behind waits 3 s for it, and may then answer from etcd instead."""

log = structlog.get_logger()


@dataclass(frozen=True)
class Pace:
    """How often a watch is renewed and retried."""

    watch_seconds: int = 10
    """The server ends each watch after this long, and a consistent read comes before the next."""
    catch_up_seconds: int = 1
    """The length of the first watch after a gap, which has to end well before the table is trusted."""
    grace: float = 5.0
    """How long the table is still trusted once its watch is overdue or broken."""
    first_retry: float = 0.2
    longest_retry: float = 5.0
    absent_retry: float = 5.0
    """How often to look for a kind that is not served."""
    paging: Paging = field(default_factory=Paging)


class _Event(Wire):
    type: str
    object: msgspec.Raw


class _Failure(Wire):
    code: int = 0
    message: str = ""


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_header = msgspec.json.Decoder(Header).decode


class Watch(Generic[R]):
    """Keeps one table in step with the API server."""

    def __init__(self, api: Api, kind: Kind[R], table: Table[R], pace: Pace) -> None:
        self.kind, self.table = kind, table
        self.synced = False
        self.lists = self.failures = 0
        self._api, self._pace = api, pace
        self._position: Listed | None = None
        self._caught_up = self._absent = False
        self._trusted_until = -math.inf
        self._expiry: asyncio.TimerHandle | None = None
        self._retry, self._last_failure = pace.first_retry, ""
        table.known = not kind.optional

    @property
    def fresh(self) -> bool:
        return time.monotonic() < self._trusted_until

    async def run(self) -> None:
        while True:
            try:
                # After a failure a new connection may reach another, healthy API server.
                async with self._api.one_connection() as api:
                    while True:
                        await self._sync(api)
            except Exception as error:
                self._note_failure(error)
                await self._back_off(error.retry_after if isinstance(error, ClusterError) else 0)

    async def _sync(self, api: Api) -> None:
        """Lists if there is no version to resume from, then follows changes until the watch ends."""
        pace, began = self._pace, time.monotonic()
        try:
            if self._position is None:
                self._position = await self._list(api)
                self._trust_until(began + pace.watch_seconds + pace.grace)
            else:
                await self._confirm(api, self._position)
            await self._follow(api, self._position)
        except ClusterError as error:
            if not (self.kind.custom and error.status == 404):
                raise
            self._caught_up = False
            if self._position is None:
                await self._note_absent()
            else:
                self._position = None  # another version may be served now
                await self._back_off()

    async def _list(self, api: Api) -> Listed:
        if self._absent:
            # A list may take a minute to fail, for which a kind that is not even served would be stale.
            await first_served(self.kind, partial(self._probe, api))
        self._absent = False
        self.lists += 1
        position = await list_into(api, self.kind, self.table, paging=self._pace.paging)
        self.synced = True
        return position

    async def _confirm(self, api: Api, position: Listed) -> None:
        """Extends the trust in a table that has kept up, if its API server has too."""
        began = time.monotonic()
        try:
            await self._probe(api, position.api_version)
        except ClusterError as error:
            if error.status == 429 or error.status >= 500:
                # A server that is only overloaded still tells of changes, and admission uses a stale table.
                self._caught_up = False
                await self._follow(api, position)
            raise
        if self._caught_up:
            self._trust_until(began + self._pace.watch_seconds + self._pace.grace)
            self._retry, self._last_failure = self._pace.first_retry, ""

    async def _probe(self, api: Api, api_version: str) -> None:
        """A consistent list of one absent name: the cheapest call that needs etcd, and no further right."""
        path = resource_path(api_version, self.kind.plural, "default" if self.kind.namespaced else "")
        query = {"fieldSelector": "metadata.name=podrank-freshness-probe", "timeout": f"{PROBE_SECONDS}s"}
        await api.call("GET", path, query=query, seconds=2 * PROBE_SECONDS)

    async def _follow(self, api: Api, position: Listed) -> None:
        pace, path = self._pace, resource_path(position.api_version, self.kind.plural)
        seconds = pace.watch_seconds if self._caught_up else pace.catch_up_seconds
        query: dict[str, str | int] = {
            "watch": "true",
            "resourceVersion": position.resource_version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
        }
        pacer, began = Pacer(), time.monotonic()
        try:
            async with api.stream(path, query, seconds + pace.grace) as read_line:
                while line := await read_line():
                    version = await pacer.run(self._apply, await decode(_decode_event, line))
                    self._position = Listed(position.api_version, version)
        except ClusterError as error:
            # 410: the version is too old. 504: it is too new, as after a restore.
            if error.status in (410, 504):
                self._start_over()
            raise
        # The server ends a watch early if its reader falls behind; if we are merely slow, it ends late.
        lateness = time.monotonic() - began - seconds
        self._caught_up = -0.1 * seconds <= lateness <= pace.grace
        if lateness < -0.1 * seconds:
            await self._back_off()  # or a proxy that closes every watch would make this spin

    def _apply(self, event: _Event) -> str:
        """Returns the event's resource version."""
        if event.type == "ERROR":
            failure = msgspec.json.decode(event.object, type=_Failure)
            raise ClusterError(f"watch {self.kind.resource}: {failure.code} {failure.message}", failure.code)
        identity = _decode_header(event.object).metadata
        if event.type == "DELETED":
            self.table.drop((identity.namespace, identity.name))
        elif event.type != "BOOKMARK":
            put_object(self.kind, self.table, event.object)
        return identity.resource_version

    def _trust_until(self, moment: float) -> None:
        self._trusted_until = moment
        if self.kind.optional:
            if self._expiry:
                self._expiry.cancel()
            self.table.known = self.fresh
            left = max(0, moment - time.monotonic())
            self._expiry = asyncio.get_running_loop().call_later(left, setattr, self.table, "known", False)

    def _start_over(self) -> None:
        """Changes were missed, so the table is stale from now until it has been listed again."""
        self._position = None
        self._trust_until(-math.inf)

    async def _note_absent(self) -> None:
        for key in self.table.all_keys():
            self.table.drop(key)
        self.synced = self._absent = True
        self._retry, self._last_failure = self._pace.first_retry, ""
        self._trust_until(time.monotonic() + self._pace.absent_retry + self._pace.grace)
        await asyncio.sleep(self._pace.absent_retry)

    def _note_failure(self, error: Exception) -> None:
        self.failures += 1
        self._caught_up = False
        self._trust_until(min(self._trusted_until, time.monotonic() + self._pace.grace))
        expected = isinstance(error, ClusterError)
        if not expected:
            self._start_over()  # a fault of ours may repeat on the same event
        if str(error) != self._last_failure:
            log.warning("watch_failed", resource=self.kind.resource, cause=str(error), exc_info=not expected)
        self._last_failure = str(error)

    async def _back_off(self, at_least: float = 0) -> None:
        await asyncio.sleep(max(at_least, self._retry * random.uniform(0.5, 1)))
        self._retry = min(2 * self._retry, self._pace.longest_retry)


class Watches:
    """All the watches of one process. With no API, the store is a snapshot and is always current."""

    def __init__(
        self, api: Api | None, store: Store, kinds: Iterable[Kind[Any]], pace: Pace | None = None
    ) -> None:
        self.all = [Watch(api, kind, store.table(kind), pace or Pace()) for kind in kinds] if api else []
        self._required = [watch for watch in self.all if not watch.kind.optional]

    def unsynced(self) -> str | None:
        waiting = [watch.kind.resource for watch in self._required if not watch.synced]
        return f"the cache has not synced yet: {', '.join(waiting)}" if waiting else None

    def unusable(self) -> str | None:
        behind = [watch.kind.resource for watch in self._required if not watch.fresh]
        return (self.unsynced() or f"the cache is stale: {', '.join(behind)}") if behind else None

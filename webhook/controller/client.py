"""The controller's access to the API server: live reads, and writes that only a leader may make."""

import asyncio
import copy
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import ExitStack, asynccontextmanager
from typing import TypeVar
from weakref import WeakValueDictionary

import msgspec

from webhook.cluster import nesting
from webhook.cluster.api import Api
from webhook.cluster.errors import ClusterError
from webhook.cluster.lease import Lease, NotLeader
from webhook.cluster.paths import object_path
from webhook.model.errors import Unreadable
from webhook.model.kinds import PODS, Kind, R
from webhook.model.meta import Wire
from webhook.model.pod import Pod

CALLS_AT_ONCE = 32
"""Leaves room in the pool of connections for the Lease and the Events."""
CALLS_PER_PLAN = 8
"""So that one large gang does not hold up the other plans."""
BUDGET_PAUSE_SECONDS = 0.015
"""After an eviction, for the disruption controller to make its own writes to the budget's status."""
BUDGET_TURN_SECONDS = 0.15
"""An eviction that takes longer has met a conflict all the same, and the next need not wait for it."""

T = TypeVar("T")
U = TypeVar("U")


class Outdated(Exception):
    """An action rests on something that is no longer so. The next look will know better."""


class _List(Wire):
    items: list[msgspec.Raw] | None = None


_decode_list = msgspec.json.Decoder(_List).decode


class Client:
    """Every call of the controller goes through one of these."""

    def __init__(self, api: Api, lease: Lease, objection: Callable[[], str | None]) -> None:
        """`objection` is asked just before each write, and says why there must be none."""
        self._api, self._lease, self._objection = api, lease, objection
        self._turns = asyncio.Semaphore(CALLS_AT_ONCE)
        self._budget_locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    def objecting(self, objection: Callable[[], str | None]) -> "Client":
        """The same, with one more ground for not writing."""
        other = copy.copy(self)
        other._objection = lambda: objection() or self._objection()
        return other

    @asynccontextmanager
    async def budget_turn(self, namespace: str, name: str, lapses: bool = True) -> AsyncIterator[None]:
        """Evictions under one budget conflict on its status, and the API server sleeps 500 ms on each."""
        lock, turn = self._budget_locks.setdefault((namespace, name), asyncio.Lock()), ExitStack()
        later = asyncio.get_running_loop().call_later
        await lock.acquire()
        turn.callback(lock.release)
        if lapses:
            turn.callback(later(BUDGET_TURN_SECONDS, turn.close).cancel)
        try:
            yield
        finally:
            later(BUDGET_PAUSE_SECONDS, turn.close)

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[Api]:
        try:
            async with self._turns:
                if objection := self._objection():
                    raise Outdated(objection)
                async with self._lease.writing():
                    yield self._api
        except NotLeader as error:
            raise Outdated(str(error)) from error
        except ClusterError as error:
            if error.status == 409:
                raise Outdated(str(error)) from error
            raise

    async def get(self, path: str) -> bytes | None:
        async with self._turns:
            return await self._api.get_or_none(path)

    async def live_pod(self, namespace: str, name: str) -> Pod | None:
        body = await self.get(object_path(PODS, namespace, name))
        return None if body is None else await read(PODS, body)

    async def listed(self, kind: Kind[R], namespace: str = "", name: str = "") -> list[msgspec.Raw]:
        """A list of one needs no right beyond those of the watches."""
        # The selector's own separators.
        escaped = name.translate({ord(each): f"\\{each}" for each in "\\,="})
        query = {"fieldSelector": f"metadata.name={escaped}"} if name else {}
        async with self._turns:
            reply = await self._api.call("GET", object_path(kind, namespace), query=query)
        return (await nesting.decode(_decode_list, reply)).items or []


async def read(kind: Kind[R], body: bytes) -> R:
    """Tenants can nest an object as deeply as they like, which must not make it unevictable."""
    try:
        return kind.read(await nesting.decode(msgspec.json.Decoder(msgspec.Raw).decode, body))
    except Unreadable as error:
        raise Outdated(f"a {kind.name} cannot be read: {error}") from None


async def each_of(items: Iterable[T], call: Callable[[T], Awaitable[U]]) -> list[U]:
    """Several at a time. Every call is made and finished before the first failure, if any, is raised."""
    turns = asyncio.Semaphore(CALLS_PER_PLAN)

    async def in_turn(item: T) -> U:
        async with turns:
            return await call(item)

    results = []
    for result in await asyncio.gather(*map(in_turn, items), return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results

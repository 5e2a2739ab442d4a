"""Lists one kind into a table, a page at a time."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import msgspec
import structlog

from webhook.cluster.errors import AnswerTooLarge, ClusterError
from webhook.cluster.nesting import decode
from webhook.cluster.pacing import Pacer
from webhook.cluster.paths import resource_path
from webhook.model.errors import Unreadable
from webhook.model.kinds import Header, Json, Kind, R
from webhook.model.meta import Key, Wire
from webhook.model.store import Table

if TYPE_CHECKING:
    from webhook.cluster.api import Api

T = TypeVar("T")

log = structlog.get_logger()


@dataclass(frozen=True)
class Paging:
    """The size of a list's pages, and the patience with each."""

    objects: int = 500
    """As in client-go."""
    most_bytes: int = 16 * 2**20
    """A larger page is asked for again with fewer objects: 500 of the largest would be gigabytes."""
    seconds: float = 60
    tries: int = 8
    first_retry: float = 0.2
    longest_retry: float = 5


class Listed(NamedTuple):
    """Where to watch from, after a list."""

    api_version: str
    resource_version: str


class _ListMeta(Wire):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")
    remaining_item_count: int = 0


class _Page(Wire):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None


_decode_page = msgspec.json.Decoder(_Page).decode


def key_of(body: Json) -> Key:
    identity = msgspec.json.decode(body, type=Header).metadata
    return (identity.namespace, identity.name)


def put_object(kind: Kind[R], table: Table[R], body: Json) -> Key:
    """An object that cannot be read is stored in its most cautious form, and never stops the rest."""
    record: R | None
    try:
        record = kind.read(body)
    except Unreadable as error:
        key = key_of(body)
        log.warning("object_unreadable", kind=kind.name, namespace=key[0], name=key[1], cause=str(error))
        if (record := kind.read_fallback(body, str(error))) is None:
            return key
    table.put(record)
    return record.key


async def list_into(
    api: Api,
    kind: Kind[R],
    table: Table[R],
    progress: Callable[[int, int], None] = lambda _done, _left: None,
    *,
    namespace: str = "",
    selector: str = "",
    paging: Paging | None = None,
) -> Listed:
    """Updates the table in place, so that memory never doubles. Raises a 404 if no version is served.

    `selector` is a field selector.
    """

    def list_at(api_version: str) -> Awaitable[Listed]:
        pages = _Pages(api, resource_path(api_version, kind.plural, namespace), selector, paging or Paging())
        return _fill(kind, table, pages, api_version, progress)

    return await first_served(kind, list_at)


async def first_served(kind: Kind[R], call: Callable[[str], Awaitable[T]]) -> T:
    """Tries each apiVersion, newest first, until one is no 404."""
    *newer, oldest = kind.versions
    for api_version in newer:
        try:
            return await call(api_version)
        except ClusterError as error:
            if error.status != 404:
                raise
    return await call(oldest)


async def _fill(
    kind: Kind[R], table: Table[R], pages: _Pages, api_version: str, progress: Callable[[int, int], None]
) -> Listed:
    unseen, pacer = table.all_keys(), Pacer()
    done, token = 0, ""
    while True:
        page = await pages.read(token)
        for item in page.items or ():
            unseen.discard(await pacer.run(put_object, kind, table, item))
        done += len(page.items or ())
        progress(done, page.metadata.remaining_item_count)
        if not (token := page.metadata.next_page):
            break
    for key in unseen:
        await pacer.run(table.drop, key)
    return Listed(api_version, page.metadata.resource_version)


class _Pages:
    """Fetches the pages of one list, each sized by the one before."""

    def __init__(self, api: Api, path: str, selector: str, paging: Paging) -> None:
        self._api, self._path, self._selector, self._paging = api, path, selector, paging
        self._limit = paging.objects

    async def read(self, token: str) -> _Page:
        body = await self._fetch(token)
        filling_half = self._limit * self._paging.most_bytes // (2 * len(body) + 1)
        self._limit = max(1, min(filling_half, 4 * self._limit, self._paging.objects))
        try:
            return await decode(_decode_page, body)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ClusterError(f"GET {self._path}: the answer is not a list: {error}") from error

    async def _fetch(self, token: str) -> bytes:
        paging, failures = self._paging, 0
        while True:
            query: dict[str, str | int] = {
                "limit": self._limit,
                "continue": token,
                "fieldSelector": self._selector,
            }
            try:
                return await self._api.call(
                    "GET", self._path, query=query, seconds=paging.seconds, most_bytes=paging.most_bytes
                )
            except AnswerTooLarge:
                if self._limit == 1:
                    raise
                self._limit = max(1, self._limit // 8)
            except ClusterError as error:
                failures += 1
                # Before the first page there is nothing to lose, and a command should report a dead server.
                passing = error.status == 429 or (token and (error.status in (0, 401) or error.status >= 500))
                if failures == paging.tries or not passing:
                    raise
                backoff = min(paging.first_retry * 2 ** (failures - 1), paging.longest_retry)
                await asyncio.sleep(max(backoff, error.retry_after))

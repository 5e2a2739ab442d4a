"""Lists one kind into a table, a page at a time."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec
import structlog

from webhook.cluster.errors import ClusterError
from webhook.cluster.nesting import decode_any_depth
from webhook.model.errors import Unreadable
from webhook.model.kinds import Header, Json, Kind, R
from webhook.model.meta import Key, Wire
from webhook.model.store import Table

if TYPE_CHECKING:
    from webhook.cluster.api import Api

PAGE_SIZE = 500
"""As in client-go. A page of pods holds the event loop for some tens of milliseconds."""
PAGE_SECONDS = 60.0

log = structlog.get_logger()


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
) -> str:
    """Updates the table in place, so that memory never doubles. Returns the version to watch from."""
    unseen = table.all_keys()
    query: dict[str, str | int] = {"limit": PAGE_SIZE}
    if namespace:
        query["fieldSelector"] = f"metadata.namespace={namespace}"
    done = 0
    while True:
        try:
            body = await api.call("GET", kind.path, query=query, seconds=PAGE_SECONDS)
            page = decode_any_depth(_decode_page, body)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ClusterError(f"GET {kind.path}: the answer is not a list: {error}") from error
        for item in page.items or ():
            unseen.discard(put_object(kind, table, item))
        done += len(page.items or ())
        progress(done, page.metadata.remaining_item_count)
        if not page.metadata.next_page:
            break
        query["continue"] = page.metadata.next_page
    for count, key in enumerate(unseen, 1):
        table.drop(key)
        if count % PAGE_SIZE == 0:
            await asyncio.sleep(0)
    return page.metadata.resource_version

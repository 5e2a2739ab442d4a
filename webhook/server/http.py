"""What the two services' HTTP handlers share."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

import msgspec
from aiohttp import HttpVersion11, hdrs, web

LATENCY_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)

CAUSE_CHARACTERS = 1000
"""A cause may quote the request, which can be megabytes long."""

T = TypeVar("T")
Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

_JSON = {"Content-Type": "application/json"}
_encode = msgspec.json.Encoder().encode


class Failure(Exception):
    """A request that gets an error status instead of an answer."""

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause[:CAUSE_CHARACTERS])
        self.status = status


class ErrorBody(msgspec.Struct):
    """The JSON of every error status."""

    error: str


def router(get: Mapping[str, Handler], post: Mapping[str, Handler]) -> Handler:
    """By path. For aiohttp's low-level server, since its Application would add a seventh to an admission."""
    by_method = {hdrs.METH_GET: get, hdrs.METH_HEAD: get, hdrs.METH_POST: post}

    async def refuse(request: web.BaseRequest) -> web.StreamResponse:
        allowed = [method for method, handlers in by_method.items() if request.path in handlers]
        raise web.HTTPMethodNotAllowed(request.method, allowed) if allowed else web.HTTPNotFound

    return lambda request: by_method.get(request.method, {}).get(request.path, refuse)(request)


def json_reply(body: object, status: int = 200) -> web.Response:
    return web.Response(body=_encode(body), status=status, headers=_JSON)


def error_reply(failure: Failure) -> web.Response:
    return json_reply(ErrorBody(str(failure)), failure.status)


async def read_body(request: web.BaseRequest, limit: int) -> bytes:
    """A body that announces itself as too large is refused unread.

    `request.read()` would keep the body for as long as the connection then lies idle.
    """
    content, chunks, size = request.content, [], 0
    if (request.content_length or 0) <= limit:
        if not content.is_eof() and _asks_to_continue(request) and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")  # curl waits a second for it
        try:
            while size <= limit and not content.at_eof():
                chunks.append(await content.readany())
                size += len(chunks[-1])
        except (OSError, web.RequestPayloadError) as error:
            # The request holds the error, whose traceback would hold the request until a full collection.
            error.__traceback__ = None
            raise Failure(400, f"the body could not be read: {error}") from None
        if size <= limit:
            return b"".join(chunks)
    raise Failure(413, f"the body is larger than {limit // 2**20} MiB")


def _asks_to_continue(request: web.BaseRequest) -> bool:
    return request.version >= HttpVersion11 and request.headers.get(hdrs.EXPECT, "").lower() == "100-continue"


@contextmanager
def decoding(field: str = "") -> Iterator[None]:
    """Makes a 400 of JSON that cannot be read, in the whole body or in one `field` of it."""
    try:
        yield
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Failure(400, f"{field}: {error}" if field else str(error)) from None
    except RecursionError:
        raise Failure(400, "the body is nested too deeply") from None


async def read_json(request: web.BaseRequest, shape: type[T], limit: int) -> T:
    body = await read_body(request, limit)
    with decoding():
        return msgspec.json.decode(body, type=shape)

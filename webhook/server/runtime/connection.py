"""One client's connection, as the listener sees it."""

import asyncio
import ssl
from collections.abc import Callable
from typing import cast

from aiohttp import web

HEADER_ALLOWANCE = 2048
"""What a request's headers are taken to weigh. Any excess stays counted against the connection."""


class Connection(asyncio.Protocol):
    """Stands between the transport and aiohttp's protocol, and counts what the client has made it hold."""

    def __init__(
        self,
        http: asyncio.Protocol,
        peer: str,
        tls: ssl.SSLContext | None,
        at: float,
        on_data: Callable[[int], None],
        on_close: Callable[["Connection"], None],
    ) -> None:
        self.peer, self.tls = peer, tls
        self.handshake: asyncio.Task[None] | None = None
        self.held = 0
        """Bytes received that belong to no answered request."""
        self.unanswered = False
        self.last_used = at
        """When its latest request began; before the first, when it was accepted."""
        self._request: web.BaseRequest | None = None
        self._http, self._on_data, self._on_close = http, on_data, on_close
        self._transport: asyncio.Transport | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._http.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self.held += len(data)
        self.unanswered = True
        self._http.data_received(data)
        self._on_data(len(data))

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport = None
        self._on_close(self)
        self._http.connection_lost(exc)

    def begin(self, request: web.BaseRequest, at: float) -> None:
        self._request, self.last_used, self.unanswered = request, at, True

    def end(self, request: web.BaseRequest) -> None:
        """A body that the handler left unread is still in aiohttp's buffers."""
        self._request, self.unanswered = None, False
        if request.content.at_eof():
            self.held = max(0, self.held - (request.content_length or 0) - HEADER_ALLOWANCE)

    @property
    def uploading(self) -> bool:
        return self._request is not None and not self._request.content.is_eof()

    @property
    def waits_for_client(self) -> bool:
        """To send a request, to finish one, or to take a reply."""
        return self._request is None or self.uploading

    def drop(self) -> None:
        if self.handshake is not None:
            self.handshake.cancel()
        if self._transport is not None:
            self._transport.abort()

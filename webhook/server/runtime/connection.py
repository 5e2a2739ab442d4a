"""One client's connection, as the listener sees it.

aiohttp has no public way to ask what a connection is doing, and a middleware would tax every request.
So this class, and no other, reads the state that its base class already keeps.
"""

import asyncio
from collections.abc import Callable

from aiohttp import web

KEEPALIVE_SECONDS = 120
"""Outlasts the API server's 90 s idle limit, so that it always hangs up first."""

MAX_HEADERS, MAX_HEADER_BYTES = 32, 4096
"""The API server sends about six. aiohttp's defaults would let each stalled client hold a megabyte."""


class Meter:
    """Calls `look` each time the connections that share it have received another `step` bytes."""

    def __init__(self, step: int, look: Callable[[], None]) -> None:
        self.step = self.left = step
        self.look = look


class Connection(web.RequestHandler):
    def __init__(self, server: web.Server, peer: str, meter: Meter) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(
            server,
            loop=loop,
            keepalive_timeout=KEEPALIVE_SECONDS,
            max_headers=MAX_HEADERS,
            max_field_size=MAX_HEADER_BYTES,
            auto_decompress=False,
            access_log=None,  # type: ignore[arg-type]
        )
        self.peer = peer
        self.held = 0
        """The bytes of its latest request, which aiohttp keeps until the next, and of any pipelined ones."""
        self._meter = meter
        self.handshake: asyncio.Task[None] | None = None
        self._accepted_at = loop.time()
        self._retiring = False
        self._upload: tuple[int, float] | None = None

    def data_received(self, data: bytes) -> None:
        """A timer would be too late: one turn of the event loop can read hundreds of megabytes."""
        requests, size, meter = self._request_count, len(data), self._meter
        unanswered = self._request_in_progress or bool(self._messages)
        super().data_received(data)
        self.held = self.held + size if unanswered or requests == self._request_count else size
        meter.left -= size
        if meter.left < 0:
            meter.left = meter.step
            meter.look()

    def connection_lost(self, exc: BaseException | None) -> None:
        """The error's traceback would hold a half-read body in a cycle, until the next full collection."""
        error = exc or ConnectionResetError("Connection lost")
        if self._task_handler is not None:
            self._task_handler.add_done_callback(lambda _: error.with_traceback(None))
        super().connection_lost(error)

    @property
    def open(self) -> bool:
        return self.handshake is not None or self.connected

    @property
    def busy(self) -> bool:
        """From the end of a request's headers, which is some turns of the loop before its handler starts."""
        return self.connected and (self._waiter is None or self._waiter.done())

    @property
    def last_used(self) -> float:
        """When its last reply went out; before the first, when it was accepted."""
        return max(self._accepted_at, self._next_keepalive_close_time - KEEPALIVE_SECONDS)

    @property
    def uploading(self) -> bool:
        return self._current_request is not None and not self._current_request.content.is_eof()

    @property
    def waits_for_client(self) -> bool:
        """To send a request, to finish one, or to take a reply."""
        return self.connected and (self._current_request is None or self.uploading)

    def upload_seconds(self, now: float) -> float:
        """Since a call here first saw the body that is still arriving."""
        if not self.uploading:
            return 0
        if self._upload is None or self._upload[0] != self._request_count:
            self._upload = self._request_count, now
        return now - self._upload[1]

    def retire(self) -> None:
        """Send `Connection: close` with the next reply. Hanging up unannounced could cut off a POST."""
        handle = self._request_handler
        if self._retiring or handle is None:
            return

        async def handle_last(request: web.BaseRequest) -> web.StreamResponse:
            try:
                response = await handle(request)
            except web.HTTPException as refusal:
                refusal.force_close()
                raise
            response.force_close()
            return response

        self._retiring, self._request_handler = True, handle_last

    def drop(self) -> None:
        if self.handshake is not None:
            self.handshake.cancel()
        if self.transport is not None:
            self.transport.abort()

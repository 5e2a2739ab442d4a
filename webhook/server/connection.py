"""One client's connection, as the listener sees it.

aiohttp has no public way to ask what a connection is doing, and a middleware would tax every request.
So this class, and no other, reads the state that its base class already keeps.
"""

import asyncio

from aiohttp import web

KEEPALIVE_SECONDS = 120
"""Outlasts the API server's 90 s idle limit, so that it always hangs up first."""


class Connection(web.RequestHandler):
    def __init__(self, server: web.Server, peer: str) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(
            server,
            loop=loop,
            keepalive_timeout=KEEPALIVE_SECONDS,
            auto_decompress=False,
            access_log=None,  # type: ignore[arg-type]
        )
        self.peer = peer
        self.handshake: asyncio.Task[None] | None = None
        self._accepted_at = loop.time()
        self._retiring = False
        self._upload: tuple[int, float] | None = None

    @property
    def open(self) -> bool:
        return self.handshake is not None or self.connected

    @property
    def busy(self) -> bool:
        return self._request_in_progress

    @property
    def last_used(self) -> float:
        """When its last reply went out; before the first, when it was accepted."""
        return max(self._accepted_at, self._next_keepalive_close_time - KEEPALIVE_SECONDS)

    def upload(self, now: float) -> tuple[int, float]:
        """The bytes of a half-received body, and the seconds since a call here first saw that body."""
        request = self._current_request
        if request is None or request.content.is_eof():
            return 0, 0
        if self._upload is None or self._upload[0] != self._request_count:
            self._upload = self._request_count, now
        return request.content.total_bytes, now - self._upload[1]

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

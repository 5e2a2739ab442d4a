"""A listening port that slow or idle clients cannot fill, and that drains without losing a call."""

import asyncio
import contextlib
import socket
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import cast

import structlog
from aiohttp import web

from certs.contexts import ServerTls
from webhook.server.http import Handler
from webhook.server.runtime.connection import Connection
from webhook.server.runtime.settings import Address, CannotStart

log = structlog.get_logger()

KEEPALIVE_SECONDS = 120
"""Outlasts the API server's 90 s idle limit, so that it always hangs up first."""
MAX_HEADERS, MAX_HEADER_BYTES = 32, 4096
"""The API server sends about six. aiohttp's defaults would let each stalled client hold a megabyte."""
SWEEP_SECONDS = 0.25
LAST_REPLY_SECONDS = 5
"""How long a call in progress may hold up the exit."""


@dataclass(frozen=True)
class Limits:
    """What the clients of one port may take, together or each."""

    connections: int = 1024
    """An API server runs at most 600 requests at once by default, and shares them among the replicas."""
    handshake_seconds: float = 10
    """The TLS handshake timeout of Kubernetes' own clients."""
    body_seconds: float = 30
    """The longest timeout that a webhook may have."""
    request_bytes: int = 64 << 20
    """Held by all connections that wait for their client: nine of the largest AdmissionReviews."""


class Listener:
    """Accepts connections for an aiohttp handler, and keeps them within `Limits`."""

    def __init__(
        self, address: Address, tls: ServerTls | None, limits: Limits, on_drop: Callable[[str], None]
    ) -> None:
        """Binds at once, so that a port in use is reported before anything slow happens."""
        self._socket = _bind(address, backlog=limits.connections)
        self.address = Address(address.host, self._socket.getsockname()[1])
        self._tls, self._limits, self._on_drop = tls, limits, on_drop
        self._connections: dict[Connection, None] = {}
        self._received = 0
        self._draining = False

    def __len__(self) -> int:
        return len(self._connections)

    async def start(self, handler: Handler) -> None:
        self._handler = handler
        server = web.Server(
            self._track,
            keepalive_timeout=KEEPALIVE_SECONDS,
            max_headers=MAX_HEADERS,
            max_field_size=MAX_HEADER_BYTES,
            auto_decompress=False,
            access_log=None,
        )
        self._runner = web.ServerRunner(server, shutdown_timeout=0.5)
        await self._runner.setup()
        self._accepting = asyncio.create_task(self._accept(server))
        self._sweeping = asyncio.create_task(self._drop_slow_uploads())

    def drain(self) -> None:
        """Keep answering, but close each connection after its next reply."""
        self._draining = True

    async def stop(self, linger: float = 0) -> None:
        """Stop accepting, give idle connections `linger` seconds to be used up, and finish the calls."""
        self.drain()
        self._accepting.cancel()
        await asyncio.wait([self._accepting])
        self._socket.close()
        await self._wait_while(bool, linger)
        await self._wait_while(attrgetter("unanswered"), LAST_REPLY_SECONDS)
        self._sweeping.cancel()
        await self._runner.cleanup()
        for connection in list(self._connections):
            connection.drop()

    async def _track(self, request: web.BaseRequest) -> web.StreamResponse:
        if (transport := request.transport) is None:
            return web.Response(status=400)  # the client has gone
        connection = cast(Connection, transport.get_protocol())
        connection.begin(request, time.monotonic())
        try:
            response = await self._handler(request)
        except web.HTTPException as refusal:
            self._close_if_outdated(connection, refusal)
            raise
        finally:
            connection.end(request)
        self._close_if_outdated(connection, response)
        return response

    def _close_if_outdated(self, connection: Connection, response: web.StreamResponse) -> None:
        """With a `Connection: close`, since hanging up unannounced could cut off a POST.

        A client that was let in under an older certificate or client CA must shake hands again.
        """
        if self._draining or (self._tls and connection.tls is not self._tls.context):
            response.force_close()

    async def _wait_while(self, holds: Callable[[Connection], bool], seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while any(map(holds, self._connections)):  # noqa: ASYNC110 (an event would cost every request)
                    await asyncio.sleep(0.02)

    async def _accept(self, server: web.Server) -> None:
        loop = asyncio.get_running_loop()
        while self._tls and self._tls.context is None:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        while True:
            try:
                client, peer = await loop.sock_accept(self._socket)
            except OSError as error:
                log.warning("accept_failed", address=str(self.address), cause=str(error))
                await asyncio.sleep(SWEEP_SECONDS)
                continue
            self._make_room()
            context = self._tls.context if self._tls else None
            connection = Connection(server(), peer[0], context, time.monotonic(), self._count, self._forget)
            self._connections[connection] = None
            connection.handshake = asyncio.create_task(self._shake_hands(connection, client))

    async def _shake_hands(self, connection: Connection, client: socket.socket) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: connection,
                client,
                ssl=connection.tls,
                ssl_handshake_timeout=self._limits.handshake_seconds if connection.tls else None,
            )
        except OSError as error:
            # A bare connect and close is a TCP health check, and no news.
            if not isinstance(error, ConnectionResetError):
                log.debug("handshake_failed", peer=connection.peer, cause=str(error))
                self._on_drop("handshake")
            self._forget(connection)
        finally:
            connection.handshake = None

    def _make_room(self) -> None:
        """A newcomer is never turned away. The address with the most connections loses its longest unused."""
        if len(self._connections) >= self._limits.connections:
            [(greediest, _)] = Counter(connection.peer for connection in self._connections).most_common(1)
            held = (connection for connection in self._connections if connection.peer == greediest)
            self._drop(min(held, key=attrgetter("last_used")), "limit")

    async def _drop_slow_uploads(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            overdue = time.monotonic() - self._limits.body_seconds
            for connection in [
                each for each in self._connections if each.last_used < overdue and each.uploading
            ]:
                self._drop(connection, "slow_body")

    def _count(self, size: int) -> None:
        """A timer would be too late: one turn of the event loop can read hundreds of megabytes."""
        self._received += size
        if self._received > self._limits.request_bytes // 16:
            self._received = 0
            self._free_memory()

    def _free_memory(self) -> None:
        """Only a connection above its fair share goes: idle ones first, then the largest."""
        waiting = [each for each in self._connections if each.waits_for_client]
        excess = sum(each.held for each in waiting) - self._limits.request_bytes
        share = self._limits.request_bytes // self._limits.connections
        greedy = [each for each in waiting if each.held > share] if excess > 0 else []
        for connection in sorted(greedy, key=lambda each: (each.uploading, -each.held)):
            if excess > 0:
                excess -= connection.held
                self._drop(connection, "memory")

    def _drop(self, connection: Connection, reason: str) -> None:
        self._forget(connection)
        connection.drop()
        self._on_drop(reason)

    def _forget(self, connection: Connection) -> None:
        self._connections.pop(connection, None)


def _bind(address: Address, backlog: int) -> socket.socket:
    both = not address.host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in address.host else socket.AF_INET
    try:
        listening = socket.create_server(
            (address.host, address.port), family=family, backlog=backlog, dualstack_ipv6=both
        )
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise CannotStart(f"cannot listen on {address}: {cause}") from error
    listening.setblocking(False)
    return listening

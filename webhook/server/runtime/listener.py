"""A listening port that slow or idle clients cannot fill, and that drains without losing a call."""

import asyncio
import contextlib
import socket
import ssl
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

import structlog
from aiohttp import web

from certs.contexts import ServerTls
from webhook.server.runtime.connection import Connection, Meter
from webhook.server.runtime.settings import Address, CannotStart

log = structlog.get_logger()

SWEEP_SECONDS = 0.25
LAST_REPLY_SECONDS = 5
"""How long a call in progress may hold up the exit."""


@dataclass(frozen=True)
class Limits:
    connections: int = 1024
    """An API server runs at most 600 requests at once by default, and shares them among the replicas."""
    handshake_seconds: float = 10
    """The TLS handshake timeout of Kubernetes' own clients."""
    body_seconds: float = 30
    """The longest timeout that a webhook may have."""
    request_bytes: int = 64 << 20
    """Held by all connections that wait for their client: nine of the largest AdmissionReviews."""


class Listener:
    def __init__(
        self, address: Address, tls: ServerTls | None, limits: Limits, on_drop: Callable[[str], None]
    ) -> None:
        """Binds at once, so that a port in use is reported before anything slow happens."""
        self._socket = _bind(address, backlog=limits.connections)
        self.address = Address(address.host, self._socket.getsockname()[1])
        self._tls, self._limits, self._on_drop = tls, limits, on_drop
        self._connections: dict[Connection, ssl.SSLContext | None] = {}
        self._meter = Meter(limits.request_bytes // 16, self._free_memory)
        self._draining = False

    def __len__(self) -> int:
        return len(self._connections)

    async def start(self, app: web.Application) -> None:
        self._runner = web.AppRunner(app, shutdown_timeout=0.5)
        await self._runner.setup()
        assert self._runner.server is not None
        self._accepting = asyncio.create_task(self._accept(self._runner.server))
        self._sweeping = asyncio.create_task(self._sweep_forever())

    def drain(self) -> None:
        """Keep answering, but close each connection after its next reply."""
        self._draining = True
        for connection in self._connections:
            connection.retire()

    async def stop(self, linger: float = 0) -> None:
        """Stop accepting, give idle connections `linger` seconds to be used up, and finish the calls."""
        self.drain()
        self._accepting.cancel()
        await asyncio.wait([self._accepting])
        self._socket.close()
        await self._wait_while(attrgetter("open"), linger)
        await self._wait_while(attrgetter("busy"), LAST_REPLY_SECONDS)
        self._sweeping.cancel()
        await self._runner.cleanup()
        for connection in self._connections:
            connection.drop()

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
            connection = Connection(server, peer[0], self._meter)
            context = self._connections[connection] = self._tls.context if self._tls else None
            connection.handshake = asyncio.create_task(self._shake_hands(connection, client, context))
            if self._draining:
                connection.retire()

    async def _shake_hands(
        self, connection: Connection, client: socket.socket, context: ssl.SSLContext | None
    ) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: connection,
                client,
                ssl=context,
                ssl_handshake_timeout=self._limits.handshake_seconds if context else None,
            )
        except OSError as error:
            # A bare connect and close is a TCP health check, and no news.
            if not isinstance(error, ConnectionResetError):
                log.debug("handshake_failed", peer=connection.peer, cause=str(error))
                self._on_drop("handshake")
            self._connections.pop(connection, None)
        finally:
            connection.handshake = None

    def _make_room(self) -> None:
        """A newcomer is never turned away: the address with the most connections loses its stalest."""
        if len(self._connections) >= self._limits.connections:
            self._forget_closed()
        if len(self._connections) >= self._limits.connections:
            [(greediest, _)] = Counter(connection.peer for connection in self._connections).most_common(1)
            held = (connection for connection in self._connections if connection.peer == greediest)
            self._drop(min(held, key=attrgetter("last_used")), "limit")

    async def _sweep_forever(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            self._forget_closed()
            self._drop_slow_uploads(asyncio.get_running_loop().time())
            # A client that was let in under an older certificate or client CA must shake hands again.
            for connection, context in self._connections.items():
                if self._tls and context is not self._tls.context:
                    connection.retire()

    def _forget_closed(self) -> None:
        self._connections = {each: context for each, context in self._connections.items() if each.open}

    def _drop_slow_uploads(self, now: float) -> None:
        for connection in list(self._connections):
            if connection.upload_seconds(now) > self._limits.body_seconds:
                self._drop(connection, "slow_body")

    def _free_memory(self) -> None:
        """Only a connection above its fair share goes: idle ones first, then the largest."""
        waiting = [each for each in self._connections if each.waits_for_client]
        excess = sum(each.held for each in waiting) - self._limits.request_bytes
        share = self._limits.request_bytes // self._limits.connections
        greedy = [each for each in waiting if each.held > share] if excess > 0 else []
        for connection in sorted(greedy, key=lambda each: (each.busy, -each.held)):
            if excess > 0:
                excess -= connection.held
                self._drop(connection, "memory")

    def _drop(self, connection: Connection, reason: str) -> None:
        del self._connections[connection]
        connection.drop()
        self._on_drop(reason)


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

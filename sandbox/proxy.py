"""A TCP proxy that puts network faults between a client and the API server."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from sandbox.process import LOOPBACK
from sandbox.threaded_server import ThreadedServer


@dataclass(eq=False)
class _Link:
    client: asyncio.StreamWriter
    server: asyncio.StreamWriter
    stalled: bool = False
    revives: bool = False

    def abort(self) -> None:
        self.client.transport.abort()
        self.server.transport.abort()


class Proxy(ThreadedServer):
    """A context manager. TLS passes through, so the API server's certificate stays valid."""

    def __init__(self, *targets: int, delay: float = 0) -> None:
        super().__init__()
        self.targets = deque(targets)
        """The ports to which new connections go, in turn."""
        self.delay = delay
        """Seconds by which every response byte is late."""
        self.paused = False
        """While true, responses are held back on all connections, new ones too."""
        self.refusing = False
        """While true, new connections are closed at once."""
        self.url = f"https://{LOOPBACK}:{self.port}"
        self._links: set[_Link] = set()

    def stall(self, *, until_used: bool = False) -> None:
        """The connections open now go silent for good, without closing. New ones work.

        With `until_used`, one that carries a new request comes back, so only the watches stay silent.
        """
        for link in self._links.copy():
            link.stalled, link.revives = True, until_used

    def cut(self) -> None:
        """Resets the connections open now."""
        for link in self._links.copy():
            link.stalled = True
            self._loop.call_soon_threadsafe(link.abort)

    async def _serve(self) -> None:
        listener = await asyncio.start_server(self._relay, LOOPBACK, self.port)
        await self._until_closed()
        listener.close()

    async def _relay(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.CancelledError):
            if not self.refusing:
                self.targets.rotate()
                responses, server = await asyncio.open_connection(LOOPBACK, self.targets[0])
                await self._run(_Link(client, server), requests, responses)
        client.close()

    async def _run(
        self, link: _Link, requests: asyncio.StreamReader, responses: asyncio.StreamReader
    ) -> None:
        in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def receive() -> None:
            with suppress(OSError):
                while chunk := await responses.read(1 << 16):
                    in_flight.put_nowait((time.monotonic() + self.delay, chunk))
            in_flight.put_nowait((time.monotonic() + self.delay, b""))

        async def deliver() -> None:
            while True:
                due, chunk = await in_flight.get()
                await asyncio.sleep(due - time.monotonic())
                while self.paused or link.stalled:  # noqa: ASYNC110 - both are set from other threads
                    await asyncio.sleep(0.02)
                if not chunk or link.client.is_closing():
                    return link.client.close()
                link.client.write(chunk)

        self._links.add(link)
        tasks = [asyncio.create_task(receive()), asyncio.create_task(deliver())]
        try:
            while chunk := await requests.read(1 << 16):
                link.stalled &= not link.revives
                link.server.write(chunk)
        finally:
            self._links.discard(link)
            link.server.close()
            for task in tasks:
                task.cancel()

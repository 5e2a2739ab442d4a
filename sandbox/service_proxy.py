"""What kube-proxy does for a Service: each new connection to its ClusterIP goes to a ready pod."""

import asyncio
import itertools
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Self

Address = tuple[str, int]


class ServiceProxy:
    def __init__(self, address: Address, endpoints: Callable[[], list[Address]]) -> None:
        """A connection outlives its endpoint's removal."""
        self._socket = socket.create_server(address)
        self._endpoints = endpoints
        self._turn = itertools.count()
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        server = await asyncio.start_server(self._relay, sock=self._socket)
        await self._closing.wait()
        server.close()

    async def _relay(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.CancelledError):
            if endpoints := self._endpoints():
                responses, pod = await asyncio.open_connection(*endpoints[next(self._turn) % len(endpoints)])
                await asyncio.gather(_copy(requests, pod), _copy(responses, client))
        client.close()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)
    finally:
        writer.close()

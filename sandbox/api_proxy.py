"""A proxy that reads a client's calls to the API server, to delay its watches or stop it after a write."""

import asyncio
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import aiohttp
from aiohttp import web
from yarl import URL

from sandbox.control_plane import ControlPlane
from sandbox.process import LOOPBACK
from sandbox.threaded_server import ThreadedServer

PASSED_ON = ("Authorization", "Content-Type", "Accept", "User-Agent")
POLL_SECONDS = 0.02


class ApiProxy(ThreadedServer):
    """A context manager. It serves the API server's own certificate, so a client needs only `port`."""

    def __init__(self, control_plane: ControlPlane) -> None:
        super().__init__()
        self.watch_delay = 0.0
        """Seconds by which every watch is late. Other calls are not."""
        self.silent: set[str] = set()
        """Plurals whose watches stay open and deliver nothing, for as long as they are in here."""
        self.writes: list[str] = []
        """Each write passed on, as "PATCH /path". Dry runs, Events and Leases are left out."""
        self.last_write: int | None = None
        """The length of `writes` at which the client is cut off, before it has that write's answer."""
        self.on_cut_off: Callable[[], object] = lambda: None
        self.before_write: Callable[[], object] = lambda: None
        """Runs in a thread of its own, while the write is held back."""
        self.timeouts: list[Literal["before", "after"]] = []
        """The next evictions get a 504, each before or after the API server has carried it out."""
        self._control_plane = control_plane

    async def _serve(self) -> None:
        certificate = self._control_plane.ca_file
        serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        serving.load_cert_chain(certificate, certificate.with_suffix(".key"))
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=certificate), limit=0)
        async with aiohttp.ClientSession(
            connector=connector, timeout=aiohttp.ClientTimeout()
        ) as self._session:
            runner = web.ServerRunner(
                web.Server(self._relay, handler_cancellation=True), shutdown_timeout=0.1
            )
            await runner.setup()
            await web.TCPSite(runner, LOOPBACK, self.port, ssl_context=serving).start()
            await self._until_closed()
            await runner.cleanup()

    async def _relay(self, request: web.BaseRequest) -> web.StreamResponse:
        body, is_last, timeout = await request.read(), False, None
        if _is_write(request):
            if len(self.writes) == self.last_write:
                await self._closing.wait()
                return web.Response(status=503)
            self.writes.append(f"{request.method} {request.path}")
            is_last = len(self.writes) == self.last_write
            await asyncio.to_thread(self.before_write)
            if self.timeouts and request.url.name == "eviction":
                timeout = self.timeouts.pop(0)
        if timeout == "before":
            return web.Response(status=504)
        url = URL(self._control_plane.url + request.raw_path, encoded=True)
        headers = {name: request.headers[name] for name in PASSED_ON if name in request.headers}
        async with self._session.request(request.method, url, data=body, headers=headers) as reply:
            if "watch" in request.query:
                return await self._relay_watch(request, reply)
            answer = await reply.read()
            if is_last:
                self.on_cut_off()
            if timeout == "after":
                return web.Response(status=504)
            return web.Response(status=reply.status, body=answer, content_type=reply.content_type)

    async def _relay_watch(
        self, request: web.BaseRequest, reply: aiohttp.ClientResponse
    ) -> web.StreamResponse:
        response = web.StreamResponse(status=reply.status, headers={"Content-Type": reply.content_type})
        in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def receive() -> None:
            with suppress(aiohttp.ClientError):
                async for chunk in reply.content.iter_any():
                    in_flight.put_nowait((time.monotonic() + self.watch_delay, chunk))
            in_flight.put_nowait((0, b""))

        receiving = asyncio.create_task(receive())
        try:
            await response.prepare(request)
            while True:
                due, chunk = await in_flight.get()
                await asyncio.sleep(due - time.monotonic())
                while request.url.name in self.silent:  # noqa: ASYNC110 - it is set from another thread
                    await asyncio.sleep(POLL_SECONDS)
                if not chunk:
                    return response
                await response.write(chunk)
        except ConnectionError:
            return response
        finally:
            receiving.cancel()


def _is_write(request: web.BaseRequest) -> bool:
    is_routine = {"events", "leases"} & set(request.url.parts)
    return request.method != "GET" and "dryRun" not in request.query and not is_routine

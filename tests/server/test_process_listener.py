"""The listener with small limits, on the event loop that ships."""

import asyncio
import contextlib
import functools
import gc
import socket
import ssl
import tracemalloc
import weakref
from datetime import UTC, datetime, timedelta

import pytest
import uvloop
from aiohttp import web

from certs.contexts import ServerTls
from certs.issuing import Authority, certificates_pem
from sandbox.waiting import PATIENCE
from tests.support.watching import eventually
from webhook.server.http import Failure, read_body, router
from webhook.server.runtime.listener import KEEPALIVE_SECONDS, Limits, Listener
from webhook.server.runtime.settings import Address

NOW = datetime.now(UTC)
CA = Authority.create(at=NOW)
TRUST = ssl.create_default_context(cadata=certificates_pem([CA.certificate]).decode())
STALLS = {
    "handshake": None,
    "silent": b"",
    "headers": b"POST / HTTP/1.1\r\nHost: a\r\nContent-Le",
    "body": b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 900000\r\n\r\nabc",
}


def request(size, path=b"/"):
    return b"POST %s HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s" % (path, size, b"x" * size)


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def on_uvloop(test):
    @functools.wraps(test)
    def run(**arguments):
        uvloop.run(asyncio.wait_for(test(**arguments), PATIENCE))

    return run


class Client:
    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    async def call(self, path="/"):
        self.writer.write(f"POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nok".encode())
        return await self.reply()

    async def reply(self):
        """The status, and whether the server said that it will hang up."""
        head = await self.reader.readuntil(b"\r\n\r\n")
        await self.reader.readexactly(int(head.split(b"Content-Length: ")[1].split()[0]))
        return int(head.split()[1]), b"Connection: close" in head

    async def hung_up(self):
        with contextlib.suppress(ConnectionError):
            assert await self.reader.read() == b""


class Server:
    def __init__(self, **limits):
        self.tls, self.drops, self.clients = ServerTls(), [], []
        self.renew()
        self.listener = Listener(Address("127.0.0.1", 0), self.tls, Limits(**limits), self.drops.append)
        self.reading = asyncio.Event()

    def renew(self):
        self.tls.present(CA.issue_server(["127.0.0.1"], at=NOW, lifetime=timedelta(1)), at=NOW)

    async def __aenter__(self):
        async def measure(request):
            self.reading.set()
            self.handling = weakref.ref(local := asyncio.Event())  # noqa: F841 (lives as long as this frame)
            with contextlib.suppress(Failure):
                await read_body(request, 1 << 20)
            return web.Response(text="read")

        async def flood(request):
            await read_body(request, 1 << 20)
            self.reading.set()
            return web.Response(body=bytes(32 << 20))

        await self.listener.start(router(get={}, post={"/flood": flood, "/": measure}))
        return self

    async def __aexit__(self, *_):
        for client in self.clients:
            client.writer.transport.abort()
        await self.listener.stop()

    async def connect(self, sending=b"", source="127.0.0.1"):
        tls = None if sending is None else TRUST
        port = self.listener.address.port
        client = Client(*await asyncio.open_connection("127.0.0.1", port, ssl=tls, local_addr=(source, 0)))
        client.writer.write(sending or b"")
        self.clients.append(client)
        return client


@on_uvloop
async def test_a_client_that_asks_before_it_sends_its_body_is_told_to_go_on():
    async with Server() as server:
        head = b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n"
        client = await server.connect(head)

        assert await client.reader.readuntil(b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.writer.write(b"{}")
        assert await client.reply() == (200, False)


@pytest.mark.parametrize(("line", "status"), [(b"GET /", 405), (b"PUT /", 405), (b"POST /other", 404)])
@on_uvloop
async def test_an_unknown_method_or_path_is_refused(line, status):
    async with Server() as server:
        client = await server.connect(line + b" HTTP/1.1\r\nHost: a\r\n\r\n")

        assert await client.reply() == (status, False)


def test_keep_alive_outlasts_the_api_servers():
    assert KEEPALIVE_SECONDS > 90


@pytest.mark.parametrize("stall", STALLS)
@on_uvloop
async def test_a_full_house_of_stalled_clients_starves_nobody(stall):
    async with Server(connections=8) as server:
        regular, stalled = await server.connect(), []
        for _ in range(20):
            stalled.append(await server.connect(STALLS[stall]))
            assert await regular.call() == (200, False)

        assert await (await server.connect()).call() == (200, False)
        assert (len(server.listener), server.drops) == (8, ["limit"] * 14)
        await asyncio.gather(*(client.hung_up() for client in stalled[:10]))


@on_uvloop
async def test_an_idle_connection_outlives_a_crowd_from_another_address():
    async with Server(connections=8) as server:
        idle = await server.connect()
        await idle.call()
        for _ in range(20):
            await (await server.connect(source="127.0.0.2")).call()

        assert await idle.call() == (200, False)


@pytest.mark.parametrize(("stall", "reason"), [("handshake", "handshake"), ("body", "slow_body")])
@on_uvloop
async def test_a_stall_is_cut_off_in_time(stall, reason):
    async with Server(**{f"{stall}_seconds": 0.3}) as server:
        await (await server.connect(STALLS[stall])).hung_up()
        await eventually(lambda: server.drops == [reason])


@on_uvloop
async def test_half_sent_bodies_share_a_budget_and_the_largest_goes():
    async with Server(request_bytes=100_000) as server:
        small = await server.connect(b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\no")
        large = await server.connect(STALLS["body"] + b"x" * 200_000)

        await large.hung_up()

        small.writer.write(b"k")
        assert await small.reply() == (200, False)
        assert server.drops == ["memory"]


@on_uvloop
async def test_answered_requests_are_not_kept_and_count_for_nothing():
    async with Server(request_bytes=1_000_000) as server:
        tracemalloc.start()
        for _ in range(20):
            await (await server.connect(request(900_000))).reply()
        kept = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/aiohttp/*")])
        tracemalloc.stop()

        assert server.drops == []
        assert sum(trace.size for trace in kept.traces) < 2_000_000


@on_uvloop
async def test_an_idle_connection_whose_body_was_never_read_gives_way():
    async with Server(request_bytes=1_000_000) as server:
        idle = await server.connect(request(300_000, b"/absent"))
        await idle.reply()

        larger = await server.connect(request(900_000)[:-1])

        await idle.hung_up()
        larger.writer.write(b"x")
        assert (await larger.reply(), server.drops) == ((200, False), ["memory"])


@on_uvloop
async def test_a_client_that_reads_no_reply_is_held_to_the_budget_too():
    async with Server(request_bytes=1_000_000) as server:
        deaf = await server.connect(request(2, b"/flood"))
        await server.reading.wait()
        # The first reply has filled the socket, so the next one blocks, and requests pile up behind it.
        deaf.writer.write(request(2, b"/flood") + request(100_000) * 12)
        other = await server.connect()
        for _ in range(20):
            other.writer.write(request(200_000))
            assert await other.reply() == (200, False)

        assert server.drops == ["memory"]


@on_uvloop
async def test_an_abandoned_body_is_freed_without_the_garbage_collector():
    async with Server() as server:
        client = await server.connect(STALLS["body"])
        await server.reading.wait()
        gc.disable()
        try:
            client.writer.transport.abort()
            await eventually(lambda: not server.handling())
        finally:
            gc.enable()


@pytest.mark.parametrize(("path", "status"), [("/", 200), ("/absent", 404)])
@on_uvloop
async def test_draining_closes_each_connection_after_its_reply_and_says_so(path, status):
    async with Server() as server:
        old = await server.connect()
        await old.call()

        server.listener.drain()

        for client in (old, await server.connect()):
            assert await client.call(path) == (status, True)
            await client.hung_up()


@on_uvloop
async def test_stopping_waits_for_a_body_that_is_still_arriving():
    async with Server() as server:
        client = await server.connect(STALLS["body"])
        await server.reading.wait()
        stopping = asyncio.create_task(server.listener.stop())
        await eventually(lambda: not is_listening(server.listener.address.port))

        client.writer.write(b"x" * (900_000 - 3))

        assert (await client.reply())[0] == 200
        await stopping


@on_uvloop
async def test_a_connection_made_under_an_old_certificate_is_retired():
    async with Server() as server:
        client = await server.connect()
        await client.call()

        server.renew()

        assert await client.call() == (200, True)
        await client.hung_up()
        assert server.drops == []

"""Calls to the API server, as bytes of JSON. A client library's models are too slow to use."""

from __future__ import annotations

import json
import math
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlencode

import aiohttp
import msgspec
from yarl import URL

from webhook.cluster.errors import AnswerTooLarge, ClusterError
from webhook.cluster.server_clock import ServerClock

if TYPE_CHECKING:
    from webhook.cluster.login import Login

CALL_SECONDS = 10.0
WRITE_SECONDS = 4.0
"""Less than the 5 s between a leader's last act and the earliest that another can take the Lease."""
CONNECT_SECONDS = 5.0
CONNECTIONS = 256
LONGEST_RETRY_AFTER = 60
MAX_LINE_BYTES = 16 * 2**20
"""etcd stores at most 1.5 MiB an object by default; JSON escapes can multiply that by six."""

Query = Mapping[str, str | int]

_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, TimeoutError)
_TLS_CONTEXT = re.compile(r" ssl:<.*?>")


class _Status(msgspec.Struct):
    message: str


class Api:
    """A pool of connections to the API server. Every failure is a `ClusterError`."""

    def __init__(self, session: aiohttp.ClientSession, login: Login, clock: ServerClock) -> None:
        self._session, self._login, self._clock = session, login, clock

    def now(self) -> float:
        """The API server's time, as `time.time()` would give it there."""
        return self._clock.now()

    def date(self) -> datetime:
        return datetime.fromtimestamp(self.now(), UTC)

    def one_connection(self) -> AbstractAsyncContextManager[Api]:
        """Its calls share a new connection while that lasts, and so reach the same one of several servers."""
        return _pool(self._login, self._clock, 1)

    async def call(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Query | None = None,
        content_type: str = "application/json",
        seconds: float = CALL_SECONDS,
        most_bytes: float = math.inf,
    ) -> bytes:
        timeout = aiohttp.ClientTimeout(total=seconds, connect=CONNECT_SECONDS)
        async with self._open(method, path, body, query, content_type, timeout) as response:
            chunks, size = [], 0
            async for chunk in response.content.iter_any():
                chunks.append(chunk)
                if (size := size + len(chunk)) > most_bytes:
                    raise AnswerTooLarge(f"{method} {path}: the answer is larger than {most_bytes} bytes")
            return b"".join(chunks)

    async def get_or_none(
        self, path: str, query: Query | None = None, seconds: float = CALL_SECONDS
    ) -> bytes | None:
        try:
            return await self.call("GET", path, query=query, seconds=seconds)
        except ClusterError as error:
            if error.status == 404:
                return None
            raise

    async def create(
        self, path: str, body: object, query: Query | None = None, seconds: float = WRITE_SECONDS
    ) -> bytes:
        return await self._write("POST", path, body, query, "application/json", seconds)

    async def merge_patch(
        self, path: str, body: object, query: Query | None = None, seconds: float = WRITE_SECONDS
    ) -> bytes:
        return await self._write("PATCH", path, body, query, "application/merge-patch+json", seconds)

    async def strategic_patch(
        self, path: str, body: object, query: Query | None = None, seconds: float = WRITE_SECONDS
    ) -> bytes:
        """Merges a built-in kind's lists by key, as for one of a pod's conditions."""
        content_type = "application/strategic-merge-patch+json"
        return await self._write("PATCH", path, body, query, content_type, seconds)

    async def json_patch(
        self, path: str, body: object, query: Query | None = None, seconds: float = WRITE_SECONDS
    ) -> bytes:
        return await self._write("PATCH", path, body, query, "application/json-patch+json", seconds)

    async def delete(
        self, path: str, body: object = None, query: Query | None = None, seconds: float = WRITE_SECONDS
    ) -> bytes:
        return await self._write("DELETE", path, body, query, "application/json", seconds)

    async def _write(
        self, method: str, path: str, body: object, query: Query | None, content_type: str, seconds: float
    ) -> bytes:
        # The server is given the limit too, or it would carry on with a call that we have given up on.
        limited = {**(query or {}), "timeout": f"{seconds:g}s"}
        return await self.call(method, path, body, limited, content_type, seconds)

    @asynccontextmanager
    async def stream(
        self, path: str, query: Query, silence: float
    ) -> AsyncIterator[Callable[[], Awaitable[bytes]]]:
        """Yields a line reader, which gives b"" at the end. `silence` seconds without a byte is an error."""
        timeout = aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=silence)
        async with self._open("GET", path, None, query, "application/json", timeout) as response:
            yield lambda: response.content.readline(max_line_length=MAX_LINE_BYTES)

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        body: object,
        query: Query | None,
        content_type: str,
        limits: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        endpoint, sent_at = self._login.endpoint, time.monotonic()
        try:
            async with self._session.request(
                method,
                URL(f"{endpoint.url}{path}?{urlencode(query or {})}", encoded=True),
                headers=[("Content-Type", content_type), *await endpoint.headers()],
                data=None if body is None else json.dumps(body),
                ssl=endpoint.tls,
                server_hostname=endpoint.server_name,
                proxy=endpoint.proxy,
                allow_redirects=False,
                timeout=limits,
            ) as response:
                self._clock.observe(response.headers.get("Date", ""), time.monotonic() - sent_at)
                if response.status < 300:
                    yield response
                    return
                refusal = await _refusal(f"{method} {path}", response)
        # These two would quote the proxy's URL, which may hold a password.
        except aiohttp.ClientHttpProxyError as error:
            raise ClusterError(f"{method} {path}: the proxy answered {error.status}") from None
        except aiohttp.InvalidURL:
            raise ClusterError(f"{method} {path}: the URL of the server or its proxy is not valid") from None
        except _NETWORK_ERRORS as error:
            cause = _TLS_CONTEXT.sub("", str(error)) or "timed out"
            raise ClusterError(f"{method} {path}: {cause}") from error
        if refusal.status == 401:
            # The token may have been rotated; the caller's next try gets the new one.
            await self._login.renew(endpoint)
        raise refusal


async def _refusal(call: str, response: aiohttp.ClientResponse) -> ClusterError:
    try:
        cause = msgspec.json.decode(await response.read(), type=_Status).message
    except (msgspec.DecodeError, UnicodeError):
        cause = response.reason or ""
    asked = response.headers.get("Retry-After", "")
    retry_after = min(float(asked), LONGEST_RETRY_AFTER) if asked.isdecimal() else 0
    return ClusterError(f"{call}: {response.status} {cause}", response.status, retry_after)


@asynccontextmanager
async def _pool(login: Login, clock: ServerClock, connections: int) -> AsyncIterator[Api]:
    # Unzipping a large list would cost more CPU than decoding it.
    headers = {"Accept": "application/json", "Accept-Encoding": "identity", "User-Agent": "podrank"}
    connector = aiohttp.TCPConnector(limit=connections)
    async with aiohttp.ClientSession(connector=connector, headers=headers) as session:
        yield Api(session, login, clock)


@asynccontextmanager
async def connect(
    kubeconfig: Path | None,
    context: str | None = None,
    *,
    as_user: str | None = None,
    as_groups: Sequence[str] = (),
) -> AsyncIterator[Api]:
    """With no kubeconfig, uses the pod's service account. A default kubeconfig is never looked for.

    As in `KUBECONFIG`, the path may be a list of files.
    """
    from webhook.cluster.login import Login  # half a second and 35 MB, which a snapshot does not need

    login = Login(kubeconfig, context, as_user, as_groups)
    await login.load()
    async with _pool(login, ServerClock(), CONNECTIONS) as api:
        yield api

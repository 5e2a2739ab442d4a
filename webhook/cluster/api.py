"""Raw calls to the API server. kubernetes-asyncio carries them; its models are too slow to use."""

import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp
import msgspec
import yaml

from webhook.cluster.client_library import ApiClient, Configuration, config
from webhook.cluster.errors import ClusterError

CALL_SECONDS = 10.0
WRITE_SECONDS = 4.0
"""Less than the 5 s between a leader's last act and the earliest that another can take the Lease."""
CONNECT_SECONDS = 5.0
CONNECTIONS = 256
"""Each watch holds one."""
MAX_LINE_BYTES = 16 * 2**20
"""etcd stores at most 1.5 MiB an object by default; JSON escapes can multiply that by six."""

Query = Mapping[str, str | int]

_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, TimeoutError)
_CONFIG_ERRORS = (config.ConfigException, OSError, ssl.SSLError, yaml.YAMLError, TypeError, ValueError)


class _Status(msgspec.Struct):
    message: str


class Api:
    def __init__(self, api_client: ApiClient, load_credentials: Callable[[], Awaitable[None]]) -> None:
        self._client: Any = api_client
        self._load_credentials = load_credentials

    async def call(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Query | None = None,
        content_type: str = "application/json",
        seconds: float = CALL_SECONDS,
    ) -> bytes:
        timeout = aiohttp.ClientTimeout(total=seconds, connect=CONNECT_SECONDS)
        async with self._open(method, path, body, query, content_type, timeout) as response:
            return await response.read()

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
        try:
            response: aiohttp.ClientResponse = await self._client.call_api(
                path,
                method,
                query_params=list((query or {}).items()),
                # Unzipping a large list would cost more CPU than decoding it.
                header_params={
                    "Accept": "application/json",
                    "Accept-Encoding": "identity",
                    "Content-Type": content_type,
                },
                body=body,
                auth_settings=["BearerToken"],
                _preload_content=False,
                _request_timeout=limits,
            )
            async with response:
                if response.status >= 300:
                    raise await self._refusal(method, path, response)
                yield response
        except _NETWORK_ERRORS as error:
            raise ClusterError(f"{method} {path}: {str(error) or 'timed out'}") from error
        except config.ConfigException as error:
            raise ClusterError(f"cannot refresh the credentials: {error}") from error

    async def _refusal(self, method: str, path: str, response: aiohttp.ClientResponse) -> ClusterError:
        try:
            cause = msgspec.json.decode(await response.read(), type=_Status).message
        except msgspec.DecodeError:
            cause = response.reason or ""
        if response.status == 401:
            # The token may have been rotated; the caller's next try gets the new one.
            await self._load_credentials()
        return ClusterError(f"{method} {path}: {response.status} {cause}", response.status)


@asynccontextmanager
async def connect(kubeconfig: Path | None, context: str | None = None) -> AsyncIterator[Api]:
    """With no kubeconfig, uses the pod's service account. A default kubeconfig is never looked for.

    As in `KUBECONFIG`, the path may be a list of files.
    """
    settings = Configuration()
    # Python 3.13 would refuse cluster CAs that lack key identifiers, as older EKS ones do. Go accepts them.
    settings.disable_strict_ssl_verification = True
    settings.connection_pool_maxsize = CONNECTIONS
    source = "the pod's service account (outside a cluster, give --kubeconfig or --snapshot)"

    async def load_credentials() -> None:
        try:
            if kubeconfig is None:
                config.load_incluster_config(settings)
            else:
                await config.load_kube_config(str(kubeconfig), context, settings, persist_config=False)
        except _CONFIG_ERRORS as error:
            # A YAML error quotes the line it stopped at, which may hold a token.
            cause = "it is not valid YAML" if isinstance(error, yaml.YAMLError) else error
            raise ClusterError(f"cannot use {kubeconfig or source}: {cause}") from None

    await load_credentials()
    try:
        api_client = ApiClient(settings)
    except OSError as error:
        raise ClusterError(f"cannot use the certificates of {kubeconfig or source}: {error}") from None
    api_client.user_agent = "podrank"
    async with api_client:
        yield Api(api_client, load_credentials)

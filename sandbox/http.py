"""A synchronous JSON client with one keep-alive connection for each thread."""

import http.client
import json
import select
import ssl
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from email.message import Message
from typing import Any
from urllib.parse import urlsplit

from sandbox.waiting import PATIENCE


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Message
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()

    def json(self) -> Any:
        return json.loads(self.body)


class Http:
    def __init__(
        self, url: str, tls: ssl.SSLContext | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        self.url = url
        self.tls = tls
        self.headers = dict(headers or {})
        self._connections: dict[int, http.client.HTTPConnection] = {}

    def get(self, path: str) -> Reply:
        return self.request("GET", path)

    def post(self, path: str, body: object) -> Reply:
        return self.request("POST", path, body)

    def request(
        self, method: str, path: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> Reply:
        """Sends bytes as they are and anything else as JSON. Never retries; any status is returned."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection = self._connection()
        try:
            all_headers = {"Content-Type": "application/json", **self.headers, **(headers or {})}
            connection.request(method, path, data, all_headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        except BaseException:
            connection.close()
            raise

    def close(self) -> None:
        for connection in list(self._connections.values()):
            connection.close()

    def _connection(self) -> http.client.HTTPConnection:
        thread = threading.get_ident()
        if thread not in self._connections:
            address = urlsplit(self.url).netloc
            self._connections[thread] = (
                http.client.HTTPSConnection(address, timeout=PATIENCE, context=self.tls)
                if self.tls
                else http.client.HTTPConnection(address, timeout=PATIENCE)
            )
        connection = self._connections[thread]
        if connection.sock and select.select([connection.sock], [], [], 0)[0]:
            connection.close()  # an idle connection is readable only once the server has hung up
        return connection

"""Follows one kind of object in a thread."""

import json
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPException, HTTPSConnection
from typing import Self
from urllib.parse import urlsplit

from sandbox.kube import Kube
from sandbox.objects import Manifest, ref

RETRY_SECONDS = 0.1


class Watch:
    """A context manager. `notice` gets every change in order, as ("ADDED", object), and misses none."""

    def __init__(self, kube: Kube, kind: str, notice: Callable[[str, Manifest], object]) -> None:
        self._http, self._notice = kube.http, notice
        self._path = kube.collection_path(ref(kind, ""), default_namespace="")
        self._socket: socket.socket | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._failure: Exception | None = None

    def __enter__(self) -> Self:
        listed = self._http.get(self._path).json()
        self._version = listed["metadata"]["resourceVersion"]
        for item in listed["items"]:
            self._notice("ADDED", item)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        while self._thread.is_alive():
            if self._socket:
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
            self._thread.join(RETRY_SECONDS)
        if self._failure:
            raise self._failure

    def _run(self) -> None:
        try:
            while not self._stopping.is_set():
                with suppress(OSError, HTTPException):
                    self._follow()
                self._stopping.wait(RETRY_SECONDS)
        except Exception as error:
            self._failure = error

    def _follow(self) -> None:
        connection = HTTPSConnection(urlsplit(self._http.url).netloc, context=self._http.tls)
        try:
            query = f"watch=true&allowWatchBookmarks=true&resourceVersion={self._version}"
            connection.request("GET", f"{self._path}?{query}", headers=self._http.headers)
            self._socket = connection.sock
            for line in connection.getresponse():
                if self._stopping.is_set() or not line.endswith(b"\n"):
                    return
                change = json.loads(line)
                if change.get("type", "ERROR") == "ERROR":
                    raise RuntimeError(f"the watch of {self._path} ended with {change}")
                self._version = change["object"]["metadata"]["resourceVersion"]
                if change["type"] != "BOOKMARK":
                    self._notice(change["type"], change["object"])
        finally:
            connection.close()

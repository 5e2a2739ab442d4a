"""A server with an event loop of its own, for tests that have none."""

import asyncio
import threading
from abc import ABC, abstractmethod
from typing import Self

from sandbox.process import free_port


class ThreadedServer(ABC):
    """A context manager, which is entered once `port` is listened on."""

    def __init__(self) -> None:
        self.port = free_port()
        self._listening = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._listening.wait()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    @abstractmethod
    async def _serve(self) -> None:
        """Listens, awaits `_until_closed`, and tidies up."""

    async def _until_closed(self) -> None:
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        self._listening.set()
        await self._closing.wait()

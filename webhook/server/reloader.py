"""Files that are loaded again when they change. The last good version stays in force."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

POLL_SECONDS = 0.5
"""Comparing bytes, unlike file events, also sees the kubelet swap a mount's symlink."""


class Unusable(Exception):
    """Why some files cannot be used. The message never quotes a secret."""


class NotYetUsable(Unusable):
    """The same content may do later, so it is tried at each look."""


class Reloader:
    """Gives the files' contents to `apply`: at once, where `Unusable` is raised, and then after each change.

    `report` hears of each later change, with None or with why it was rejected.
    """

    def __init__(
        self, files: Sequence[Path], apply: Callable[..., None], report: Callable[[str | None], None]
    ) -> None:
        self._files, self._apply, self._report = files, apply, report
        self._tried = self._seen = self._read()
        self._retry = False
        self._load(self._seen)

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            self.check()

    def check(self) -> None:
        """A change counts once two looks agree: half of a file can be a valid, and much laxer, policy."""
        previous, self._seen = self._seen, self._read()
        if self._seen != previous or (self._seen == self._tried and not self._retry):
            return
        self._tried, self._retry = self._seen, False
        try:
            self._load(self._seen)
        except Unusable as error:
            self._retry = isinstance(error, NotYetUsable)
            self._report(str(error))
        else:
            self._report(None)

    def _read(self) -> list[bytes] | str:
        """The contents, or why there are none."""
        try:
            return [file.read_bytes() for file in self._files]
        except OSError as error:
            return f"{error.strerror}: {error.filename}" if len(self._files) > 1 else str(error.strerror)

    def _load(self, contents: list[bytes] | str) -> None:
        if isinstance(contents, str):
            raise Unusable(contents)
        self._apply(*contents)

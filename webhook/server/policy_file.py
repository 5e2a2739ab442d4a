"""The policy file, reloaded when it changes. The last good version stays in force."""

import asyncio
from collections.abc import Callable
from pathlib import Path

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge

from webhook.policy.parse import InvalidPolicy, parse_policy
from webhook.policy.schema import Policy

POLL_SECONDS = 0.5
"""Comparing bytes also notices the symlink swap with which the kubelet updates a ConfigMap."""

log = structlog.get_logger()


class PolicyFile:
    def __init__(self, path: Path | None, registry: CollectorRegistry) -> None:
        self._path = path
        self._listeners: list[Callable[[Policy], None]] = []
        self._reloads = Counter(
            "podrank_policy_reloads", "Changes to the policy file.", ["result"], registry=registry
        )
        self._valid = Gauge("podrank_policy_valid", "0 while the policy file is broken.", registry=registry)
        self._valid.set(1)
        self._loaded = self._seen = self._read()
        self.current = self._parse(self._loaded)

    def subscribe(self, listener: Callable[[Policy], None]) -> None:
        self._listeners.append(listener)

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            self.check()

    def check(self) -> None:
        """A change counts once two looks agree: half of a file can be a valid, and much laxer, policy."""
        previous, self._seen = self._seen, self._read()
        if self._seen != previous or self._seen == self._loaded:
            return
        self._loaded = self._seen
        try:
            # A full disk or a failed `>` leaves an empty file, which would lift every rule.
            self.current = self._parse(self._loaded or "it is empty; for the defaults, write {}")
        except InvalidPolicy as error:
            self._reloads.labels("rejected").inc()
            self._valid.set(0)
            log.warning("policy_reload_rejected", cause=str(error))
            return
        self._reloads.labels("applied").inc()
        self._valid.set(1)
        log.info("policy_reloaded", mode=self.current.mode, rules=len(self.current.rules))
        for listener in self._listeners:
            listener(self.current)

    def _read(self) -> bytes | str:
        """The content, or why there is none."""
        try:
            return self._path.read_bytes() if self._path else b""
        except OSError as error:
            return error.strerror or str(error)

    def _parse(self, content: bytes | str) -> Policy:
        try:
            if isinstance(content, str):
                raise InvalidPolicy(content)
            return parse_policy(content)
        except InvalidPolicy as error:
            raise InvalidPolicy(f"{self._path}: {error}") from None

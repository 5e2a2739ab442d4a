"""The policy file, reloaded when it changes."""

from collections.abc import Callable
from pathlib import Path

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge

from webhook.policy.parse import InvalidPolicy, parse_policy
from webhook.policy.schema import Policy
from webhook.server.reloader import Reloader, Unusable

_BLANK = b" \t\r\n\0\xef\xbb\xbf\xff\xfe"
"""White space, and the bytes of each byte order mark."""

log = structlog.get_logger()


class PolicyFile:
    """The policy in force: the file's last good version, or with no path the defaults."""

    def __init__(self, path: Path | None, registry: CollectorRegistry) -> None:
        self.current = Policy()
        self._path = path
        self._listeners: list[Callable[[Policy], None]] = []
        self._reloads = Counter(
            "podrank_policy_reloads", "Changes to the policy file.", ["result"], registry=registry
        )
        self._valid = Gauge("podrank_policy_valid", "0 while the policy file is broken.", registry=registry)
        self._valid.set(1)
        try:
            reloader = Reloader([path] if path else [], self._parse, self._report)
        except Unusable as error:
            raise InvalidPolicy(f"{path}: {error}") from None
        self.check, self.follow = reloader.check, reloader.follow

    def subscribe(self, listener: Callable[[Policy], None]) -> None:
        self._listeners.append(listener)

    def _parse(self, content: bytes = b"{}") -> None:
        # A full disk or a failed `>` leaves an empty file, which would lift every rule.
        if not content.strip(_BLANK):
            raise Unusable("it is empty; for the defaults, write {}")
        try:
            self.current = parse_policy(content)
        except InvalidPolicy as error:
            raise Unusable(str(error)) from None

    def _report(self, problem: str | None) -> None:
        self._reloads.labels("rejected" if problem else "applied").inc()
        self._valid.set(not problem)
        if problem:
            log.warning("policy_reload_rejected", cause=f"{self._path}: {problem}")
            return
        log.info("policy_reloaded", mode=self.current.mode, rules=len(self.current.rules))
        for listener in self._listeners:
            listener(self.current)

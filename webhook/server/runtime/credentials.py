"""Loading certificates and tokens from files, and reloading them when they change."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import structlog
from prometheus_client import CollectorRegistry, Gauge

from certs.contexts import ServerTls
from certs.directory import CERTIFICATE, KEY, ensure_directory
from certs.issuing import InvalidCertificate, Pair
from webhook.server.runtime.callers import Callers, InvalidTokens
from webhook.server.runtime.settings import CannotStart, Settings
from webhook.server.service import Job

log = structlog.get_logger()

POLL_SECONDS = 1
"""Comparing bytes, unlike file events, also sees the kubelet swap a mount's symlink."""

UNUSABLE = (OSError, InvalidCertificate, InvalidTokens)


class Source:
    """Says when a source of credentials goes bad: once in the log, and for as long as it lasts in a gauge."""

    def __init__(self, name: str, failing: Gauge) -> None:
        self._name, self._failing = name, failing.labels(name)
        self._problem: str | None = None

    def report(self, problem: str | None) -> None:
        if problem and problem != self._problem:
            log.warning("credentials_unusable", source=self._name, cause=problem)
        self._problem = problem
        self._failing.set(problem is not None)


class Credentials:
    """Everything is loaded once here, where a fault stops the start. `jobs` keep the last good value."""

    def __init__(self, settings: Settings, registry: CollectorRegistry) -> None:
        self.tls = ServerTls()
        self.callers = Callers(settings.client_names, registry) if settings.authenticates else None
        self.jobs: list[Job] = []
        self.failing = Gauge(
            "podrank_credentials_failing",
            "1 while a source of certificates or tokens is unusable, and its last good value serves.",
            ["source"],
            registry=registry,
        )
        Gauge(
            "podrank_certificate_expiry_timestamp_seconds",
            "When the certificate being served expires; 0 before there is one.",
            registry=registry,
        ).set_function(lambda: self.tls.leaf.not_valid_after_utc.timestamp() if self.tls.leaf else 0)

        if settings.client_ca:
            self._load("client-ca", settings.client_ca, [settings.client_ca], self.tls.trust_clients)
        if settings.token_file and self.callers:
            self._load("token-file", settings.token_file, [settings.token_file], self.callers.accept_tokens)
        if directory := settings.cert_dir:
            names = [*settings.cert_names, *filter(None, [settings.listen.host])]
            try:
                ensure_directory(directory, names, at=datetime.now(UTC))
            except OSError as error:
                raise CannotStart(f"--cert-dir {directory}: {_explain(error)}") from error
            self._load("cert-dir", directory, [directory / CERTIFICATE, directory / KEY], self._present)

    def _present(self, certificate: bytes, key: bytes) -> None:
        self.tls.present(Pair(certificate, key), at=datetime.now(UTC))

    def _load(self, source: str, location: Path, files: list[Path], apply: Callable[..., None]) -> None:
        def read() -> list[bytes]:
            return [file.read_bytes() for file in files]

        try:
            loaded = read()
            apply(*loaded)
        except UNUSABLE as error:
            raise CannotStart(f"--{source} {location}: {_explain(error)}") from error
        health = Source(source, self.failing)

        async def follow() -> None:
            nonlocal loaded
            while True:
                await asyncio.sleep(POLL_SECONDS)
                try:
                    if (contents := read()) != loaded:
                        apply(*contents)
                        loaded = contents
                        log.info("credentials_reloaded", source=source)
                    health.report(None)
                except UNUSABLE as error:
                    health.report(_explain(error))

        self.jobs.append(follow)


def _explain(error: Exception) -> str:
    return f"{error.strerror}: {error.filename}" if isinstance(error, OSError) else str(error)

"""Loading certificates and tokens from files, and reloading them when they change."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import structlog
from prometheus_client import CollectorRegistry, Gauge

from certs.contexts import ServerTls
from certs.directory import CERTIFICATE, KEY, ensure_directory
from certs.issuing import InvalidCertificate, NotYetValid, Pair
from webhook.server.reloader import NotYetUsable, Reloader, Unusable
from webhook.server.runtime.callers import Callers, InvalidTokens
from webhook.server.runtime.settings import CannotStart, Settings
from webhook.server.service import Job

log = structlog.get_logger()


class SourceHealth:
    """The state of one source of credentials. A fault is logged once, and shown in a gauge while it lasts."""

    def __init__(self, name: str, failing: Gauge) -> None:
        self._name, self._failing = name, failing.labels(name)
        self._problem: str | None = None

    def report(self, problem: str | None) -> None:
        if problem and problem != self._problem:
            log.warning("credentials_unusable", source=self._name, cause=problem)
        self._problem = problem
        self._failing.set(problem is not None)


class Credentials:
    """A server's certificate and callers. A fault stops the start; later, the last good value serves."""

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
                raise CannotStart(f"--cert-dir {directory}: {error.strerror}: {error.filename}") from error
            self._load("cert-dir", directory, [directory / CERTIFICATE, directory / KEY], self._present)

    def _present(self, certificate: bytes, key: bytes) -> None:
        self.tls.present(Pair(certificate, key), at=datetime.now(UTC))

    def _load(self, source: str, location: Path, files: list[Path], apply: Callable[..., None]) -> None:
        health = SourceHealth(source, self.failing)

        def load(*contents: bytes) -> None:
            try:
                apply(*contents)
            except NotYetValid as error:
                raise NotYetUsable(str(error)) from error
            except (InvalidCertificate, InvalidTokens) as error:
                raise Unusable(str(error)) from error

        def report(problem: str | None) -> None:
            health.report(problem)
            if not problem:
                log.info("credentials_reloaded", source=source)

        try:
            self.jobs.append(Reloader(files, load, report).follow)
        except Unusable as error:
            raise CannotStart(f"--{source} {location}: {error}") from error

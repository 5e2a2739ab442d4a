"""Certificates from a Secret that all replicas share. `serve` keeps it; `decide` only reads it.

There is no leader. Every write names the version it replaces, and whoever loses reads again.
Dates are judged by the API server's clock, since it must accept them. A replica's own may be wrong.
"""

from __future__ import annotations

import asyncio
import contextlib
import math
import time
from typing import TYPE_CHECKING

import structlog
from cryptography import x509

from certs.directory import AUTHORITIES
from certs.issuing import InvalidCertificate, Pair, check_pair, parse_certificates
from certs.keyring import Keyring
from certs.layout import KEYS, Data, is_ours, keyring_data, pair_in, read_keyring
from webhook.cluster.ca_bundle import Configuration, publish, read_configuration
from webhook.cluster.certificate_secret import CertificateSecret, Stored
from webhook.cluster.errors import ClusterError
from webhook.server.runtime.credentials import Credentials, SourceHealth
from webhook.server.runtime.settings import Settings

if TYPE_CHECKING:
    from webhook.cluster.api import Api

POLL_SECONDS = 3
"""Also how long a wiped caBundle can last. Polling needs no right to list or watch Secrets."""
HURRIED_SECONDS = 0.5
SETTLE_SECONDS = 1
"""Each API server learns of a new caBundle through a watch of its own."""

log = structlog.get_logger()


class SharedCertificates:
    """Serves the Secret's certificate; in `serve`, also renews it and publishes its CA."""

    def __init__(self, api: Api, settings: Settings, credentials: Credentials) -> None:
        self._api, self._settings, self._tls = api, settings, credentials.tls
        self._secret = CertificateSecret(api, settings.namespace, settings.cert_secret or "")
        self._health = SourceHealth("cert-secret", credentials.failing)
        self._last_good: Keyring | None = None
        self._published: tuple[bytes, float] = (b"", math.inf)

    async def follow(self) -> None:
        while True:
            hurry = False
            try:
                await (self.keep() if self._settings.role == "serve" else self.read())
                self._health.report(None)
            except (ClusterError, InvalidCertificate) as error:
                hurry = isinstance(error, ClusterError) and error.status == 409
                if not hurry:
                    self._health.report(f"{self._secret.title}: {error}")
            await asyncio.sleep(HURRIED_SECONDS if hurry or self._tls.context is None else POLL_SECONDS)

    async def read(self) -> None:
        stored = await self._secret.read()
        if not stored.exists and self._tls.context is None:
            return  # `serve` is about to make it
        if self._settings.client_names and not self._settings.client_ca:
            self._tls.trust_clients(stored.data.get(AUTHORITIES, b""))
        self._present(pair_in(stored.data))

    async def keep(self) -> None:
        """One round. A call that fails is raised last, once the steps that do not need it are done."""
        name = self._settings.webhook_configuration
        configuration, unreadable, unwritable = None, None, None
        try:
            # Read first, so that a bundle is never older than the configuration it is written over.
            configuration = await read_configuration(self._api, name) if name else None
        except ClusterError as error:
            unreadable = error
        stored = await self._secret.read()
        try:
            if is_ours(stored.data):
                published = not unreadable and self._is_settled(stored.data, configuration)
                stored = await self._advance(stored, configuration, published)
        except ClusterError as error:
            if error.status == 409 or not stored.data:
                raise
            unwritable = error

        pair = pair_in(stored.data)
        leaf = check_pair(pair, at=self._api.date())
        if self._tls.leaf and self._tls.leaf.issuer == leaf.issuer:
            self._present(pair)  # a renewal needs nothing from the configuration
        if unreadable:
            raise unreadable
        if configuration:
            await self._publish(configuration, stored.data.get(AUTHORITIES, b""))
        # A replica that is not serving yet loses nothing by waiting until the API server has the CA.
        if self._tls.context or self._is_settled(stored.data, configuration):
            self._present(pair)
        if unwritable:
            raise unwritable

    async def _publish(self, configuration: Configuration, bundle: bytes) -> None:
        parse_certificates(bundle, AUTHORITIES)
        changed = await publish(self._api, configuration, bundle)
        if changed:
            log.info("ca_bundle_published", configuration=configuration.metadata.name)
        if changed or self._published[0] != bundle:
            self._published = bundle, time.monotonic()

    def _is_settled(self, data: Data, configuration: Configuration | None) -> bool:
        bundle, since = self._published
        return configuration is None or (
            set(configuration.bundles) <= {bundle}
            and data.get(AUTHORITIES) == bundle
            and time.monotonic() - since >= SETTLE_SECONDS
        )

    async def _advance(self, stored: Stored, configuration: Configuration | None, published: bool) -> Stored:
        now = self._api.date()
        try:
            found = keyring = read_keyring(stored.data)
        except InvalidCertificate as error:
            if stored.data or self._last_good:
                log.warning("certificate_secret_damaged", cause=str(error), restoring=bool(self._last_good))
            found, published = None, False
            bundles = [stored.data.get(AUTHORITIES, b""), *(configuration.bundles if configuration else ())]
            keyring = self._last_good or Keyring.create(at=now, inherited=_readable(bundles))
        keyring = keyring.advance(self._settings.cert_names, at=now, published=published)
        if keyring != found:
            stored = await self._secret.write(stored, keyring_data(keyring), remove=KEYS)
            log.info("certificate_secret_written", trusted=len(keyring.trusted), next_step=keyring.next_step)
        self._last_good = keyring
        return stored

    def _present(self, pair: Pair) -> None:
        before = self._tls.leaf
        self._tls.present(pair, at=self._api.date())
        if (leaf := self._tls.leaf) and leaf is not before:
            log.info(
                "certificate_loaded", issuer=leaf.issuer.rfc4514_string(), until=leaf.not_valid_after_utc
            )


def _readable(bundles: list[bytes]) -> list[x509.Certificate]:
    certificates = []
    for bundle in bundles:
        with contextlib.suppress(InvalidCertificate):
            certificates += parse_certificates(bundle, AUTHORITIES)
    return certificates

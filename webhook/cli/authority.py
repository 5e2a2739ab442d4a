"""The CA in a cluster's certificate Secret, as an administrator uses it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from certs.directory import AUTHORITIES, CERTIFICATE, KEY, write_directory
from certs.issuing import (
    AUTHORITY_PREFIX,
    InvalidCertificate,
    Pair,
    certificates_pem,
    check_pair,
    names_of,
    parse_certificates,
)
from certs.keyring import Keyring
from certs.layout import KEYS, is_ours, keyring_data, read_keyring
from webhook.cli.doctor.installation import NAME, namespace_of
from webhook.cluster.api import Api
from webhook.cluster.ca_bundle import read_configuration
from webhook.cluster.certificate_secret import DEFAULT_NAME, CertificateSecret, Stored


@dataclass(frozen=True)
class SharedAuthority:
    api: Api
    namespace: str
    stored: Stored
    keyring: Keyring

    @classmethod
    async def find(cls, api: Api, own_namespace: str) -> SharedAuthority:
        namespace = namespace_of(await read_configuration(api, NAME), own_namespace)
        secret = CertificateSecret(api, namespace, DEFAULT_NAME)
        stored = await secret.read()
        if not stored.exists:
            raise InvalidCertificate(
                f"there is no {secret.title}. podrank makes it when it first starts; "
                "with cert-manager, use the Secret podrank-scheduler-client instead"
            )
        if not is_ours(stored.data):
            raise InvalidCertificate(f"{secret.title} was made by a later podrank, or by someone else")
        return cls(api, namespace, stored, read_keyring(stored.data))

    async def issue_client(self, name: str, directory: Path | None, secret_name: str | None) -> str:
        now = self.api.date()
        pair, authorities = self.keyring.issue_client(name, at=now), certificates_pem(self.keyring.trusted)
        places = []
        if secret_name:
            secret = CertificateSecret(self.api, self.namespace, secret_name)
            files = {CERTIFICATE: pair.certificate, KEY: pair.key, AUTHORITIES: authorities}
            stored = await secret.read()
            _refuse_to_overwrite(stored.data.get(CERTIFICATE), secret.title)
            await secret.write(stored, files)
            places.append(secret.title)
        if directory:
            _write_to(directory, pair, authorities)
            places.append(str(directory))
        until = check_pair(pair, at=now).not_valid_after_utc
        return f"Wrote a certificate for {name} to {' and '.join(places)}. Renew it before {until:%Y-%m-%d}."

    async def begin_change(self, overlap: timedelta) -> str:
        keyring = self.keyring.begin_change(at=self.api.date(), overlap=overlap)
        secret = CertificateSecret(self.api, self.namespace, DEFAULT_NAME)
        await secret.write(self.stored, keyring_data(keyring), remove=KEYS)
        return (
            f"A new CA takes over at {keyring.next_step:%Y-%m-%d %H:%M} UTC. "
            "Before then, give each scheduler new files from `podrank certificate client`."
        )


def _write_to(directory: Path, pair: Pair, authorities: bytes) -> None:
    existing = directory / CERTIFICATE
    _refuse_to_overwrite(existing.read_bytes() if existing.exists() else None, str(directory))
    write_directory(directory, pair, authorities)


def _refuse_to_overwrite(existing: bytes | None, place: str) -> None:
    """Renewing is routine, but a slip of the name must not destroy some other key."""
    if existing is None:
        return
    leaf = parse_certificates(existing, f"{CERTIFICATE} in {place}")[0]
    if names_of(leaf) or AUTHORITY_PREFIX not in leaf.issuer.rfc4514_string():
        raise InvalidCertificate(f"this would overwrite {place}, which holds no podrank client certificate")

"""Making keys and certificates. The time is always passed in."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

AUTHORITY_PREFIX = "podrank-ca-"
AUTHORITY_LIFETIME = timedelta(days=3650)
"""As long as kubeadm's own CA."""

CLOCK_SKEW = timedelta(hours=1)
"""Certificates start this early, so that a peer whose clock is behind accepts them."""


class InvalidCertificate(Exception):
    """A certificate or key that cannot be used. The message never holds key material."""


class NotYetValid(InvalidCertificate):
    """A certificate that starts in the future: its maker's clock was ahead, or its reader's is behind."""


@dataclass(frozen=True)
class Pair:
    """A certificate (or chain) and its key, as PEM."""

    certificate: bytes
    key: bytes

    def __repr__(self) -> str:
        return "Pair(...)"


@dataclass(frozen=True)
class Authority:
    """A CA's certificate and key."""

    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey = field(compare=False)

    @classmethod
    def create(cls, *, at: datetime, lifetime: timedelta = AUTHORITY_LIFETIME) -> Authority:
        return cls._self_signed(ec.generate_private_key(ec.SECP256R1()), at, at + lifetime)

    def valid_from(self, at: datetime) -> Authority:
        """Itself, backdated if need be. The key and name stay, so all that it has signed stays good."""
        if self.certificate.not_valid_before_utc <= at:
            return self
        return self._self_signed(self.key, at, self.certificate.not_valid_after_utc)

    @classmethod
    def _self_signed(cls, key: ec.EllipticCurvePrivateKey, at: datetime, until: datetime) -> Authority:
        # OpenSSL picks an issuer by subject, so two CAs in one bundle must not share one.
        subject = _subject(f"{AUTHORITY_PREFIX}{_key_id(key).digest.hex()[:12]}")
        certificate = (
            _template(subject, key, at, until, is_authority=True)
            .issuer_name(subject)
            .sign(key, hashes.SHA256())
        )
        return cls(certificate, key)

    @classmethod
    def find(cls, pem: bytes, among: Iterable[x509.Certificate], what: str) -> Authority:
        """The CA that this key belongs to."""
        key = _parse_key(pem, what)
        for certificate in among:
            if isinstance(key, ec.EllipticCurvePrivateKey) and certificate.public_key() == key.public_key():
                return cls(certificate, key)
        raise InvalidCertificate(f"{what} is not the ECDSA key of any certificate in ca.crt")

    def issue_server(self, names: Iterable[str], *, at: datetime, lifetime: timedelta) -> Pair:
        """A serving certificate for these DNS names and IP addresses."""
        alternatives = x509.SubjectAlternativeName(_alternative(name) for name in sorted(set(names)))
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        return self._issue("podrank", [usage, alternatives], at, lifetime)

    def issue_client(self, name: str, *, at: datetime, lifetime: timedelta) -> Pair:
        return self._issue(name, [x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])], at, lifetime)

    def _issue(
        self, name: str, extensions: list[x509.ExtensionType], at: datetime, lifetime: timedelta
    ) -> Pair:
        key = ec.generate_private_key(ec.SECP256R1())
        until = min(at + lifetime, self.certificate.not_valid_after_utc)
        builder = _template(_subject(name), key, at, until, is_authority=False)
        issuer_id = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(_key_id(self.key))
        for extension in (*extensions, issuer_id):
            builder = builder.add_extension(extension, critical=False)
        certificate = builder.issuer_name(self.certificate.subject).sign(self.key, hashes.SHA256())
        return Pair(certificates_pem([certificate]), key_pem(key))


def certificates_pem(certificates: Iterable[x509.Certificate]) -> bytes:
    return b"".join(certificate.public_bytes(serialization.Encoding.PEM) for certificate in certificates)


def key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def parse_certificates(pem: bytes, what: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError as error:
        raise InvalidCertificate(f"{what} holds no PEM certificate") from error


def leaf_of(pair: Pair) -> x509.Certificate:
    """The pair's leaf, if the key is its own."""
    leaf = parse_certificates(pair.certificate, "tls.crt")[0]
    if _parse_key(pair.key, "tls.key").public_key() != leaf.public_key():
        raise InvalidCertificate("tls.key is not the key of tls.crt")
    return leaf


def check_pair(pair: Pair, *, at: datetime) -> x509.Certificate:
    """The pair's leaf, if the key is its own and it is valid at that time."""
    leaf = leaf_of(pair)
    check_dates(leaf, "tls.crt", at=at)
    return leaf


def check_dates(certificate: x509.Certificate, what: str, *, at: datetime) -> None:
    if certificate.not_valid_after_utc <= at:
        raise InvalidCertificate(f"{what} expired on {certificate.not_valid_after_utc:%Y-%m-%d %H:%M} UTC")
    if at < certificate.not_valid_before_utc:
        raise NotYetValid(f"{what} is not valid until {certificate.not_valid_before_utc:%Y-%m-%d %H:%M} UTC")


def spelling(name: str) -> str:
    """A DNS name or IP address as `names_of` would give it back."""
    return str(_alternative(name).value)


def names_of(certificate: x509.Certificate) -> set[str]:
    """The DNS names and IP addresses that a certificate is valid for."""
    try:
        alternatives = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    except x509.ExtensionNotFound:
        return set()
    return {str(name.value) for name in alternatives.value}


def is_issued_by(certificate: x509.Certificate, authority: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def _parse_key(pem: bytes, what: str) -> PrivateKeyTypes:
    try:
        return serialization.load_pem_private_key(pem, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm) as error:
        raise InvalidCertificate(f"{what} holds no unencrypted PEM private key") from error


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _key_id(key: ec.EllipticCurvePrivateKey) -> x509.SubjectKeyIdentifier:
    return x509.SubjectKeyIdentifier.from_public_key(key.public_key())


def _alternative(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _template(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, at: datetime, until: datetime, *, is_authority: bool
) -> x509.CertificateBuilder:
    """Carries the key usage and key identifier that Python 3.13's strict verification demands."""
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(at - CLOCK_SKEW)
        .not_valid_after(until)
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(_key_id(key), critical=False)
    )

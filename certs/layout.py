"""A keyring as the data of a Secret. This is a stored format: every later release must read it."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from certs.directory import AUTHORITIES, CERTIFICATE, KEY
from certs.issuing import Authority, InvalidCertificate, Pair, certificates_pem, key_pem, parse_certificates
from certs.keyring import Keyring

FORMAT, VERSION = "format", b"1"
SIGNER_KEY, SUCCESSOR_KEY = "ca.key", "next-ca.key"
NEXT_STEP, OVERLAP = "next-step-at", "overlap-seconds"
KEYS = (FORMAT, CERTIFICATE, KEY, AUTHORITIES, SIGNER_KEY, SUCCESSOR_KEY, NEXT_STEP, OVERLAP)

Data = Mapping[str, bytes]


def is_ours(data: Data) -> bool:
    """A Secret that someone else filled, or a later release, is served from but never written."""
    return not data or data.get(FORMAT, b"").strip() == VERSION


def pair_in(data: Data) -> Pair:
    return Pair(data.get(CERTIFICATE, b""), data.get(KEY, b""))


def read_keyring(data: Data) -> Keyring:
    """A bad leaf is no error, since the CA can issue another."""
    trusted = parse_certificates(data.get(AUTHORITIES, b""), AUTHORITIES)
    try:
        next_step = datetime.fromisoformat(data[NEXT_STEP].decode().strip()) if NEXT_STEP in data else None
        overlap = timedelta(seconds=int(data.get(OVERLAP, b"0")))
    except (ValueError, OverflowError) as error:
        raise InvalidCertificate(f"{NEXT_STEP} must be an RFC 3339 time, and {OVERLAP} a number") from error
    if SUCCESSOR_KEY in data and next_step is None:
        raise InvalidCertificate(f"{SUCCESSOR_KEY} has no {NEXT_STEP}")
    return Keyring(
        tuple(trusted),
        Authority.find(data.get(SIGNER_KEY, b""), trusted, SIGNER_KEY),
        pair_in(data),
        Authority.find(data[SUCCESSOR_KEY], trusted, SUCCESSOR_KEY) if SUCCESSOR_KEY in data else None,
        next_step and next_step.astimezone(UTC),
        overlap,
    )


def keyring_data(keyring: Keyring) -> dict[str, bytes]:
    data = {
        FORMAT: VERSION,
        AUTHORITIES: certificates_pem(keyring.trusted),
        SIGNER_KEY: key_pem(keyring.signer.key),
    }
    if keyring.leaf:
        data |= {CERTIFICATE: keyring.leaf.certificate, KEY: keyring.leaf.key}
    if keyring.successor:
        data[SUCCESSOR_KEY] = key_pem(keyring.successor.key)
    if keyring.next_step:
        data[NEXT_STEP] = f"{keyring.next_step:%Y-%m-%dT%H:%M:%SZ}".encode()
        data[OVERLAP] = b"%d" % keyring.overlap.total_seconds()
    return data

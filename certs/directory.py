"""A folder of `tls.crt`, `tls.key` and `ca.crt`: the layout of a mounted TLS Secret."""

import fcntl
import os
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path

from certs.issuing import Authority, Pair, certificates_pem

CERTIFICATE, KEY, AUTHORITIES = "tls.crt", "tls.key", "ca.crt"

LOCAL_NAMES = ("localhost", "127.0.0.1", "::1")

LOCAL_LIFETIME = timedelta(days=820)
"""Nothing renews a local pair, and macOS refuses one that is valid for over 825 days."""


def ensure_directory(directory: Path, names: Iterable[str] = (), *, at: datetime) -> None:
    """Fill a folder that has none of the three files. The CA's key is thrown away."""
    directory.mkdir(parents=True, exist_ok=True)
    lock = os.open(directory, os.O_RDONLY)
    try:
        # `serve` and `decide` may be started together on one folder.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not any((directory / name).exists() for name in (CERTIFICATE, KEY, AUTHORITIES)):
            authority = Authority.create(at=at)
            pair = authority.issue_server([*LOCAL_NAMES, *names], at=at, lifetime=LOCAL_LIFETIME)
            write_directory(directory, pair, certificates_pem([authority.certificate]))
    finally:
        os.close(lock)


def write_directory(directory: Path, pair: Pair, authorities: bytes) -> None:
    """Each file appears whole, and the key is never readable by others."""
    directory.mkdir(parents=True, exist_ok=True)
    files = (
        (KEY, pair.key, 0o600),
        (CERTIFICATE, pair.certificate, 0o644),
        (AUTHORITIES, authorities, 0o644),
    )
    for name, content, mode in files:
        draft = directory / f".{name}.new"
        draft.unlink(missing_ok=True)
        draft.touch(mode, exist_ok=False)
        draft.write_bytes(content)
        draft.replace(directory / name)

"""A server's TLS context, replaced whole whenever its certificate or client CA changes."""

import ssl
import tempfile
from datetime import datetime

from cryptography import x509

from certs.issuing import InvalidCertificate, Pair, certificates_pem, check_pair, parse_certificates


class ServerTls:
    """Holds the last good context. Loading into a live one would break it if the load failed half-way."""

    def __init__(self) -> None:
        self.context: ssl.SSLContext | None = None
        self.leaf: x509.Certificate | None = None
        self._pair: Pair | None = None
        self._client_authorities = b""

    def present(self, pair: Pair, *, at: datetime) -> None:
        """Serve this pair from now on, or raise InvalidCertificate and change nothing."""
        if pair != self._pair:
            leaf = check_pair(pair, at=at)
            self.context = _build(pair, self._client_authorities)
            self.leaf, self._pair = leaf, pair

    def trust_clients(self, pem: bytes) -> None:
        """Accept client certificates from these CAs only, or raise InvalidCertificate and change nothing."""
        authorities = certificates_pem(parse_certificates(pem, "the client CA"))
        if authorities != self._client_authorities:
            if self._pair:
                self.context = _build(self._pair, authorities)
            self._client_authorities = authorities


def _build(pair: Pair, client_authorities: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION
    try:
        # The ssl module loads keys only from files; a private copy is sure to hold the bytes we checked.
        with tempfile.NamedTemporaryFile() as file:
            file.write(certificates_pem(parse_certificates(pair.certificate, "tls.crt")) + pair.key)
            file.flush()
            context.load_cert_chain(file.name)
        if client_authorities:
            context.load_verify_locations(cadata=client_authorities.decode())
            # A caller may bring a token instead; one with neither is told so over HTTP.
            context.verify_mode = ssl.CERT_OPTIONAL
    except OSError as error:
        raise InvalidCertificate(f"cannot load the certificate: {error}") from error
    return context

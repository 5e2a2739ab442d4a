"""Who may call the sidecar: a client certificate with an allowed name, or a token."""

import base64
import binascii
import hashlib
import ssl
from collections.abc import Iterable
from typing import Any

from aiohttp import hdrs, web
from prometheus_client import CollectorRegistry, Counter, Gauge

from webhook.server.http import Failure, Handler, error_reply


class InvalidTokens(Exception):
    """A token file that cannot be used. The message never quotes it."""


class Callers:
    """The certificate names and tokens that are let in, and the check of each request."""

    def __init__(self, names: Iterable[str], registry: CollectorRegistry) -> None:
        self._names = frozenset(names)
        self._token_digests: frozenset[bytes] = frozenset()
        self._refused = Counter(
            "podrank_callers_refused", "Calls without valid credentials.", ["reason"], registry=registry
        )
        self._expiry = Gauge(
            "podrank_client_certificate_expiry_timestamp_seconds",
            "When the certificate that a caller last presented expires.",
            ["caller"],
            registry=registry,
        )
        for reason in ("name", "token", "anonymous"):
            self._refused.labels(reason)

    def accept_tokens(self, content: bytes) -> None:
        """One token a line, so that an old and a new one can overlap."""
        try:
            tokens = [line.strip() for line in content.decode("utf-8-sig").splitlines() if line.strip()]
        except UnicodeDecodeError:
            raise InvalidTokens("it is not UTF-8 text; save it as UTF-8") from None
        if not tokens:
            raise InvalidTokens("it holds no token; make one with `openssl rand -hex 32`")
        if not all(token.isascii() and token.isprintable() and " " not in token for token in tokens):
            raise InvalidTokens("each line must be one token: printable ASCII, with no spaces")
        self._token_digests = frozenset(_digest(token.encode()) for token in tokens)

    def guard(self, handler: Handler) -> Handler:
        async def authenticate(request: web.BaseRequest) -> web.StreamResponse:
            refusal = self._refusal(request)
            return await handler(request) if refusal is None else refusal

        return authenticate

    def _refusal(self, request: web.BaseRequest) -> web.Response | None:
        certificate = request.get_extra_info("peercert")
        if certificate and (allowed := self._names & _names_in(certificate)):
            self._expiry.labels(min(allowed)).set(ssl.cert_time_to_seconds(certificate["notAfter"]))
            return None
        token = _token_in(request.headers.get(hdrs.AUTHORIZATION, ""))
        if token and _digest(token) in self._token_digests:
            return None
        if certificate:
            return self._refuse(403, "name", "this certificate's name is not among those of --client-name")
        if token:
            return self._refuse(401, "token", "this token is not in --token-file")
        return self._refuse(401, "anonymous", "present a client certificate or a token")

    def _refuse(self, status: int, reason: str, message: str) -> web.Response:
        self._refused.labels(reason).inc()
        response = error_reply(Failure(status, message))
        if status == 401:
            response.headers[hdrs.WWW_AUTHENTICATE] = 'Bearer realm="podrank"'
        response.force_close()
        return response


def _digest(token: bytes) -> bytes:
    """Digests are compared, so the time a comparison takes says nothing about a token."""
    return hashlib.sha256(token).digest()


def _names_in(certificate: dict[str, Any]) -> set[str]:
    common = {value for part in certificate.get("subject", ()) for key, value in part if key == "commonName"}
    return common | {value for kind, value in certificate.get("subjectAltName", ()) if kind == "DNS"}


def _token_in(authorization: str) -> bytes:
    """A Bearer token, or a Basic password: Volcano can send credentials only in its URL."""
    scheme, _, value = authorization.encode(errors="replace").partition(b" ")
    if scheme.lower() == b"bearer":
        return value.strip()
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(value).partition(b":")[2]
        except binascii.Error:
            return b""
    return b""

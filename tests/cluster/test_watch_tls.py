"""Python 3.13 began to refuse certificates that Go, and so kubectl, accepts."""

import json
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support.watching import write_kubeconfig
from webhook.cluster.api import connect
from webhook.cluster.errors import ClusterError


def chain_without_key_identifiers(folder):
    """As older EKS clusters have. Returns the server's context and the CA file."""
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    now, authority = datetime.now(UTC), x509.Name.from_rfc4514_string("CN=kubernetes")

    def issue(name, owner, extension):
        span = now - timedelta(hours=1), now + timedelta(hours=1)
        draft = x509.CertificateBuilder(
            authority, name, owner.public_key(), x509.random_serial_number(), *span
        )
        signed = draft.add_extension(extension, critical=False).sign(authority_key, hashes.SHA256())
        return signed.public_bytes(Encoding.PEM)

    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    leaf = issue(x509.Name.from_rfc4514_string("CN=kube-apiserver"), key, address)
    folder.mkdir()
    (folder / "pair").write_bytes(leaf + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    (folder / "ca").write_bytes(issue(authority, authority_key, x509.BasicConstraints(True, None)))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "pair")
    return context, folder / "ca"


async def test_a_lax_chain_is_accepted_and_a_foreign_one_is_not(aiohttp_server, tmp_path):
    async def version(_request):
        return web.json_response("reached")

    async def call_trusting(ca_file):
        cluster = {"server": f"https://127.0.0.1:{server.port}", "certificate-authority": str(ca_file)}
        async with connect(write_kubeconfig(tmp_path, cluster, "token")) as api:
            return json.loads(await api.call("GET", "/version"))

    context, own_ca = chain_without_key_identifiers(tmp_path / "own")
    app = web.Application()
    app.router.add_get("/version", version)
    server = await aiohttp_server(app, ssl=context)
    assert await call_trusting(own_ca) == "reached"
    with pytest.raises(ClusterError, match="CERTIFICATE_VERIFY_FAILED"):
        await call_trusting(chain_without_key_identifiers(tmp_path / "foreign")[1])

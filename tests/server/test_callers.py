"""Who gets an answer from `podrank decide`."""

import base64
import json
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry

from certs.directory import write_directory
from certs.issuing import Authority, certificates_pem
from sandbox import objects
from sandbox.http import Http
from sandbox.podrank import Podrank
from sandbox.waiting import wait_for
from webhook.server.runtime.callers import Callers, InvalidTokens
from webhook.server.runtime.settings import Address, CannotStart, Settings

NOW, DAY = datetime.now(UTC), timedelta(days=1)
CA, STRANGER = Authority.create(at=NOW - 9 * DAY), Authority.create(at=NOW)
LET_IN = 200
POD = objects.pod("a", "shop")


def basic(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


class Sidecar(Podrank):
    def __init__(self, folder):
        self.folder = folder
        (folder / "snapshot.json").write_text(json.dumps(objects.namespace("shop")))
        (folder / "tokens").write_bytes(b"\xef\xbb\xbffirst\r\n\r\n  sec:ond \r\n")
        self.trust(CA)
        flags = [
            f"--client-ca={folder}/clients.crt",
            "--client-name=scheduler",
            f"--token-file={folder}/tokens",
        ]
        super().__init__("decide", folder, snapshot=folder / "snapshot.json", flags=flags)

    def trust(self, authority):
        (self.folder / "clients.crt").write_bytes(certificates_pem([authority.certificate]))

    def client(self, pair=None, authorization=None):
        tls = ssl.create_default_context(cafile=self.cert_dir / "ca.crt")
        if pair:
            write_directory(self.folder / "client", pair, b"")
            tls.load_cert_chain(self.folder / "client" / "tls.crt", self.folder / "client" / "tls.key")
        return Http(self.url, tls, {"Authorization": authorization} if authorization else None)


def status(client, path="/v1/preemptible"):
    """None if the handshake is refused."""
    try:
        return client.post(path, {"preemptor": POD, "victims": [POD]}).status
    except OSError:
        return None


def certificate(name="scheduler", authority=CA, at=NOW):
    return authority.issue_client(name, at=at, lifetime=DAY)


@pytest.fixture(scope="module")
def sidecar(tmp_path_factory):
    with Sidecar(tmp_path_factory.mktemp("sidecar")) as running:
        yield running


@pytest.mark.parametrize(
    ("pair", "authorization", "expected"),
    [
        pytest.param(certificate(), None, LET_IN, id="the allowed name"),
        pytest.param(certificate("scheduler2"), None, 403, id="another name"),
        pytest.param(certificate(authority=STRANGER), None, None, id="another CA"),
        pytest.param(certificate(at=NOW - 2 * DAY), None, None, id="expired"),
        pytest.param(CA.issue_server(["scheduler"], at=NOW, lifetime=DAY), None, None, id="a server's"),
        pytest.param(certificate("other"), "Bearer first", LET_IN, id="either credential will do"),
        pytest.param(None, "Bearer first", LET_IN, id="a token"),
        pytest.param(None, "bearer sec:ond", LET_IN, id="the second token"),
        pytest.param(None, basic("volcano:sec:ond"), LET_IN, id="a Basic password"),
        pytest.param(None, basic("first:"), 401, id="a token as the Basic user"),
        pytest.param(None, "Bearer firs", 401, id="part of a token"),
        pytest.param(None, "Bearer ", 401, id="a blank line is no token"),
        pytest.param(None, "Basic \xe9a", 401, id="bad base64"),
        pytest.param(None, None, 401, id="nothing"),
    ],
)
def test_credentials(sidecar, pair, authorization, expected):
    assert status(sidecar.client(pair, authorization)) == expected


@pytest.mark.parametrize("path", ["/v1/plan", "/kube-scheduler/preempt", "/volcano/preemptable", "/absent"])
def test_every_path_is_guarded(sidecar, path):
    assert status(sidecar.client(), path) == 401


def test_changed_credentials_take_effect_even_on_open_connections(tmp_path):
    with Sidecar(tmp_path) as sidecar:
        by_certificate, by_token = sidecar.client(certificate()), sidecar.client(None, "Bearer first")
        assert (status(by_certificate), status(by_token)) == (LET_IN, LET_IN)
        expiry = sidecar.metric("podrank_client_certificate_expiry_timestamp_seconds", caller="scheduler")
        assert expiry == int((NOW + DAY).timestamp())

        sidecar.trust(STRANGER)
        (tmp_path / "tokens").write_text("third")
        wait_for(lambda: (status(by_certificate), status(by_token)) == (None, 401))

        (tmp_path / "tokens").write_text("")
        (tmp_path / "clients.crt").unlink()
        wait_for(lambda: sidecar.metric("podrank_credentials_failing") == 2)
        assert status(sidecar.client(None, "Bearer third")) == LET_IN
        assert status(sidecar.client(certificate(authority=STRANGER))) == LET_IN
        assert status(sidecar.client()) == 401
        assert "third" not in sidecar.log()


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b" \n", "no token"), ("secret".encode("utf-16"), "UTF-8"), (b"token: secret", "one token")],
)
def test_a_bad_token_file_is_explained_but_not_quoted(content, cause):
    with pytest.raises(InvalidTokens, match=cause) as error:
        Callers([], CollectorRegistry()).accept_tokens(content)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("host", "flags", "cause"),
    [
        ("", {}, "reachable from other hosts"),
        ("0.0.0.0", {"cert_secret": "certs"}, "reachable from other hosts"),
        ("127.0.0.1", {"client_ca": Path("ca.crt")}, "needs --client-name"),
        ("127.0.0.1", {"client_names": ["scheduler"]}, "needs --client-ca"),
    ],
)
def test_it_will_not_start_open_to_all(host, flags, cause):
    with pytest.raises(CannotStart, match=cause):
        Settings("decide", Address(host, 0), Address("127.0.0.1", 0), namespace="podrank-system", **flags)

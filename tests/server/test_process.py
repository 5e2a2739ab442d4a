"""`podrank serve` as a real process: start-up errors, logs, certificate reloads and shutdown."""

import json
import os
import socket
import ssl
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from certs.directory import write_directory
from certs.issuing import Authority, certificates_pem
from sandbox import objects
from sandbox.http import Http
from sandbox.process import Process
from sandbox.waiting import wait_for
from webhook.server.runtime.settings import Address, CannotStart, Settings

PODRANK = [sys.executable, "-m", "webhook"]


@pytest.fixture
def snapshot(tmp_path):
    path = tmp_path / "snapshot.json"
    path.write_text(json.dumps(objects.namespace("shop")))
    return path


def events(process):
    return [json.loads(line) for line in process.log().splitlines()]


@pytest.mark.parametrize(
    ("text", "address", "loopback"),
    [
        ("127.0.0.9:1", Address("127.0.0.9", 1), True),
        ("localhost:0", Address("localhost", 0), True),
        ("[::1]:8443", Address("::1", 8443), True),
        (":8443", Address("", 8443), False),
        ("0.0.0.0:8443", Address("0.0.0.0", 8443), False),
        ("localhost.test:8443", Address("localhost.test", 8443), False),
    ],
)
def test_addresses(text, address, loopback):
    parsed = Address.parse(text, "--listen")
    assert (parsed, parsed.is_loopback, str(parsed)) == (address, loopback, text)


@pytest.mark.parametrize(
    "text", ["8443", "host", "host:", "host:65536", "host:-1", "https://host:8443", "::1"]
)
def test_a_bad_address_names_its_flag(text):
    with pytest.raises(CannotStart, match=r"--listen .* is not HOST:PORT"):
        Address.parse(text, "--listen")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"kubeconfig": "a", "snapshot": "b"}, "not both"),
        ({"cert_dir": "a", "cert_secret": "b"}, "not both"),
        ({"cert_secret": "a", "snapshot": "b"}, "needs a cluster"),
        ({"cert_secret": "a"}, "needs --cert-name"),
        ({"webhook_configuration": "a"}, "--cert-secret; give that too"),
        ({"cert_names": ["caf\u00e9"]}, "ASCII"),
        ({"preempt_for": {"default-scheduler,volcano"}}, "repeat it"),
    ],
)
def test_flags_that_do_not_go_together(flags, cause):
    anywhere = Address("127.0.0.1", 0)
    with pytest.raises(CannotStart, match=cause):
        Settings("serve", anywhere, anywhere, namespace="podrank-system", **flags)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--policy={folder}/bad.yaml", "tears"),
        ("--snapshot={folder}/absent.yaml", "absent.yaml"),
        ("--cert-dir={folder}", "tls.crt"),
        ("--listen=127.0.0.1:{port}", "Address already in use"),
        ("--probe-listen=127.0.0.1:{port}", "Address already in use"),
    ],
)
def test_a_fault_at_start_up_is_explained_without_a_traceback(tmp_path, snapshot, flag, cause):
    (tmp_path / "bad.yaml").write_text("priority: {tears: {}}")
    (tmp_path / "tls.key").touch()
    good = [f"--snapshot={snapshot}", f"--cert-dir={tmp_path}/certs"]
    good += ["--listen=127.0.0.1:0", "--probe-listen=127.0.0.1:0"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        bad = flag.format(folder=tmp_path, port=taken.getsockname()[1])
        result = subprocess.run([*PODRANK, "serve", *good, bad], capture_output=True, text=True, timeout=60)

    assert result.returncode == 2
    assert result.stderr.startswith("error: ")
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


def test_the_environment_alone_is_enough_and_the_log_names_the_ports(tmp_path, snapshot):
    environment = os.environ | {
        "PODRANK_SNAPSHOT": str(snapshot),
        "PODRANK_LISTEN": "127.0.0.1:0",
        "PODRANK_PROBE_LISTEN": "127.0.0.1:0",
        "PODRANK_CERT_DIR": str(tmp_path / "certs"),
    }
    with Process([*PODRANK, "serve"], tmp_path / "log", environment) as process:
        process.wait_until(lambda: '"ready"' in process.log())
        [listening] = [event for event in events(process) if event["event"] == "listening"]

        assert Http(f"http://{listening['probes']}").get("/readyz").status == 200
        assert process.terminate() == 0


def test_certificates_reload_and_a_bad_pair_changes_nothing(run_podrank, snapshot):
    server = run_podrank("serve", snapshot=snapshot)
    now = datetime.now(UTC)
    authority = Authority.create(at=now)
    first, second = (authority.issue_server(["127.0.0.1"], at=now, lifetime=timedelta(1)) for _ in range(2))

    def served():
        return ssl.get_server_certificate(("127.0.0.1", server.port)).encode()

    write_directory(server.cert_dir, first, certificates_pem([authority.certificate]))
    wait_for(lambda: served() == first.certificate)

    (server.cert_dir / "tls.key").write_bytes(second.key)
    wait_for(lambda: server.metric("podrank_credentials_failing", source="cert-dir") == 1)
    assert served() == first.certificate

    (server.cert_dir / "tls.crt").write_bytes(second.certificate)
    wait_for(lambda: served() == second.certificate)
    assert server.metric("podrank_credentials_failing") == 0
    assert "tls.key is not the key of tls.crt" in server.log()


def test_malformed_http_is_refused_and_never_quoted_in_the_log(run_podrank, snapshot):
    server = run_podrank("serve", snapshot=snapshot, flags=["--log-level=debug"])
    with socket.create_connection(("127.0.0.1", server.port)) as plain:
        client = server.https.tls.wrap_socket(plain, server_hostname="127.0.0.1")
        client.sendall(b"POST /mutate HTTP/1.1\r\nAuthorization : Bearer hunter2\r\n\r\n")
        assert b" 400 " in client.recv(100)
        client.close()

    assert "bad_connection" in [event["event"] for event in events(server)]
    assert "hunter2" not in server.log()


def test_on_sigterm_it_goes_unready_but_keeps_answering(run_podrank, snapshot):
    server = run_podrank("serve", snapshot=snapshot, flags=["--shutdown-delay=3"])
    assert server.https.post("/mutate", {}).headers["Connection"] is None

    server.popen.terminate()

    wait_for(lambda: server.probes.get("/readyz").text == "shutting down\n")
    for _ in range(2):  # on the old connection, then on a new one
        reply = server.https.post("/mutate", {})
        assert (reply.status, reply.headers["Connection"]) == (400, "close")
    assert server.probes.get("/healthz").status == 200
    assert server.popen.wait(60) == 0
    assert events(server)[-1]["event"] == "stopped"

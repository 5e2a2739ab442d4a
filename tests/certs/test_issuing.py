import ssl
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from certs.contexts import ServerTls
from certs.directory import ensure_directory
from certs.issuing import Authority, InvalidCertificate, Pair, certificates_pem, check_pair, names_of

NOW = datetime.now(UTC)
DAY = timedelta(days=1)
CA = Authority.create(at=NOW)
GOOD = CA.issue_server(["podrank.test", "127.0.0.1"], at=NOW, lifetime=DAY)
OTHER = CA.issue_server(["podrank.test"], at=NOW, lifetime=DAY)


def shake_hands(server_context, authorities, name):
    """In memory, and as strictly as Python 3.13 verifies."""
    client_context = ssl.create_default_context(cadata=authorities.decode())
    client_context.verify_flags |= ssl.VERIFY_X509_STRICT
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = client_context.wrap_bio(down, up, server_hostname=name)
    server = server_context.wrap_bio(up, down, server_side=True)
    for side in (client, server):
        with pytest.raises(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()
    server.do_handshake()


def serving(pair):
    tls = ServerTls()
    tls.present(pair, at=NOW)
    return tls


@pytest.mark.parametrize("name", ["podrank.test", "127.0.0.1"])
def test_a_leaf_is_good_for_each_of_its_names(name):
    bundle = certificates_pem([Authority.create(at=NOW).certificate, CA.certificate])
    shake_hands(serving(GOOD).context, bundle, name)


def test_a_client_certificate_cannot_serve():
    tls = serving(CA.issue_client("podrank.test", at=NOW, lifetime=DAY))
    with pytest.raises(ssl.SSLCertVerificationError, match="purpose"):
        shake_hands(tls.context, certificates_pem([CA.certificate]), "podrank.test")


def test_a_leaf_never_outlives_its_ca():
    authority = Authority.create(at=NOW, lifetime=DAY)
    leaf = check_pair(authority.issue_server(["a"], at=NOW, lifetime=30 * DAY), at=NOW)
    assert leaf.not_valid_after_utc == authority.certificate.not_valid_after_utc


@pytest.mark.parametrize(
    ("pair", "cause"),
    [
        pytest.param(Pair(GOOD.certificate, OTHER.key), "is not the key of", id="mismatched"),
        pytest.param(Pair(OTHER.certificate, OTHER.key[:100]), "tls.key holds no", id="half a key"),
        pytest.param(Pair(b"", OTHER.key), "tls.crt holds no", id="empty certificate"),
        pytest.param(Pair(OTHER.key, OTHER.certificate), "tls.crt holds no", id="swapped"),
        pytest.param(CA.issue_server(["a"], at=NOW - 2 * DAY, lifetime=DAY), "expired on", id="expired"),
    ],
)
def test_a_bad_pair_is_refused_and_the_last_good_one_stays(pair, cause):
    tls = serving(GOOD)
    with pytest.raises(InvalidCertificate, match=cause):
        tls.present(pair, at=NOW)
    shake_hands(tls.context, certificates_pem([CA.certificate]), "127.0.0.1")


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(lambda pem: pem.replace(b"\n", b"\r\n"), id="CRLF"),
        pytest.param(lambda pem: b"\xef\xbb\xbf" + pem, id="byte order mark"),
        pytest.param(bytes.rstrip, id="no final newline"),
        pytest.param(lambda pem: "subject=caf\u00e9\n".encode() + pem, id="text before it"),
    ],
)
def test_pem_files_load_however_they_were_saved(saved):
    tls = serving(Pair(saved(GOOD.certificate), saved(GOOD.key)))
    tls.trust_clients(saved(certificates_pem([CA.certificate])))
    shake_hands(tls.context, certificates_pem([CA.certificate]), "podrank.test")


def test_a_key_never_shows_in_a_repr():
    assert "KEY" not in repr(GOOD)


def test_processes_that_share_an_empty_folder_all_read_the_same_pair(tmp_path):
    def start(_):
        ensure_directory(tmp_path / "certs", ["extra.test"], at=NOW)
        return Pair(*((tmp_path / "certs" / name).read_bytes() for name in ("tls.crt", "tls.key")))

    with ThreadPoolExecutor(8) as pool:
        [pair] = set(pool.map(start, range(8)))

    assert names_of(check_pair(pair, at=NOW)) == {"localhost", "127.0.0.1", "::1", "extra.test"}
    shake_hands(serving(pair).context, (tmp_path / "certs" / "ca.crt").read_bytes(), "localhost")
    assert (tmp_path / "certs" / "tls.key").stat().st_mode & 0o077 == 0


def test_a_folder_with_any_of_the_files_is_left_alone(tmp_path):
    (tmp_path / "tls.key").write_bytes(GOOD.key)
    ensure_directory(tmp_path, at=NOW)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"tls.key": GOOD.key}

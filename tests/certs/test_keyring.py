from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given, settings
from hypothesis import strategies as st

from certs.issuing import (
    Authority,
    InvalidCertificate,
    certificates_pem,
    check_pair,
    is_issued_by,
    key_pem,
    names_of,
)
from certs.keyring import CLIENT_LIFETIME, Keyring
from certs.layout import is_ours, keyring_data, read_keyring

START = datetime(2030, 1, 1, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
NAMES = ["podrank.test"]


def advanced(keyring, at, names=NAMES, published=True):
    """Through the stored form, as each replica sees it."""
    return read_keyring(keyring_data(keyring.advance(names, at=at, published=published)))


@pytest.fixture
def keyring():
    return advanced(Keyring.create(at=START), START)


def trusts(authorities, pair, at):
    leaf = check_pair(pair, at=at)
    return any(is_issued_by(leaf, each) and at < each.not_valid_after_utc for each in authorities)


@pytest.mark.parametrize(("days", "renewed"), [(0, False), (14, False), (15, True), (45, True)])
def test_a_leaf_is_renewed_at_half_its_life(keyring, days, renewed):
    later = advanced(keyring, START + days * DAY)
    assert (later.leaf != keyring.leaf, later.trusted) == (renewed, keyring.trusted)


@pytest.mark.parametrize("days_off", [-300, -16, -0.1, 0.1, 16, 300])
@pytest.mark.parametrize("wrong_one_is_first", [False, True])
def test_clocks_that_disagree_settle_on_a_keyring_that_suits_both(keyring, days_off, wrong_one_is_first):
    wrong = START + days_off * DAY
    if wrong_one_is_first:
        keyring = Keyring.create(at=wrong)

    healed = keyring
    for at in (wrong, START, wrong):
        healed = advanced(healed, at)

    assert healed.signer.certificate.not_valid_before_utc <= START
    assert trusts(healed.trusted, healed.leaf, START)
    assert advanced(healed, START) == healed
    assert trusts(healed.trusted, healed.leaf, wrong)
    assert advanced(healed, wrong) == healed


def test_backdating_a_ca_keeps_its_clients():
    early = Keyring.create(at=START + DAY)
    client = early.issue_client("scheduler", at=START)

    [authority] = advanced(early, START).trusted

    assert authority != early.signer.certificate
    assert trusts([authority], client, START)


def test_replicas_that_want_different_names_do_not_fight(keyring):
    both = advanced(keyring, START, names=["new.test", "0:0::1"])
    assert names_of(check_pair(both.leaf, at=START)) == {"podrank.test", "new.test", "::1"}
    assert advanced(both, START) == advanced(both, START, names=["0:0::1"]) == both


def test_a_new_ca_signs_only_once_it_is_due_and_published(keyring):
    changing = advanced(keyring.begin_change(at=START, overlap=HOUR), START)

    assert advanced(changing, START + HOUR / 2) == changing
    assert advanced(changing, START + DAY, published=False) == changing
    switched = advanced(changing, START + DAY)
    assert (switched.signer, switched.trusted) == (changing.successor, changing.trusted)
    assert advanced(switched, START + DAY + HOUR / 2) == switched
    assert advanced(switched, START + DAY + HOUR).trusted == (changing.successor.certificate,)


def test_a_second_change_drops_the_first_successor_too(keyring):
    twice = keyring.begin_change(at=START, overlap=DAY).begin_change(at=START, overlap=HOUR)
    done = advanced(advanced(twice, START + HOUR), START + 2 * HOUR)
    assert done.trusted == (twice.successor.certificate,)


def test_a_cluster_that_slept_past_its_ca_starts_afresh(keyring):
    at = START + 4000 * DAY
    for before in (keyring, keyring.begin_change(at=START, overlap=DAY)):
        after = advanced(before, at, published=False)
        assert trusts(after.trusted, after.leaf, at)
        assert advanced(after, at) == after


def test_the_cas_of_a_lost_keyring_stay_trusted_for_an_hour(keyring):
    fresh = advanced(Keyring.create(at=START, inherited=keyring.trusted * 2), START)
    assert fresh.trusted == (*keyring.trusted, fresh.signer.certificate)
    assert advanced(fresh, START + HOUR).trusted == (fresh.signer.certificate,)


@settings(max_examples=5)
@given(st.randoms(use_true_random=False), st.integers(0, 364))
def test_over_twelve_years_nobody_is_ever_distrusted(random, first_renewal):
    """Not a replica that is a step behind, nor a scheduler that gets new files once a year."""
    at, keyring = START, advanced(Keyring.create(at=START), START)
    first_ca, renew_at = keyring.signer.certificate, START + first_renewal * DAY
    client, client_trusts = keyring.issue_client("kube-scheduler", at=at), keyring.trusted
    while at < START + 12 * 365 * DAY:
        at += random.randint(7, 14) * DAY
        if at >= renew_at:
            client, client_trusts = keyring.issue_client("kube-scheduler", at=at), keyring.trusted
            renew_at = at + CLIENT_LIFETIME
        before, keyring = keyring, keyring.advance(NAMES, at=at, published=True)
        assert trusts(keyring.trusted, before.leaf, at)
        assert trusts(before.trusted, keyring.leaf, at)
        assert trusts(client_trusts, keyring.leaf, at)
        assert trusts(keyring.trusted, client, at)
    assert first_ca not in keyring.trusted


def test_format_1_is_read_and_written_as_documented():
    """Built by hand, so that a change to the stored format cannot pass unnoticed."""
    old, new = Authority.create(at=START), Authority.create(at=START)
    leaf = old.issue_server(NAMES, at=START, lifetime=DAY)
    data = {
        "format": b"1",
        "ca.crt": certificates_pem([old.certificate, new.certificate]),
        "ca.key": key_pem(old.key),
        "tls.crt": leaf.certificate,
        "tls.key": leaf.key,
        "next-ca.key": key_pem(new.key),
        "next-step-at": b"2030-01-02T00:00:00Z",
        "overlap-seconds": b"3600",
    }
    keyring = Keyring((old.certificate, new.certificate), old, leaf, new, START + DAY, HOUR)
    assert (read_keyring(data), keyring_data(keyring)) == (keyring, data)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"ca.crt": b"junk"}, "ca.crt holds no"),
        ({"ca.key": b""}, "ca.key holds no"),
        ({"ca.key": key_pem(ec.generate_private_key(ec.SECP256R1()))}, "any certificate in ca.crt"),
        ({"next-step-at": b"\xff"}, "RFC 3339"),
        ({"overlap-seconds": b"9" * 30}, "a number"),
        ({"next-ca.key": b"junk"}, "has no next-step-at"),
    ],
)
def test_damage_is_named(keyring, changes, cause):
    with pytest.raises(InvalidCertificate, match=cause):
        read_keyring(keyring_data(keyring) | changes)


@pytest.mark.parametrize(
    ("data", "ours"),
    [({}, True), ({"format": b"1"}, True), ({"format": b"2"}, False), ({"tls.crt": b"theirs"}, False)],
)
def test_only_an_empty_secret_or_one_of_this_format_is_written(data, ours):
    assert is_ours(data) == ours

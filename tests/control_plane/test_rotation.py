"""Changes to a running installation. Pods are created throughout, and none may fail or be misranked."""

from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from certs.issuing import Authority, is_issued_by, names_of, parse_certificates
from certs.layout import read_keyring
from sandbox import objects
from sandbox.podrank import OWN_NAMESPACE
from sandbox.proxy import Proxy
from sandbox.waiting import wait_for
from tests.support.installation import SECRET, Installation, verdict
from tests.support.traffic import PREEMPTS, Traffic, mid_tier
from webhook.cli.main import app

POLICY = objects.ref("ConfigMap", "podrank-policy", OWN_NAMESPACE)


@pytest.fixture(scope="module")
def slow_link(control_plane):
    with Proxy(control_plane.port) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def namespace(new_namespace):
    return new_namespace()


@pytest.fixture(scope="module")
def podrank(control_plane, slow_link, namespace):
    """Two replicas. The second reaches the API server over `slow_link`."""
    with Installation(control_plane) as installation:
        for pod in [installation.start_pod(), installation.start_pod(api_port=slow_link.port)]:
            pod.wait_until_ready()
        installation.wait_until_ranking(namespace)
        yield installation


@pytest.fixture
def traffic(podrank, kube, namespace):
    with Traffic(kube, namespace) as running:
        yield running


def stored_leaf(podrank):
    return parse_certificates(podrank.secret()["tls.crt"], "tls.crt")[0]


def everyone_serves(podrank, leaf):
    return all(pod.served_certificate(name) == leaf for pod in podrank.running for name in pod.containers)


def wait_for_new_leaf(podrank, *old):
    wait_for(lambda: stored_leaf(podrank) not in old, "a new leaf")
    wait_for(lambda: everyone_serves(podrank, stored_leaf(podrank)), "every process to serve it")
    return stored_leaf(podrank)


def test_a_leaf_past_half_its_life_is_renewed(podrank, traffic):
    first, bundles = stored_leaf(podrank), podrank.bundles()
    signer = read_keyring(podrank.secret()).signer
    ageing = signer.issue_server(names_of(first), at=datetime.now(UTC), lifetime=timedelta(days=14))

    podrank.change_secret({"tls.crt": ageing.certificate, "tls.key": ageing.key})

    leaf = wait_for_new_leaf(podrank, first, *parse_certificates(ageing.certificate, "tls.crt"))
    assert leaf.not_valid_after_utc > datetime.now(UTC) + timedelta(days=29)
    assert podrank.bundles() == bundles


def test_a_leaf_from_a_clock_that_ran_ahead_is_replaced_and_never_served(podrank, traffic):
    first, ahead = stored_leaf(podrank), datetime.now(UTC) + timedelta(days=16)
    early = read_keyring(podrank.secret()).advance(names_of(first), at=ahead, published=True).leaf
    [early_leaf] = parse_certificates(early.certificate, "tls.crt")
    assert early_leaf.not_valid_before_utc > datetime.now(UTC)

    podrank.change_secret({"tls.crt": early.certificate, "tls.key": early.key})

    leaf = wait_for_new_leaf(podrank, first, early_leaf)
    assert leaf.not_valid_before_utc < datetime.now(UTC)
    keyring = read_keyring(podrank.secret())
    assert keyring.advance(names_of(first), at=ahead, published=True) == keyring


def test_a_corrupt_key_is_replaced_under_the_same_ca(podrank, traffic):
    first, bundles = stored_leaf(podrank), podrank.bundles()

    podrank.change_secret({"tls.key": podrank.secret()["tls.key"][:90]})

    wait_for_new_leaf(podrank, first)
    assert podrank.bundles() == bundles


@pytest.mark.parametrize("damage", ["corrupt CA key", "deleted"])
def test_a_damaged_secret_is_restored_as_it_was(podrank, kube, traffic, damage):
    before = podrank.secret()

    kube.delete(SECRET) if damage == "deleted" else podrank.change_secret({"ca.key": b"junk"})

    wait_for(lambda: kube.find(SECRET) and podrank.secret() == before, "the Secret to be restored")


def test_the_ca_changes_while_one_replica_is_late(podrank, control_plane, slow_link, traffic):
    prompt, late = podrank.running
    old_leaf, old_ca = stored_leaf(podrank), read_keyring(podrank.secret()).signer.certificate

    def bring_next_step_forward():
        podrank.change_secret({"next-step-at": b"2020-01-01T00:00:00Z"})

    slow_link.paused = True
    result = CliRunner().invoke(app, ["certificate", "rotate-ca", f"--kubeconfig={control_plane.kubeconfig}"])
    assert result.exit_code == 0, result.output
    new_ca = read_keyring(podrank.secret()).successor.certificate
    bring_next_step_forward()

    wait_for(lambda: is_issued_by(prompt.served_certificate(), new_ca), "a leaf from the new CA")
    assert late.served_certificate() == old_leaf
    calls = {pod: pod["webhook"].metric("podrank_admissions_total") for pod in (prompt, late)}

    def both_are_called():
        traffic.burst()
        return all(pod["webhook"].metric("podrank_admissions_total") > n for pod, n in calls.items())

    wait_for(both_are_called, "a call under each CA", interval=0.2)
    [bundle] = podrank.bundles()
    assert parse_certificates(bundle, "caBundle") == [old_ca, new_ca]

    slow_link.paused = False
    wait_for_new_leaf(podrank, old_leaf)
    bring_next_step_forward()
    wait_for(lambda: [parse_certificates(b, "caBundle") for b in podrank.bundles()] == [[new_ca]])


def test_a_policy_reloads_and_a_broken_one_changes_nothing(podrank, kube, namespace):
    def publish(text, result):
        def reloads():
            containers = [each for pod in podrank.running for each in pod.containers.values()]
            return [each.metric("podrank_policy_reloads_total", result=result) for each in containers]

        before = reloads()
        kube.patch(POLICY, {"data": {"policy.yaml": text}})
        for pod in podrank.running:
            pod.mount_volumes()
        wait_for(lambda: reloads() == [count + 1 for count in before], f"the policy to be {result}")

    with Traffic(kube, namespace, {mid_tier(), mid_tier(7600)}):
        publish("priority: {tiers: {koord-mid: 7600}}", "applied")
    with Traffic(kube, namespace, {mid_tier(7600)}):
        publish("priority: {tears: [", "rejected")
    publish("{}\n", "applied")


def test_a_killed_sidecar_leaves_admission_alone(podrank, kube, namespace, traffic):
    pods = kube.create_all(objects.pod("high", namespace, labels=PREEMPTS), objects.pod("low", namespace))

    for pod in podrank.running:
        pod["decide"].kill()
    traffic.let_pass()
    for pod in podrank.running:
        pod.start("decide")

    sidecar = podrank.sidecar(podrank.scheduler_credentials())
    wait_for(lambda: verdict(sidecar, *pods) == "LowerPriority", "the restarted sidecar")


def test_a_rolling_restart_loses_no_call(podrank, traffic):
    for old in podrank.running:
        podrank.start_pod(only="webhook").wait_until_ready()
        assert old.terminate() == [0, 0]
        traffic.let_pass()

    assert sum(pod["webhook"].metric("podrank_admissions_total") for pod in podrank.running) >= 20


def test_a_secret_of_a_later_format_is_served_but_never_written(podrank, kube, traffic):
    data = podrank.secret()
    signer = Authority.find(data["ca.key"], parse_certificates(data["ca.crt"], "ca.crt"), "ca.key")
    ageing = signer.issue_server(names_of(stored_leaf(podrank)), at=datetime.now(UTC), lifetime=timedelta(1))

    podrank.change_secret({"format": b"2", "tls.crt": ageing.certificate, "tls.key": ageing.key})

    written = podrank.secret()
    wait_for(lambda: everyone_serves(podrank, *parse_certificates(ageing.certificate, "tls.crt")))
    assert podrank.secret() == written

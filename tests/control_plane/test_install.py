"""The chart on a real API server: what it grants, what it starts, and what others may do to it."""

import subprocess

import pytest
import yaml
from typer.testing import CliRunner

from certs.issuing import is_issued_by, parse_certificates
from sandbox import objects
from sandbox.containers import decoded
from sandbox.crds import all_crds
from sandbox.kube import ApiError
from sandbox.manifests import render
from sandbox.podrank import OWN_NAMESPACE
from sandbox.waiting import wait_for
from tests.support.installation import CONFIGURATION, SECRET, Installation, verdict
from tests.support.traffic import PREEMPTS, TIER, Traffic, mid_tier, rank_of
from webhook.cli.main import app

MANAGED = mid_tier()[0]


@pytest.fixture(scope="module")
def namespace(new_namespace):
    return new_namespace()


@pytest.fixture(scope="module")
def podrank(control_plane, kube, namespace):
    """Three replicas, started at once with no Secret."""
    kube.install_crds(all_crds())
    with Installation(control_plane) as installation:
        pods = [installation.start_pod(only=only) for only in (None, "webhook", "webhook")]
        for pod in pods:
            pod.wait_until_ready()
        installation.wait_until_ranking(namespace)
        yield installation


@pytest.fixture(scope="module")
def certificate(control_plane):
    def run(*arguments):
        return CliRunner().invoke(
            app, ["certificate", *arguments, f"--kubeconfig={control_plane.kubeconfig}"]
        )

    return run


def calls(kube, verb):
    """How often the API server has been asked this of a webhook configuration."""
    lines = kube.http.get("/metrics").text.splitlines()
    wanted = ("apiserver_request_total{", 'resource="mutatingwebhookconfigurations"', f'verb="{verb}"')
    return sum(float(line.split()[-1]) for line in lines if all(part in line for part in wanted))


def test_three_replicas_started_at_once_end_with_one_ca(podrank):
    bundle = podrank.secret()["ca.crt"]
    [authority] = parse_certificates(bundle, "ca.crt")
    [leaf] = {pod.served_certificate() for pod in podrank.running}

    assert is_issued_by(leaf, authority)
    assert podrank.bundles() == {bundle}
    assert sum(pod.log().count("certificate_secret_written") for pod in podrank.running) == 1


def test_pods_are_ranked_and_the_sidecar_answers_the_scheduler(
    podrank, kube, namespace, certificate, tmp_path
):
    high, low = kube.create_all(
        objects.pod("high", namespace, labels=PREEMPTS),
        objects.pod("low", namespace, labels={TIER: "koord-mid"}),
    )
    assert rank_of(high) == ("podrank.koord-prod.9500.never", 9500, "Never")
    assert rank_of(low) == mid_tier()

    assert certificate("client", f"--out={tmp_path / 'scheduler'}").exit_code == 0
    assert certificate("client", "--name=someone-else", f"--out={tmp_path / 'other'}").exit_code == 0

    wait_for(lambda: verdict(podrank.sidecar(tmp_path / "scheduler"), high, low) == "LowerPriority")
    assert verdict(podrank.sidecar(tmp_path / "other"), high, low) == 403
    assert verdict(podrank.sidecar(), high, low) == 401
    assert (tmp_path / "scheduler" / "tls.key").stat().st_mode & 0o077 == 0


def test_a_client_certificate_can_be_kept_in_a_secret_and_renewed(podrank, kube, certificate):
    target = objects.ref("Secret", "podrank-scheduler-client", OWN_NAMESPACE)
    issued = []
    for _ in range(2):
        assert certificate("client", "--secret=podrank-scheduler-client").exit_code == 0
        issued.append(decoded(kube.get(target)))

    assert set(issued[0]) == {"tls.crt", "tls.key", "ca.crt"}
    assert issued[0]["tls.crt"] != issued[1]["tls.crt"]


def test_a_client_certificate_never_overwrites_the_keyring(podrank, certificate):
    before = podrank.secret()

    result = certificate("client", "--secret=podrank-certs")

    assert (result.exit_code, podrank.secret()) == (2, before)
    assert "would overwrite" in result.output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["client"], "--out DIR or --secret NAME"),
        (["client", "--secret=a", "--name="], "--name must have"),
        (["client", "--secret=Not_Valid"], "422"),
        (["client", f"--out={__file__}/below"], "Not a directory"),
        (["rotate-ca", "--overlap=1d"], "not a duration"),
        (["rotate-ca", "--overlap=5s"], "between 1m and"),
    ],
)
def test_a_certificate_command_names_what_is_wrong(podrank, certificate, arguments, cause):
    result = certificate(*arguments)
    assert result.exit_code == 2
    assert cause in result.output


def test_the_pod_template_passes_the_restricted_profile(podrank, kube):
    template = kube.get(objects.ref("Deployment", "podrank", OWN_NAMESPACE))["spec"]["template"]
    quota = kube.get(objects.ref("ResourceQuota", "podrank-critical-pods", OWN_NAMESPACE))
    kube.patch_status(quota, {"hard": quota["spec"]["hard"], "used": {"pods": "0"}})
    pod = objects.ref("Pod", "podrank", OWN_NAMESPACE) | {"spec": template["spec"]}

    stored = wait_for(lambda: kube.create(pod, dry_run=True), ignore=(ApiError,))

    assert (stored.warnings, stored["spec"]["priority"]) == ([], 2_000_000_000)
    with pytest.raises(ApiError, match='violates PodSecurity "restricted'):
        kube.create(objects.pod("ordinary", OWN_NAMESPACE), dry_run=True)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", f"/api/v1/namespaces/{OWN_NAMESPACE}/secrets", None),
        ("GET", f"/api/v1/namespaces/{OWN_NAMESPACE}/secrets/another", None),
        ("GET", "/api/v1/namespaces/default/secrets/podrank-certs", None),
        ("POST", "/api/v1/namespaces/default/pods", {}),
        ("PUT", "/api/v1/namespaces/default/pods/any", {}),
        ("PATCH", "/api/v1/nodes/any", {}),
        ("DELETE", "/apis/scheduling.koordinator.sh/v1alpha1/reservations/any", None),
        ("DELETE", f"/apis/scheduling.k8s.io/v1/priorityclasses/{MANAGED}", None),
        ("GET", "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/another", None),
    ],
)
def test_the_service_account_can_do_no_more_than_it_needs(podrank, control_plane, method, path, body):
    account = control_plane.client(control_plane.service_account_token(OWN_NAMESPACE, "podrank"))
    with pytest.raises(ApiError) as refusal:
        account.call(method, path, body)
    assert refusal.value.status == 403


@pytest.mark.parametrize("name", ["kube-system", OWN_NAMESPACE])
def test_a_managed_class_is_refused_wherever_the_webhook_does_not_look(podrank, kube, name):
    kube.patch(objects.namespace(name), {"metadata": {"labels": {"podrank.io/enabled": "true"}}})
    spec = kube.get(objects.ref("Deployment", "podrank", OWN_NAMESPACE))["spec"]["template"]["spec"]
    pod = objects.ref("Pod", "sly", name) | {"spec": spec | {"priorityClassName": MANAGED}}

    with pytest.raises(ApiError, match="is managed by podrank, which does not rank pods in this namespace"):
        kube.create(pod, dry_run=True)


def test_another_writer_and_a_second_apply_cause_no_fight(podrank, kube, namespace, tool, control_plane):
    term = {"key": "control-plane", "operator": "DoesNotExist"}
    bundles, secret = podrank.bundles(), kube.get(SECRET)
    kubectl = [tool("kubectl"), f"--kubeconfig={control_plane.kubeconfig}", "apply", "--filename=-"]
    kubectl.append(f"--cache-dir={control_plane.directory / 'kubectl'}")

    with Traffic(kube, namespace):
        podrank.apply()
        subprocess.run(kubectl, input=yaml.safe_dump_all(render(podrank.values)), text=True, check=True)
        assert podrank.bundles() == bundles

        path = "/webhooks/0/namespaceSelector/matchExpressions/-"
        edited = kube.patch(CONFIGURATION, [{"op": "add", "path": path, "value": term}])
        patches, rounds = calls(kube, "PATCH"), calls(kube, "GET")
        wait_for(lambda: calls(kube, "GET") >= rounds + 4, "every replica to look at the edit")

    assert calls(kube, "PATCH") == patches
    assert (kube.get(CONFIGURATION), kube.get(SECRET)) == (edited, secret)


def test_a_wiped_bundle_comes_back_and_nothing_else_is_touched(podrank, kube, namespace):
    before = kube.get(CONFIGURATION)

    kube.patch(CONFIGURATION, [{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}])

    wait_for(lambda: kube.get(CONFIGURATION)["webhooks"] == before["webhooks"], "the bundle")
    podrank.wait_until_ranking(namespace)


def test_nothing_was_refused_and_no_key_was_logged(podrank):
    log = "".join(pod.log() for pod in podrank.running)

    assert [line for line in log.splitlines() if '"level":"info"' not in line] == []
    assert "PRIVATE KEY" not in log
    assert podrank.running[0]["decide"].metric("podrank_ready") == 1


def test_with_podrank_down_only_tenants_wait_and_the_off_switch_frees_them(podrank, kube, namespace):
    for pod in podrank.running:
        pod.kill()

    with pytest.raises(ApiError, match="failed calling webhook"):
        kube.create(objects.pod("tenant", namespace))
    kube.create_all(objects.pod("network", "kube-system"), objects.pod("outsider", "default"))
    spec = kube.get(objects.ref("Deployment", "podrank", OWN_NAMESPACE))["spec"]["template"]["spec"]
    kube.create(objects.ref("Pod", "podrank", OWN_NAMESPACE) | {"spec": spec}, dry_run=True)

    kube.delete(CONFIGURATION)
    wait_for(lambda: kube.create(objects.pod("tenant", namespace)), ignore=(ApiError,))

"""`podrank doctor` against a real installation, broken in one way at a time."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from certs.issuing import Authority, certificates_pem
from sandbox import objects
from sandbox.podrank import OWN_NAMESPACE
from sandbox.waiting import wait_for
from tests.support.installation import CONFIGURATION, SECRET, Installation, encoded
from tests.support.traffic import PREEMPTS, mid_tier
from webhook.cli.main import app

DEPLOYMENT = objects.ref("Deployment", "podrank", OWN_NAMESPACE)
POLICY = objects.ref("ConfigMap", "podrank-policy", OWN_NAMESPACE)
ADMISSION, RBAC = "admissionregistration.k8s.io/v1", "rbac.authorization.k8s.io/v1"


@pytest.fixture(scope="module")
def control_plane_options():
    return {"users": {"tenant": []}}


@pytest.fixture(scope="module")
def podrank(control_plane, kube):
    kube.create(objects.namespace("shop", labels={"pod-security.kubernetes.io/enforce": "restricted"}))
    kube.create(objects.namespace("team"))
    with Installation(control_plane) as installation:
        installation.start_pod().wait_until_ready()
        installation.wait_until_ranking("team")
        wait_for(lambda: installation.pods[0]["decide"].metric("podrank_leader"), "a leader")
        kube.patch_status(DEPLOYMENT, {"replicas": 2, "readyReplicas": 2})
        yield installation


class Doctor:
    def __init__(self, podrank):
        self.flags = [f"--kubeconfig={podrank.control_plane.kubeconfig}"]
        self.metrics = f"--sidecar-metrics={podrank.pods[0]['decide'].probes.url}/metrics"

    def run(self, *flags):
        return CliRunner().invoke(app, ["doctor", *self.flags, *flags], catch_exceptions=False)

    def finds(self, status, check, *words, flags=()):
        """Waits for such a finding, since the API server takes a moment to act on a change."""

        def found():
            result = self.run("--output=json", self.metrics, *flags)
            for finding in json.loads(result.stdout):
                text = f"{finding['message']} {finding.get('fix', '')}"
                if (finding["status"], finding["check"]) == (status, check) and all(w in text for w in words):
                    return result
            print(result.output)
            return None

        result = wait_for(found, f"{status} of {check} with {words}", interval=0.3)
        assert result.exit_code == 1 or status != "failure"
        return result


@pytest.fixture(scope="module")
def doctor(podrank):
    return Doctor(podrank)


@contextmanager
def present(kube, manifest):
    kube.create_with_status(manifest)
    yield
    kube.delete(manifest)


@contextmanager
def policy(podrank, text, *, mounted=False):
    def publish(content):
        podrank.kube.patch(POLICY, {"data": {"policy.yaml": content}})
        if mounted:
            [pod] = podrank.running
            before = pod["webhook"].metric("podrank_policy_reloads_total")
            pod.mount_volumes()
            wait_for(lambda: pod["webhook"].metric("podrank_policy_reloads_total") > before)

    publish(text)
    yield
    publish("{}\n")


def test_a_sound_installation_passes_and_nothing_is_stored(doctor, kube):
    findings = json.loads(doctor.run("--output=json", doctor.metrics).stdout)

    assert [(each["check"], each["status"]) for each in findings] == [
        *((check, "ok") for check in ("install", "webhook", "certificate", "rbac", "rbac", "policy")),
        *((check, "ok") for check in ("classes", "names", "quotas", "tiers", "guards")),
    ]
    assert (doctor.run(doctor.metrics).exit_code, doctor.run(doctor.metrics, "--strict").exit_code) == (0, 0)
    assert kube.list("Pod") == []


def test_metrics_that_cannot_be_read_are_a_warning_with_a_way_round(doctor):
    result = doctor.run()
    assert (result.exit_code, doctor.run("--strict").exit_code) == (0, 1)
    assert "port-forward deployment/podrank" in result.output


def test_pods_that_can_get_past_the_guards_are_named(doctor, kube):
    high = {"priority_class": "higher"}
    with (
        present(kube, objects.priority_class("higher", 10_000)),
        present(kube, objects.namespace("outside", enabled=False)),
        present(kube, objects.pod("guarded", "team")),
        present(kube, objects.pod("platform", "team", schedulerName="gke.io/optimize-utilization-scheduler")),
        present(kube, objects.pod("harmless", "default")),
        present(kube, objects.pod("system", "kube-system", priority_class="system-node-critical")),
        present(kube, objects.pod("stranger", "outside", **high)),
    ):
        doctor.finds("warning", "guards", "schedulerNames", ": gke.io/optimize-utilization-scheduler.")
        doctor.finds("warning", "guards", "not opted in", ": outside.")
        kube.apply(objects.namespace("outside"))
        doctor.finds("warning", "guards", "waiting pods", ": outside/stranger.")
        kube.patch(objects.namespace("outside"), {"metadata": {"labels": {"podrank.io/enabled": None}}})


def test_guards_that_nothing_enforces(doctor, podrank, kube):
    podrank.apply(decide={"preemptFor": []})
    doctor.finds("failure", "guards", "Nothing enforces the guards")

    only_the_webhook = {"op": "add", "path": "/spec/template/spec/containers/0/env"}
    kube.patch(DEPLOYMENT, [only_the_webhook | {"value": [{"name": "PODRANK_PREEMPT_FOR", "value": "mine"}]}])
    doctor.finds("failure", "guards", "--preempt-for mine, so nobody preempts")

    kube.patch(DEPLOYMENT, [only_the_webhook | {"op": "remove"}])
    podrank.apply(decide={"preemptFor": ["default-scheduler"]})
    doctor.finds("ok", "guards", "default-scheduler")


def test_refused_callers_fail_until_a_scheduler_gets_through(doctor, podrank):
    offer = {"Pod": objects.pod("high", "team", labels=PREEMPTS), "NodeNameToMetaVictims": {}}

    assert podrank.sidecar().post("/kube-scheduler/preempt", offer).status == 401
    doctor.finds("failure", "extender", "refused callers", "decide.clientNames")

    scheduler = podrank.sidecar(podrank.scheduler_credentials())
    wait_for(lambda: scheduler.post("/kube-scheduler/preempt", offer).status == 200)
    doctor.finds("ok", "extender", "kube-scheduler last called")


def test_the_webhook_is_proved_in_audit_mode_too(doctor, podrank):
    with policy(podrank, "mode: Audit", mounted=True):
        doctor.finds("warning", "policy", "Audit")
        assert doctor.finds("ok", "webhook", "reaches the webhook").exit_code == 0


def test_a_refusal_by_podrank_proves_it_too(doctor, podrank):
    with policy(podrank, "rules: [{maxPriority: -1}]", mounted=True):
        doctor.finds("ok", "webhook", "reaches the webhook")


def test_a_namespace_that_refuses_the_pod_is_passed_over(doctor, kube):
    with present(kube, objects.quota("none", "shop", operator=None)):
        doctor.finds("ok", "webhook", "dry-run pod in team")
        doctor.finds("failure", "webhook", "not by podrank", "exceeded quota", flags=["--namespace=shop"])
    doctor.finds("failure", "webhook", "does not rank pods in", flags=["--namespace=default"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("priority: {tears: {}}", ["tears"]),
        ("rules: [{name: dev, defaultClass: gone}]", ["rule dev", "gone"]),
    ],
)
def test_a_faulty_policy(doctor, podrank, text, words):
    with policy(podrank, text):
        doctor.finds("failure", "policy", *words)


def test_a_quota_that_blocks_a_swap_and_the_fix_it_names(doctor, kube):
    quota = objects.quota("mid", "team", pods=5, classes=["koord-mid"])
    with present(kube, quota):
        doctor.finds("failure", "quotas", "team/mid", f"add {mid_tier()[0]}")
    with present(kube, objects.quota("mid", "team", pods=5, classes=[mid_tier()[0]])):
        doctor.finds("failure", "quotas", "team/mid", "add koord-mid")
    with present(kube, objects.quota("mid", "team", pods=5, classes=["koord-mid", mid_tier()[0]])):
        doctor.finds("ok", "quotas")


def test_a_class_that_the_tiers_overtake(doctor, kube):
    with (
        present(kube, objects.priority_class("high", 1000)),
        present(kube, objects.priority_class("top", 9501)),
    ):
        result = doctor.finds("warning", "tiers", "high (1000)", "koord-prod (9500)")
    assert "top (" not in result.output


def test_a_missing_right_and_a_missing_guard(doctor, podrank, kube):
    kube.delete(objects.ref("RoleBinding", "podrank-decide", OWN_NAMESPACE, api_version=RBAC))
    kube.delete(
        objects.ref("ValidatingAdmissionPolicyBinding", "podrank-managed-classes", api_version=ADMISSION)
    )

    doctor.finds("failure", "rbac", "may not: get leases", "create leases")
    doctor.finds("failure", "install", "podrank-managed-classes is missing")
    podrank.apply()


def test_a_user_without_rights_is_told_so(doctor, control_plane):
    tenant = control_plane.write_kubeconfig("tenant", token=control_plane.tokens["tenant"])
    result = doctor.run(f"--kubeconfig={tenant}")
    assert result.exit_code == 2
    assert "403" in result.output


def test_with_no_replica_to_repair_anything(doctor, podrank, kube):
    """Last, since it takes the installation apart."""
    stranger = certificates_pem([Authority.create(at=datetime.now(UTC)).certificate])
    podrank.pods[0].kill()
    kube.patch_status(DEPLOYMENT, {"readyReplicas": 0})
    doctor.finds("failure", "install", "0 of 2 replicas")
    lease = objects.ref("Lease", "podrank-reservations", OWN_NAMESPACE)
    kube.patch(lease, {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}})
    doctor.finds("failure", "guards", "No sidecar has renewed the Lease")
    doctor.finds("failure", "webhook", "Pods cannot be created in shop")

    podrank.apply(webhook={"failurePolicy": "Ignore"})
    doctor.finds("failure", "webhook", "came back untouched")

    bundle = {"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": encoded({"": stranger})[""]}
    kube.patch(CONFIGURATION, [bundle])
    doctor.finds("failure", "certificate", "caBundle of pods.podrank.io lacks")
    podrank.change_secret({"tls.key": b"junk"})
    doctor.finds("failure", "certificate", "tls.key holds no")
    kube.delete(SECRET)
    doctor.finds("failure", "certificate", "does not exist")

    kube.delete(objects.priority_class(mid_tier()[0], 0))
    doctor.finds("failure", "classes", "missing", mid_tier()[0])
    kube.create(objects.priority_class(mid_tier()[0], 1))
    doctor.finds("failure", "classes", "do not hold what their names say")

    kube.delete(CONFIGURATION)
    kube.delete(DEPLOYMENT)
    doctor.finds("failure", "install", "no MutatingWebhookConfiguration")
    doctor.finds("failure", "install", "no podrank Deployment")

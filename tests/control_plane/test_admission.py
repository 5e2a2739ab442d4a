"""What a real API server stores, under the default policy."""

import base64
import json
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sandbox import objects
from sandbox.kube import ApiError
from sandbox.objects import pod, priority_class
from sandbox.podrank import OWN_NAMESPACE
from sandbox.process import LOOPBACK
from sandbox.waiting import wait_for
from tests.support.live import existing, registered_webhook, wait_for_rank
from tests.support.ranks import (
    BATCH,
    FREE,
    MID,
    MIRROR,
    NEVER,
    POLICY,
    PREEMPT,
    PROD,
    QOS,
    REASON,
    TIER,
    UNRANKED,
    rank_of,
)

BOTH = {"cpu": "1", "memory": "1Gi"}


@pytest.fixture(scope="module", autouse=True)
def webhook(control_plane, kube):
    kube.create_all(
        priority_class("high", 1000),
        priority_class("patient", 2000, policy=NEVER),
        priority_class("spare", -10),
        priority_class("zero", 0),
    )
    with registered_webhook(control_plane) as server:
        yield server


@pytest.fixture
def namespace(new_namespace):
    return new_namespace()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        pytest.param({"labels": {TIER: "koord-prod"}}, PROD, id="tier prod"),
        pytest.param({"labels": {TIER: "koord-mid"}}, MID, id="tier mid"),
        pytest.param({"labels": {TIER: "koord-batch"}, "cpu": 1}, BATCH, id="tier batch"),
        pytest.param({"labels": {TIER: "koord-free"}}, FREE, id="tier free"),
        pytest.param({}, BATCH, id="BestEffort"),
        pytest.param({"cpu": 1}, PROD, id="Burstable"),
        pytest.param({"status": {"qosClass": "Guaranteed"}}, BATCH, id="a pasted status does not count"),
        pytest.param({"limits": BOTH}, PROD, id="Guaranteed"),
        pytest.param({"limits": {"example.com/gpu": "1"}}, BATCH, id="a GPU alone is BestEffort"),
        *(pytest.param({"labels": {QOS: qos}}, PROD, id=qos) for qos in ("LSE", "LSR", "LS", "SYSTEM")),
        pytest.param({"labels": {QOS: "BE"}, "limits": BOTH}, BATCH, id="BE"),
        pytest.param({"priority_class": "high"}, ("podrank.high.1000.never", 1000, NEVER), id="a class"),
        pytest.param(
            {"priority_class": "high", "labels": {TIER: "koord-prod"}},
            ("podrank.high.1000.never", 1000, NEVER),
            id="a class beats the tier label",
        ),
        pytest.param({"priority_class": "patient"}, ("patient", 2000, NEVER), id="a class that is right"),
        pytest.param(
            {"priority_class": "high", "labels": {POLICY: PREEMPT}},
            ("high", 1000, PREEMPT),
            id="the label keeps a preempting class",
        ),
        pytest.param(
            {"priority_class": "patient", "labels": {POLICY: PREEMPT}},
            ("podrank.patient.2000.preempt", 2000, PREEMPT),
            id="the label overrides a class",
        ),
        pytest.param(
            {"labels": {TIER: "koord-mid", POLICY: PREEMPT}},
            ("podrank.koord-mid.7500.preempt", 7500, PREEMPT),
            id="the label on a tier",
        ),
        pytest.param({"priority_class": "spare"}, ("podrank.spare.minus10.never", -10, NEVER), id="negative"),
        pytest.param({"priority_class": "zero", "cpu": 1}, ("podrank.zero.0.never", 0, NEVER), id="zero"),
        pytest.param(
            {"priority_class": "system-node-critical"},
            ("system-node-critical", 2_000_001_000, PREEMPT),
            id="a system class is kept",
        ),
        pytest.param(
            {"priority_class": "podrank.koord-mid.7500.preempt"}, MID, id="a managed class means its base"
        ),
    ],
)
def test_the_stored_rank_and_that_of_a_copy(kube, namespace, options, expected):
    stored = kube.get(kube.create(pod("original", namespace, **options)))
    assert rank_of(stored) == expected

    # A copy arrives with the three fields filled in, and the API server checks them against the class.
    copy = pod("copy", namespace, labels=options.get("labels")) | {"spec": stored["spec"]}
    assert rank_of(kube.get(kube.create(copy))) == expected


def test_kubectl_debug_drops_the_labels_and_the_copy_keeps_its_priority(control_plane, kube, namespace, tool):
    kube.create(pod("original", namespace, labels={TIER: "koord-free", POLICY: PREEMPT}))
    connection = [f"--kubeconfig={control_plane.kubeconfig}", f"--cache-dir={control_plane.directory}"]
    debug = ["debug", "original", f"--namespace={namespace}", "--copy-to=copy", "--image=example.invalid/sh"]
    subprocess.run([tool("kubectl"), *connection, *debug], check=True)
    assert rank_of(kube.get(pod("copy", namespace))) == FREE


@pytest.mark.parametrize("annotations", [None, {}, {"example.com/a": "b/c~d"}, {REASON: "forged"}])
def test_the_reason_joins_the_other_annotations(kube, namespace, annotations):
    stored = kube.create(pod("a", namespace, priority_class="high", annotations=annotations))
    reason = stored["metadata"]["annotations"][REASON]
    assert "high" in reason
    assert stored["metadata"]["annotations"] == {**(annotations or {}), REASON: reason}


def test_invalid_labels_are_passed_over_with_warnings(kube, namespace):
    stored = kube.create(pod("a", namespace, labels={TIER: "gold", POLICY: "never"}))
    assert rank_of(stored) == BATCH
    assert [any(word in warning for warning in stored.warnings) for word in ("gold", POLICY)] == [True, True]


@pytest.mark.parametrize(
    ("value", "expected"), [(1000, ("podrank.standard.1000.never", 1000, NEVER)), (0, BATCH)]
)
def test_a_global_default_class(kube, namespace, value, expected):
    plain, labelled = pod("plain", namespace), pod("labelled", namespace, labels={TIER: "koord-mid"})
    with existing(kube, priority_class("standard", value, global_default=True)):
        wait_for(lambda: rank_of(kube.create(pod("probe"), dry_run=True))[0] == "standard")
        wait_for_rank(kube, plain, expected)
        assert [rank_of(one) for one in kube.create_all(plain, labelled)] == [expected, MID]
        assert [
            one["metadata"]["name"] for one in kube.list("PriorityClass") if one.get("globalDefault")
        ] == ["standard"]
    wait_for_rank(kube, pod("after", namespace), BATCH)


def test_a_namespace_applied_together_with_its_pod(kube):
    for number in range(20):
        name = f"together-{number}"
        assert rank_of(kube.create_all(objects.namespace(name), pod("a", name))[1]) == BATCH


def test_requests_from_a_limit_range_count_towards_qos(kube, namespace):
    defaults = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]}
    kube.create(objects.ref("LimitRange", "defaults", namespace) | {"spec": defaults})
    wait_for_rank(kube, pod("a", namespace), PROD)


def test_a_dry_run_is_ranked_and_leaves_nothing(kube, namespace):
    assert rank_of(kube.create(pod("a", namespace), dry_run=True)) == BATCH
    assert kube.list("Pod", namespace) == []


def test_a_pod_of_over_a_mebibyte(kube, namespace):
    large = pod("large", namespace)
    large["spec"]["containers"][0]["env"] = [{"name": "BLOB", "value": "x" * 1_250_000}]
    assert rank_of(kube.create(large)) == BATCH


@contextmanager
def other_webhook(kube, name, cert_dir, patch):
    """Patches pods labelled `other`. Webhooks are called in the order of their names."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            encoded = base64.b64encode(json.dumps(patch).encode()).decode()
            uid = review.pop("request")["uid"]
            review["response"] = {"uid": uid, "allowed": True, "patchType": "JSONPatch", "patch": encoded}
            body = json.dumps(review).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert_dir / "tls.crt", cert_dir / "tls.key")
    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        entry = {
            "name": "other.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "objectSelector": {"matchLabels": {"other": name}},
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
            ],
            "clientConfig": {
                "url": f"https://{LOOPBACK}:{server.server_port}",
                "caBundle": base64.b64encode((cert_dir / "ca.crt").read_bytes()).decode(),
            },
        }
        try:
            with existing(kube, objects.ref("MutatingWebhookConfiguration", name) | {"webhooks": [entry]}):
                yield
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        pytest.param({}, BATCH, id="an unrelated change"),
        pytest.param(
            {POLICY: PREEMPT}, ("podrank.koord-batch.5500.preempt", 5500, PREEMPT), id="a new policy"
        ),
    ],
)
def test_reinvocation(kube, namespace, webhook, labels, expected):
    patch = [{"op": "add", "path": "/metadata/labels", "value": {"other": "done", **labels}}]
    manifest = pod("a", namespace, labels={"other": "zz"})
    with other_webhook(kube, "zz", webhook.cert_dir, patch):
        wait_for(
            lambda: kube.create(manifest, dry_run=True)["metadata"]["labels"] == patch[0]["value"],
            ignore=(ApiError,),
        )
        calls = webhook.metric("podrank_admissions_total")
        assert rank_of(kube.get(kube.create(manifest))) == expected
        assert webhook.metric("podrank_admissions_total") == calls + 2


def test_an_earlier_webhook_that_sets_only_the_class_name(kube, namespace, webhook):
    patch = [{"op": "add", "path": "/spec/priorityClassName", "value": "patient"}]
    with other_webhook(kube, "aa", webhook.cert_dir, patch):
        wait_for_rank(kube, pod("a", namespace, labels={"other": "aa"}), ("patient", 2000, NEVER))


def test_pods_made_by_controllers(control_plane, kube, namespace, new_namespace):
    def only_pod(where):
        return wait_for(lambda: kube.list("Pod", where))[0]

    with control_plane.start_controllers("deployment", "replicaset", "job"):
        kube.create(objects.deployment("web", namespace, replicas=3, cpu=1))
        wait_for(lambda: len(kube.list("Pod", namespace)) == 3)
        assert [rank_of(one) for one in kube.list("Pod", namespace)] == [PROD] * 3

        kube.create(objects.job("new", jobs := new_namespace(), labels={TIER: "koord-free"}))
        assert rank_of(only_pod(jobs)) == FREE

        # A Job from before the opt-in finishes only if its pod's finalizer can still be removed.
        old_job = kube.create(objects.job("old", late := new_namespace(enabled=False)))
        old_pod = only_pod(late)
        kube.apply(objects.namespace(late))
        wait_for_rank(kube, pod("probe", late), BATCH)
        kube.patch_status(old_pod, {"phase": "Succeeded"})
        wait_for(lambda: kube.get(old_job)["status"].get("succeeded") == 1)
        assert rank_of(kube.get(old_pod)) == UNRANKED


def test_an_update_is_never_patched_even_if_it_is_sent(kube, new_namespace, webhook):
    old = kube.create(pod("old", name := new_namespace(enabled=False)))
    kube.apply(objects.namespace(name))
    wait_for_rank(kube, pod("probe", name), BATCH)
    [configuration] = kube.list("MutatingWebhookConfiguration")
    path = "/webhooks/0/rules/0/operations"
    calls = webhook.metric("podrank_admissions_total")

    def update_reaches_podrank():
        updated = kube.patch(old, {"metadata": {"labels": {TIER: "koord-prod"}}})
        assert (rank_of(updated), updated["metadata"].get("annotations")) == (UNRANKED, None)
        return webhook.metric("podrank_admissions_total") > calls

    kube.patch(configuration, [{"op": "replace", "path": path, "value": ["CREATE", "UPDATE"]}])
    wait_for(update_reaches_podrank)
    kube.patch(configuration, [{"op": "replace", "path": path, "value": ["CREATE"]}])


def test_excluded_namespaces_are_left_alone(kube, new_namespace):
    for name in ("kube-system", OWN_NAMESPACE):
        kube.apply(objects.namespace(name))
    for name in ("kube-system", OWN_NAMESPACE, new_namespace(enabled=False)):
        assert rank_of(kube.create(pod("a", name))) == UNRANKED


def test_only_a_node_can_send_a_mirror_pod(kube, namespace):
    def mirror(name):
        return pod(name, namespace, node="n1", annotations={MIRROR: "1"})

    node_role = objects.ref("RoleBinding", "nodes", namespace) | {
        "roleRef": {"kind": "ClusterRole", "name": "system:node"},
        "subjects": [{"kind": "Group", "name": "system:nodes"}],
    }
    kube.create(node_role)
    node = kube.as_user("system:node:n1", "system:nodes")
    assert rank_of(wait_for(lambda: node.create(mirror("static")), ignore=(ApiError,))) == UNRANKED
    assert rank_of(kube.as_user("tenant").create(mirror("forged"))) == BATCH

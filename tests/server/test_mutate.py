"""`POST /mutate`, over a store that no cluster feeds."""

import base64
import json

import jsonpatch
import pytest
from aiohttp.test_utils import RawTestServer
from prometheus_client import CollectorRegistry

from sandbox.objects import namespace, pod, priority_class, ref, reservation
from tests.support.admission import put, review
from tests.support.ranks import BATCH, MARKED, MID, MIRROR, NEVER, PROD, REASON, TIER, rank_of
from webhook.model.namespace import Namespace
from webhook.model.store import Store
from webhook.server.policy_file import PolicyFile
from webhook.server.serve.admission import admission_service
from webhook.server.service import Context

MIB = 2**20
NODE = {"username": "system:node:n1", "groups": ["system:nodes"]}
CLUSTER = [
    namespace("default"),
    namespace("kube-system"),
    namespace("podrank-system"),
    namespace("outside", enabled=False),
    priority_class("high", 1000),
]


@pytest.fixture
def registry():
    return CollectorRegistry()


@pytest.fixture
def store():
    return put(Store(), *CLUSTER)


@pytest.fixture
def serve(aiohttp_client, registry, store, tmp_path):
    async def start(policy=None):
        (path := tmp_path / "policy.yaml").write_text(json.dumps(policy or {}))
        context = Context(PolicyFile(path, registry), None, store, "podrank-system", registry=registry)
        return await aiohttp_client(RawTestServer(admission_service(context).handler))

    return start


@pytest.fixture
async def client(serve):
    return await serve()


async def answer(client, body):
    reply = await client.post("/mutate", json=body)
    assert reply.status == 200, await reply.text()
    return (await reply.json())["response"]


async def admitted(client, body):
    patch = base64.b64decode((await answer(client, body))["patch"])
    return jsonpatch.apply_patch(body["request"]["object"], patch.decode())


async def test_the_reply_on_the_wire(client):
    reply = await client.post("/mutate", json=review(pod("a", priority=0, labels={TIER: "koord-mid"})))
    body = await reply.json()
    patch = json.loads(base64.b64decode(body["response"].pop("patch")))
    assert body == {
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": {"uid": "uid-1", "allowed": True, "patchType": "JSONPatch"},
    }
    reason = f"label {TIER} asks for koord-mid; Never by default; came with no class"
    assert patch == [
        {"op": "add", "path": "/metadata/annotations", "value": {REASON: reason}},
        {"op": "add", "path": "/spec/preemptionPolicy", "value": NEVER},
        {"op": "replace", "path": "/spec/priority", "value": 7500},
        {"op": "add", "path": "/spec/priorityClassName", "value": MID[0]},
    ]


async def test_a_request_from_a_real_api_server(client, shared):
    body = json.loads((shared / "samples" / "admission-review.json").read_text())
    body["request"]["namespace"] = "default"
    assert rank_of(await admitted(client, body)) == PROD


@pytest.mark.parametrize(
    "metadata",
    [
        pytest.param({"metadata": {"generateName": "web-"}}, id="no name or namespace"),
        pytest.param(
            {"metadata": {"labels": None, "annotations": None, "creationTimestamp": None}}, id="nulls"
        ),
        pytest.param({"metadata": {}}, id="empty"),
        pytest.param({}, id="absent"),
    ],
)
async def test_sparse_metadata(client, metadata):
    sparse = {"apiVersion": "v1", "kind": "Pod", "spec": pod("a")["spec"], **metadata}
    assert rank_of(await admitted(client, review(sparse))) == BATCH


@pytest.mark.parametrize("dry_run", [False, True])
async def test_its_own_output_needs_no_patch(client, dry_run):
    once = await admitted(client, review(pod("a", priority_class="high"), dryRun=dry_run))
    assert await answer(client, review(once, dryRun=dry_run)) == {"uid": "uid-1", "allowed": True}


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(review(pod("a"), operation="UPDATE", oldObject=pod("a")), id="an update"),
        pytest.param(review(pod("a"), operation="DELETE", object=None), id="a deletion"),
        pytest.param(review(pod("a"), subResource="ephemeralcontainers"), id="a subresource"),
        pytest.param(review(ref("ConfigMap", "a") | {"spec": 7}), id="another kind"),
        pytest.param(review(pod("a") | {"apiVersion": "example.com/v1"}), id="a Pod of another group"),
        pytest.param(review(pod("a", annotations={MIRROR: "1"}), userInfo=NODE), id="a mirror pod"),
        pytest.param(review(pod("a"), namespace="kube-system"), id="kube-system"),
        pytest.param(review(pod("a"), namespace="podrank-system"), id="its own namespace"),
        pytest.param(review(pod("a"), namespace="outside"), id="not opted in"),
        pytest.param(review(pod("a"), namespace="unknown"), id="an unknown namespace"),
        pytest.param(review(reservation("a", labels=MARKED, priority_class="high")), id="a Reservation"),
    ],
)
async def test_never_touched(client, body):
    assert await answer(client, body) == {"uid": "uid-1", "allowed": True}


async def test_a_refusal_is_an_answer_and_not_an_error(serve):
    client = await serve({"rules": [{"name": "dev", "maxPriority": 999}]})
    response = await answer(client, review(pod("a", priority_class="high")))
    assert (response["allowed"], response["status"]["code"], "patch" in response) == (False, 403, False)
    assert "high has priority 1000 and rule dev allows at most 999" in response["status"]["message"]


def nested_pod(depth):
    return json.dumps(review(pod("a", extra="HERE"))).replace('"HERE"', "[" * depth + "]" * depth).encode()


async def chunks(count):
    for _ in range(count):
        yield b" " * MIB


def encoded(body):
    return json.dumps(body).encode()


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        pytest.param(lambda: b"", 400, "not an AdmissionReview", id="empty"),
        pytest.param(lambda: b"<html>", 400, "malformed", id="not JSON"),
        pytest.param(lambda: b"[]", 400, "Expected `object`", id="a list"),
        pytest.param(lambda: encoded(pod("a")), 400, "apiVersion", id="a bare pod"),
        pytest.param(lambda: encoded(review(pod("a")))[:-9], 400, "truncated", id="cut short"),
        pytest.param(
            lambda: encoded(review(pod("a"))).replace(b"uid-1", b"\xff"), 400, "UTF-8", id="not UTF-8"
        ),
        pytest.param(lambda: encoded(review(pod("a"), uid=None)), 400, "request.uid", id="no uid"),
        pytest.param(lambda: encoded(review(pod("a"), uid="x" * MIB)), 400, "request.uid", id="a huge uid"),
        pytest.param(lambda: encoded(review(pod("a"), object=None)), 400, "request.object", id="no object"),
        pytest.param(
            lambda: encoded(review(pod("a", priority=2**31))), 400, "spec.priority", id="past int32"
        ),
        pytest.param(lambda: encoded(review(pod("a", cpu="lots"))), 400, "lots", id="a bad quantity"),
        pytest.param(
            lambda: encoded(review(pod("a")) | {"apiVersion": "admission.k8s.io/v1beta1"}),
            400,
            "v1beta1",
            id="v1beta1",
        ),
        pytest.param(lambda: nested_pod(400_000), 400, "nested too deeply", id="deep"),
        pytest.param(
            lambda: nested_pod(9_990).ljust(3 * MIB),
            400,
            "nested too deeply",
            id="deep and too large to prune",
        ),
        pytest.param(
            lambda: nested_pod(9_000).partition(b"[]")[0] + b'"' + b'\\"' * 500_000,
            400,
            "not an AdmissionReview",
            id="deep, then a string with no end",
        ),
        pytest.param(lambda: chunks(8), 413, "7 MiB", id="too large, with no length"),
        pytest.param(
            lambda: encoded(review(pod("a", priority_class="gone"))), 500, "gone", id="an unknown class"
        ),
    ],
)
async def test_bad_input_names_its_cause_and_disturbs_nothing(client, body, status, cause):
    reply = await client.post("/mutate", data=body())
    assert (reply.status, reply.content_type) == (status, "text/plain")
    assert cause in await reply.text()
    assert rank_of(await admitted(client, review(pod("a")))) == BATCH


async def test_the_deepest_pod_that_an_api_server_can_send_is_ranked(client):
    reply = await client.post("/mutate", data=nested_pod(9_990))
    assert BATCH[0].encode() in base64.b64decode((await reply.json())["response"]["patch"])


@pytest.mark.parametrize("moment", ["0000-01-01T00:00:00Z", "10000-01-01T09:59:59Z"])
async def test_times_that_go_writes_and_python_lacks(client, moment):
    odd = pod("a", status={"startTime": moment})
    odd["metadata"] |= {"creationTimestamp": moment, "deletionTimestamp": moment}
    assert rank_of(await admitted(client, review(odd))) == BATCH


async def test_a_huge_label_is_not_echoed(client):
    [warning] = (await answer(client, review(pod("a", labels={TIER: "\n" + "x" * 500_000}))))["warnings"]
    assert len(warning) < 256
    assert "\n" not in warning


async def test_a_crash_is_a_500_so_that_the_failure_policy_decides(client, registry, store):
    store.namespaces.put(Namespace("default", labels=None))  # no reader makes this, so ranking trips over it
    reply = await client.post("/mutate", json=review(pod("a")))
    assert (reply.status, await reply.text()) == (500, "internal error; see podrank's log")
    assert registry.get_sample_value("podrank_admissions_total", {"outcome": "error"}) == 1


async def test_audit_stops_no_pod_for_a_class_that_it_cannot_find(serve):
    response = await answer(await serve({"mode": "Audit"}), review(pod("a", priority_class="gone")))
    assert (response["allowed"], "patch" in response) == (True, False)
    assert "PriorityClass gone" in response["warnings"][0]


def test_the_size_limit_on_one_tls_connection(run_podrank, tmp_path):
    (snapshot := tmp_path / "cluster.json").write_text(json.dumps(namespace("default")))
    https = run_podrank("serve", snapshot=snapshot).https
    good = encoded(review(pod("a")))
    bodies = [good.ljust(7 * MIB), good.ljust(7 * MIB + 1), good, nested_pod(100_000), good]
    assert [https.post("/mutate", body).status for body in bodies] == [200, 413, 200, 400, 200]

import io
import json
from types import SimpleNamespace

import pytest

from sandbox import objects
from tests.support.clusters import NOW, PROTECTED, budget, running, waiting, with_metadata
from tests.support.extenders import AUDIT, SYSTEM, sidecar_server
from webhook.server.decide import kube_scheduler

PATH = "/kube-scheduler/preempt"
LIMIT = 64 * 2**20
WEB = {"app": "web"}
PODS = {
    "plain": running("plain"),
    "guarded": running("guarded", node="n2", labels=PROTECTED),
    "web-3": running("web-3", node="n3", labels=WEB),
    "web-4": running("web-4", node="n4", labels=WEB),
}
CLUSTER = [*(objects.node(f"n{n}", cpu=1) for n in range(1, 5)), *PODS.values(), budget("web", 1, desired=1)]


def meta(**offers):
    return {
        node: {"Pods": [{"UID": uid} for uid in uids], "NumPDBViolations": 0} for node, uids in offers.items()
    }


def request(offers, pod=None):
    return {"Pod": pod or waiting(), "NodeNameToVictims": None, "NodeNameToMetaVictims": offers}


async def chosen(client, offers, pod=None):
    reply = await client.post(PATH, json=request(offers, pod))
    assert reply.status == 200, await reply.text()
    return (await reply.json())["NodeNameToMetaVictims"]


@pytest.fixture
def start(aiohttp_client, tmp_path):
    return lambda **options: aiohttp_client(sidecar_server(tmp_path, CLUSTER, **options))


async def test_both_forms_get_the_same_bytes(start):
    client = await start()
    whole = {"n1": {"Pods": [PODS["plain"]]}, "n2": {"Pods": [PODS["guarded"]]}}
    for body in (request(meta(n1=["plain"], n2=["guarded"])), request(None) | {"NodeNameToVictims": whole}):
        reply = await client.post(PATH, json=body)
        expected = b'{"NodeNameToMetaVictims":{"n1":{"Pods":[{"UID":"plain"}],"NumPDBViolations":0}}}'
        assert await reply.read() == expected


UNUSABLE = {
    "a null node": None,
    "no list": {},
    "a null list": {"Pods": None},
    "an empty list": {"Pods": []},
    "a null entry": {"Pods": [{"UID": "plain"}, None]},
    "an entry with no UID": {"Pods": [{"UID": "plain"}, {}]},
}


@pytest.mark.parametrize(
    "victims",
    [*UNUSABLE.values(), {"Pods": [{"UID": "plain"}, {"UID": "stranger"}]}, {"Pods": [{"UID": "web-4"}]}],
    ids=[*UNUSABLE, "an unknown UID", "a pod of another node"],
)
async def test_a_bad_offer_drops_only_its_node(start, victims):
    client = await start()
    assert await chosen(client, {"n1": victims}) == {}
    assert await chosen(client, {"n1": victims} | meta(n3=["web-3"])) == meta(n3=["web-3"])


@pytest.mark.parametrize("victims", UNUSABLE.values(), ids=UNUSABLE)
async def test_an_echo_has_no_node_without_victims(start, victims):
    client = await start(policy=AUDIT)
    assert await chosen(client, {"n1": victims} | meta(n2=["guarded"])) == meta(n2=["guarded"])


@pytest.mark.parametrize("offers", [None, {}])
async def test_no_offer_gets_no_node(start, offers):
    assert await chosen(await start(), offers) == {}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        pytest.param(b"", "truncated", id="empty"),
        pytest.param(b"[]", "Expected `object`", id="a list"),
        pytest.param(b"{}", "`Pod`", id="no pod"),
        pytest.param(b'{"Pod": null}', "Pod: ", id="a null pod"),
        pytest.param(b'{"Pod": ' + b"[" * 100_000, "malformed", id="endless nesting"),
        pytest.param(json.dumps(request({"n1": {"Pods": [{"UID": 7}]}})).encode(), "UID", id="a numeric UID"),
        pytest.param(json.dumps(request({}, waiting(cpu="lots"))).encode(), "lots", id="a bad quantity"),
    ],
)
async def test_a_malformed_request_is_refused_with_its_cause(start, body, cause):
    reply = await (await start()).post(PATH, data=body)
    assert reply.status == 400
    assert cause in (await reply.json())["error"]


@pytest.mark.parametrize("chunked", [False, True], ids=["announced", "chunked"])
@pytest.mark.parametrize(("size", "status"), [(LIMIT, 200), (LIMIT + 1, 413), (LIMIT + 2**20, 413)])
async def test_the_size_limit(start, size, status, chunked):
    body = json.dumps(request(meta(n1=["plain"]))).encode().ljust(size)
    reply = await (await start()).post(PATH, data=io.BytesIO(body), chunked=chunked or None)
    expected = {
        200: {"NodeNameToMetaVictims": meta(n1=["plain"])},
        413: {"error": "the body is larger than 64 MiB"},
    }
    assert (reply.status, await reply.json()) == (status, expected[status])


async def test_more_victims_than_any_cluster_has_are_refused(start):
    offers = meta(n1=["plain"] * kube_scheduler.MAX_OFFERED_PODS)
    reply = await (await start()).post(PATH, data=io.BytesIO(json.dumps(request(offers)).encode()))
    assert reply.status == 413


async def test_a_late_answer_is_503(start):
    reply = await (await start(extender_seconds=0)).post(PATH, json=request(meta(n3=["web-3"])))
    assert (reply.status, await reply.json()) == (503, {"error": "no answer within 0 s"})


async def test_a_body_of_too_many_objects_is_refused_before_it_is_decoded(start):
    reply = await (await start()).post(PATH, data=b'{"NodeNameToMetaVictims":{"n":{"Pods":[' + b"{}," * 10**6)
    assert (reply.status, "JSON objects" in await reply.text()) == (413, True)


async def test_an_unsynced_cache_is_503(start):
    reply = await (await start(synced=False)).post(PATH, json=request(meta(n1=["plain"])))
    assert reply.status == 503
    assert "has not synced" in (await reply.json())["error"]


@pytest.mark.parametrize("synced", [True, False], ids=["synced", "unsynced"])
@pytest.mark.parametrize(
    ("policy", "pod"),
    [
        pytest.param(None, waiting(**SYSTEM), id="a system pod"),
        pytest.param({"victims": {"overridePriority": 100}}, waiting(), id="a pod at overridePriority"),
        pytest.param(AUDIT, waiting(), id="Audit"),
        pytest.param(AUDIT, waiting(cpu="lots"), id="Audit with an unreadable pod"),
    ],
)
async def test_the_offer_is_echoed(start, policy, pod, synced):
    offers = meta(n1=["stranger"], n2=["guarded"])
    offers["n2"]["NumPDBViolations"] = 1
    assert await chosen(await start(policy=policy, synced=synced), offers, pod) == offers


async def test_audit_echoes_even_if_deciding_fails(start):
    assert await chosen(await start(policy=AUDIT, clock=None), meta(n2=["guarded"])) == meta(n2=["guarded"])


async def test_an_answer_holds_the_budget_for_a_minute(start):
    clock = SimpleNamespace(now=NOW)
    client = await start(clock=lambda: clock.now)
    assert await chosen(client, meta(n3=["web-3"])) == meta(n3=["web-3"])
    clock.now = NOW + 59
    assert await chosen(client, meta(n4=["web-4"]), waiting("second")) == {}
    clock.now = NOW + 60
    assert await chosen(client, meta(n4=["web-4"]), waiting("second")) == meta(n4=["web-4"])


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        pytest.param("7", meta(n4=["web-4"]), id="the pod is as it was, so the promise is replaced"),
        pytest.param("8", {}, id="the pod has changed, so the first victim may be gone"),
    ],
)
async def test_a_second_call_for_one_preemptor(start, version, expected):
    client = await start()
    await chosen(client, meta(n3=["web-3"]), with_metadata(waiting(), resourceVersion="7"))
    again = with_metadata(waiting(), resourceVersion=version)
    assert await chosen(client, meta(n4=["web-4"]), again) == expected

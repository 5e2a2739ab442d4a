import io
import json

import pytest

from sandbox import objects
from tests.support.clusters import PROTECTED, budget, running, waiting, with_metadata
from tests.support.extenders import AUDIT, SYSTEM, sidecar_server, task, victim_names, volcano_request

LOW, GUARDED, HIGH = running("low"), running("guarded", labels=PROTECTED), running("high", 500)
CLUSTER = [objects.node("n1", cpu=3), LOW, GUARDED, HIGH]
NEVER = {"scheduling.koordinator.sh/preemption-policy": "Never"}


@pytest.fixture
def start(aiohttp_client, tmp_path):
    return lambda manifests=CLUSTER, **options: aiohttp_client(sidecar_server(tmp_path, manifests, **options))


async def vote(client, body, verb="preemptable"):
    reply = await client.post(f"/volcano/{verb}", json=body)
    assert reply.status == 200, await reply.text()
    return await reply.json()


@pytest.mark.parametrize(
    ("verb", "evictor", "status", "allowed"),
    [
        pytest.param("preemptable", waiting(), 1, [LOW], id="lower and unguarded"),
        pytest.param("reclaimable", waiting(), 1, [LOW, HIGH], id="reclaim ignores priority, not guards"),
        pytest.param("preemptable", waiting(**SYSTEM), 1, [LOW, GUARDED, HIGH], id="a system pod"),
        pytest.param("preemptable", waiting(priority=1), -1, [], id="a refusal is a vote, not an abstention"),
        pytest.param("reclaimable", waiting(labels=NEVER), -1, [], id="a pod that may not preempt"),
    ],
)
async def test_allowed_tasks_come_back_unchanged(start, verb, evictor, status, allowed):
    reply = await vote(await start(), volcano_request(evictor, LOW, GUARDED, HIGH), verb)
    assert reply == {"status": status, "victims": [task(pod) for pod in allowed]}


@pytest.mark.parametrize("evictees", [None, [], [None], [{}], [task(running("stranger"))]], ids=repr)
async def test_nothing_known_allows_nothing(start, evictees):
    body = {"evictor": task(waiting()), "evictees": evictees}
    assert await vote(await start(), body) == {"status": -1, "victims": []}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "`evictor`"),
        ({"evictor": None}, "evictor"),
        ({"evictor": {"Pod": None}}, "evictor.Pod"),
        ({"evictor": task(waiting()), "evictees": [task(LOW), {"UID": 7}]}, "evictees[1]"),
        ({"evictor": task(waiting()), "evictees": [None] * 10_001}, "10000"),
        ({"evictor": task(waiting()), "evictees": {}}, "evictees"),
        ({"evictor": task(waiting(hostname="x" * 3 * 2**20))}, "evictor.Pod: the pod is larger than 3 MiB"),
    ],
    ids=[
        "no evictor",
        "a null evictor",
        "a null pod",
        "a numeric UID",
        "too many tasks",
        "no list",
        "a huge pod",
    ],
)
async def test_a_malformed_request_is_refused_with_its_cause(start, body, cause):
    reply = await (await start()).post("/volcano/preemptable", data=io.BytesIO(json.dumps(body).encode()))
    assert reply.status == 400
    assert cause in (await reply.json())["error"]


@pytest.mark.parametrize(("padding", "status"), [(0, 200), (10 * 2**20 + 1, 400)])
async def test_a_deeply_nested_pod_does_not_shield_its_node(start, padding, status):
    body = json.dumps(volcano_request(waiting(), with_metadata(LOW, managedFields="DEEP")))
    nested = body.replace('"DEEP"', '{"f:a":' * 9990 + "{}" + "}" * 9990).ljust(padding)
    reply = await (await start()).post("/volcano/preemptable", data=io.BytesIO(nested.encode()))
    assert reply.status == status
    answer = await reply.json()
    assert victim_names(answer) == ["low"] if status == 200 else "nested too deeply" in answer["error"]


@pytest.mark.parametrize("synced", [True, False], ids=["synced", "unsynced"])
async def test_audit_echoes_and_abstains(start, synced):
    body = volcano_request(waiting(), LOW, GUARDED, HIGH)
    reply = await vote(await start(policy=AUDIT, synced=synced), body)
    assert reply == {"status": 0, "victims": body["evictees"]}


@pytest.mark.parametrize("verb", ["preemptable", "reclaimable"])
async def test_an_unsynced_cache_answers_only_a_system_pod_and_only_with_lower_ones(start, verb):
    client = await start(synced=False)
    reply = await client.post(f"/volcano/{verb}", json=volcano_request(waiting(), LOW))
    assert reply.status == 503
    body = volcano_request(waiting(**SYSTEM), GUARDED, running("peer", **SYSTEM), running("unranked", None))
    assert victim_names(await vote(client, body, verb)) == ["guarded"]


async def test_thirty_evictors_in_one_cycle_get_five_from_a_budget_of_five(start):
    pods = [running(f"web-{n}", node=f"n{n}", labels={"app": "web"}) for n in range(30)]
    nodes = [objects.node(f"n{n}", cpu=1) for n in range(30)]
    client = await start([*nodes, *pods, budget("web", 5, desired=25)])
    replies = [await vote(client, volcano_request(waiting(f"job-{n}"), pod)) for n, pod in enumerate(pods)]
    assert [len(reply["victims"]) for reply in replies] == [1] * 5 + [0] * 25


@pytest.mark.parametrize(
    ("victim_job", "allowed"),
    [
        pytest.param({"priority_class": "low"}, 2, id="a lower job"),
        pytest.param({"priority_class": "high"}, 0, id="an equal job, though its pods are lower"),
        pytest.param({"priority_class": "low", "min_member": 2}, 0, id="a gang at its minimum"),
        pytest.param(None, 0, id="a job that the cache lacks"),
    ],
)
async def test_a_request_from_a_real_volcano(start, shared, victim_job, allowed):
    body = json.loads((shared / "samples" / "volcano-preemptable.json").read_bytes())
    manifests = [
        objects.node("n1", cpu=2),
        objects.priority_class("low", 10),
        objects.priority_class("high", 1000),
        objects.pod_group("high", priority_class="high"),
        *([objects.pod_group("low", **victim_job)] if victim_job else []),
        *({"apiVersion": "v1", "kind": "Pod"} | each["Pod"] for each in body["evictees"]),
    ]
    client = await start(manifests, policy={"preemptionPolicy": {"default": "Keep"}})
    assert await vote(client, body) == {"status": 1 if allowed else -1, "victims": body["evictees"][:allowed]}

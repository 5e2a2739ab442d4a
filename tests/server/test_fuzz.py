"""Valid requests, damaged at random, never get a 500 from either service. Set EXAMPLES for a longer run."""

import asyncio
import copy
import json
import os
from collections import Counter
from functools import partial

import pytest
from aiohttp.test_utils import RawTestServer, TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox import objects
from tests.support.admission import review
from tests.support.clusters import (
    MARKED,
    budget,
    cluster_of,
    held,
    plan_for,
    put,
    reasons,
    running,
    waiting,
    wanted,
    with_metadata,
)
from tests.support.services import context_of
from webhook.server.decide.decisions import decision_service
from webhook.server.decide.sidecar import Limits
from webhook.server.serve.admission import admission_service

EXAMPLES = int(os.environ.get("EXAMPLES", "150"))
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
TERM = {"matchExpressions": [{"key": "zone", "operator": "NotIn", "values": ["1"]}]}
AMOUNTS = {"requests": {"cpu": "1"}, "limits": {"memory": "1Gi"}}
GROUP = objects.pod_group("gang", priority_class="high", queue="q")
SPEC = {
    "affinity": {
        "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [TERM]}},
        "podAntiAffinity": {REQUIRED: [{"labelSelector": TERM, "namespaces": ["a"]}]},
    },
    "initContainers": [
        {"name": "side", "restartPolicy": "Always", "resources": AMOUNTS, "ports": [{"hostPort": 80}]}
    ],
    "overhead": {"cpu": "1m"},
    "resources": AMOUNTS,
    "tolerations": [{"operator": "Exists"}],
    "volumes": [{"name": "a", "emptyDir": {}}],
}
POD = with_metadata(
    waiting(labels={"koordinator.sh/priority-class": "koord-mid"}, **objects.member_of(GROUP), **SPEC),
    ownerReferences=[{"kind": "Job", "name": "a", "controller": True}],
)
VICTIM = running(
    "victim",
    cpu=2,
    labels={"app": "web"},
    status={"containerStatuses": [{"name": "main", "resources": AMOUNTS}]},
)
HELD = held("held", pods=[running("owner")], spec={"ttl": "900000h", "expires": "2200-01-01T00:00:00Z"})
QUOTA = objects.quota("scoped", classes=["high"])
QUOTA["spec"]["scopes"] = ["CrossNamespacePodAffinity"]
CLUSTER = (
    objects.node("n1", cpu=3, taints=[{"key": "a", "effect": "NoSchedule"}]),
    objects.priority_class("high", 1000),
    budget("web", 1),
    QUOTA,
    GROUP,
    POD,
    VICTIM,
    HELD,
    running("owner"),
)
REF = {"kind": "Pod", "namespace": "default", "name": "victim"}
VOLCANO = {"evictor": {"Pod": POD}, "evictees": [{"UID": "victim"}, {"UID": "owner"}]}
REQUESTS = {
    "pod admission": ("/mutate", review(POD | {"spec": objects.pod_spec(**SPEC)})),
    "Reservation admission": ("/mutate", review(wanted(priority=None, labels=MARKED, priority_class="high"))),
    "verdicts": ("/v1/preemptible", {"preemptor": POD, "victims": [REF, VICTIM, HELD, GROUP]}),
    "a pod's plan": ("/v1/plan", {"preemptor": POD}),
    "a Reservation's plan": ("/v1/plan", {"preemptor": wanted(**SPEC)}),
    "a group's plan": ("/v1/plan", {"preemptor": GROUP}),
    "victims by UID": (
        "/kube-scheduler/preempt",
        {"Pod": POD, "NodeNameToMetaVictims": {"n1": {"Pods": [{"UID": "victim"}], "NumPDBViolations": 0}}},
    ),
    "whole victims": (
        "/kube-scheduler/preempt",
        {"Pod": POD, "NodeNameToVictims": {"n1": {"Pods": [VICTIM]}}},
    ),
    "Volcano's preempt": ("/volcano/preemptable", VOLCANO),
    "Volcano's reclaim": ("/volcano/reclaimable", VOLCANO),
}
AWKWARD = [
    *(None, True, 0, -1, 2**31, 2**64, 10**400, 1e308, 0.5, [], {}, [None], [{}], {"": None}),
    *(
        "",
        "\0",
        "\ud800",
        "x" * 300,
        "-1",
        "1e999",
        "Pod",
        "PodGroup",
        "Reservation",
        "Available",
        "Gt",
        "high",
    ),
    *(
        "0001-01-01T00:00:00+23:59",
        "9999-12-31T23:59:59-23:59",
        "2026-01-01T00:00:00",
        "system-node-critical",
    ),
]
VALUES = st.sampled_from(AWKWARD) | st.text(max_size=5) | st.integers()
SPLICES = st.sampled_from(
    [b"", b"\xff", b'"', b"\\", b"[" * 2000, b'"a":' + b"[" * 2000 + b"]" * 2000 + b","]
)


def places(value):
    """Every container in it, with each of its keys."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


@st.composite
def damaged(draw, original):
    body = json.loads(json.dumps(original))
    for _ in range(draw(st.integers(1, 3))):
        if not body:
            break
        found = list(places(body))
        parent, key = found[draw(st.integers(0, len(found) - 1))]
        match draw(st.sampled_from(["replace", "replace", "delete", "move"])):
            case "replace":
                parent[key] = copy.deepcopy(draw(VALUES))
            case "delete":
                del parent[key]
            case "move":
                source, name = found[draw(st.integers(0, len(found) - 1))]
                parent[key] = copy.deepcopy(source[name])
    return body


@st.composite
def spliced(draw, original):
    text = json.dumps(original).encode()
    starts = [position + 1 for position, byte in enumerate(text) if byte in b'{"']
    start = draw(st.sampled_from(starts))
    return text[:start] + draw(SPLICES) + text[start + draw(st.sampled_from([0, 0, 1, len(text)])) :]


@pytest.mark.parametrize(("path", "valid"), REQUESTS.values(), ids=REQUESTS)
def test_no_request_is_an_internal_error(path, valid):
    # A busy machine is no fault.
    service = (
        admission_service
        if path == "/mutate"
        else partial(decision_service, limits=Limits(extender_seconds=600))
    )
    statuses = Counter()

    async def start():
        client = TestClient(RawTestServer(service(context_of(*CLUSTER)).handler))
        await client.start_server()
        return client

    async def post(body):
        async with client.post(path, data=body) as reply:
            return reply.status, await reply.text()

    @settings(max_examples=EXAMPLES)
    @given(damaged(valid).map(lambda body: json.dumps(body).encode()) | spliced(valid))
    def check(body):
        status, text = runner.run(post(body))
        statuses[status] += 1
        assert status in (200, 400, 404), text

    with asyncio.Runner() as runner:
        client = runner.run(start())
        try:
            assert runner.run(post(json.dumps(valid).encode()))[0] == 200
            check()
        finally:
            runner.run(client.close())
    assert statuses[200] > 0 < statuses[400]


@pytest.mark.parametrize(
    "original", CLUSTER[:-1], ids=lambda each: f"{each['kind']} {each['metadata']['name']}"
)
def test_no_object_in_the_cluster_stops_the_answers(original):
    """The API server vouches for an object's identity and its encoding, and for nothing else in a CRD."""
    rest = {key: original[key] for key in original.keys() - {"apiVersion", "kind", "metadata"}}
    rest = dict(sorted(rest.items()))

    @settings(max_examples=EXAMPLES // 3)
    @given(damaged(rest).filter(lambda parts: "\\ud800" not in json.dumps(parts)))
    def check(parts):
        cluster = put(cluster_of(*CLUSTER), {key: original[key] for key in original.keys() - rest} | parts)
        for preemptor in (POD, GROUP, wanted("new")):
            assert plan_for(cluster, preemptor).message
            assert len(reasons(cluster, preemptor, VICTIM, HELD, GROUP)) == 3

    check()


async def test_bad_utf8_in_a_part_that_is_parsed_late_is_a_400(aiohttp_client):
    client = await aiohttp_client(RawTestServer(admission_service(context_of(*CLUSTER)).handler))
    body = json.dumps(REQUESTS["pod admission"][1]).encode().replace(b"zone", b"\xff")
    reply = await client.post("/mutate", data=body)
    assert (reply.status, "spec.affinity" in await reply.text()) == (400, True)

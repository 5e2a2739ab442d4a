"""`/v1/preemptible` and `/v1/plan` on the wire."""

import pytest
from aiohttp.test_utils import RawTestServer

from sandbox import objects
from tests.support.clusters import PROTECTED, held, running, waiting, wanted, with_metadata
from tests.support.services import context_of
from webhook.server.decide.decisions import decision_service
from webhook.server.decide.sidecar import Limits

FOREVER = {"ttl": "0s"}
GANG = objects.pod_group("gang")
CLUSTER = (
    objects.node("n1", cpu=3),
    running("low"),
    running("guarded", labels=PROTECTED),
    held("spare", spec=FOREVER),
    waiting(),
    GANG,
    waiting("member", **objects.member_of(GANG)),
    objects.pod_group("twin"),
    objects.pod_group("twin", api_version=objects.KOORDINATOR),
)


def ref(name, kind="Pod", **more):
    return {"kind": kind, "namespace": "" if kind == "Reservation" else "default", "name": name, **more}


@pytest.fixture
def context():
    return context_of(*CLUSTER)


@pytest.fixture
async def post(aiohttp_client, context):
    client = await aiohttp_client(RawTestServer(decision_service(context).handler))

    async def send(path, body):
        reply = await client.post(path, **{"data" if isinstance(body, bytes) else "json": body})
        return reply.status, await reply.json()

    return send


async def test_verdicts_come_in_the_order_asked_and_are_counted(post, context):
    victims = [ref("guarded"), {"kind": "Pod", "name": "low"}]
    status, body = await post("/v1/preemptible", {"preemptor": ref("preemptor"), "victims": victims})
    assert status == 200
    assert [each.pop("message")[:15] for each in body["verdicts"]] == ["Pod default/gua", "Pod default/low"]
    assert body == {
        "verdicts": [
            {"victim": ref("guarded"), "preemptible": False, "reason": "Protected"},
            {"victim": ref("low"), "preemptible": True, "reason": "LowerPriority"},
        ]
    }
    assert context.registry.get_sample_value("podrank_verdicts_total", {"reason": "Protected"}) == 1


async def test_a_plan(post):
    assert await post("/v1/plan", {"preemptor": ref("preemptor")}) == (
        200,
        {
            "feasible": True,
            "message": "There is room after 1 eviction.",
            "placements": [{"preemptor": ref("preemptor"), "node": "n1", "victims": [ref("low")]}],
            "blocked": {"Protected": 1},
            "excluded": {},
            "unchecked": [],
        },
    )


@pytest.mark.parametrize(
    ("preemptor", "victims"),
    [
        pytest.param(waiting("new"), [ref("low")], id="a pod"),
        pytest.param(wanted("new"), [ref("spare", "Reservation")], id="a Reservation"),
        pytest.param(
            objects.pod_group("gang", priority_class="system-node-critical"), [ref("low")], id="a group"
        ),
    ],
)
async def test_a_whole_object_need_not_be_in_the_cluster(post, preemptor, victims):
    _, body = await post("/v1/plan", {"preemptor": preemptor})
    assert body["placements"][0]["victims"] == victims


async def test_api_version_tells_namesakes_apart(post):
    status, _ = await post("/v1/plan", {"preemptor": ref("twin", "PodGroup", apiVersion=objects.VOLCANO)})
    assert status == 200


def against(*victims):
    return {"preemptor": ref("preemptor"), "victims": list(victims)}


CROWDED = held("crowded", pods=[running(f"owner-{number}") for number in range(5001)])


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        pytest.param(
            against(ref("low"), ref("ghost")), 404, "victims[1]: Pod default/ghost", id="unknown pod"
        ),
        pytest.param(
            against(ref("ghost", "Reservation")), 404, "Reservation ghost", id="unknown Reservation"
        ),
        pytest.param(
            {"preemptor": ref("ghost", "PodGroup"), "victims": []},
            404,
            "preemptor: PodGroup default/ghost",
            id="unknown group",
        ),
        pytest.param(b"", 400, "truncated", id="empty"),
        pytest.param(b"preemptor: x", 400, "malformed", id="not JSON"),
        pytest.param(b'{"preemptor": {"kind": "Pod", "name": "\xff"}}', 400, "UTF-8", id="not UTF-8"),
        pytest.param(b'{"preemptor": {"spec": ' + b"[" * 100_000, 400, "nested too deeply", id="deep"),
        pytest.param({"victims": []}, 400, "`preemptor`", id="no preemptor"),
        pytest.param({"preemptor": ref("low"), "victim": []}, 400, "`victim`", id="a misspelt field"),
        pytest.param(against(ref("low", "Job")), 400, "victims[0].kind", id="another kind"),
        pytest.param(against({"kind": "Pod"}), 400, "victims[0]: give `name`", id="no name"),
        pytest.param(against(ref("x" * 254)), 400, "victims[0].name", id="a long name"),
        pytest.param(against(running("x" * 254)), 400, "`metadata.name`", id="a long name in a whole object"),
        pytest.param(against(ref("twin", "PodGroup")), 400, "say which with apiVersion", id="namesakes"),
        pytest.param(against(GANG | {"apiVersion": "v1"}), 400, "`apiVersion`", id="no such PodGroup API"),
        pytest.param(against(running("a") | {"name": "b"}), 400, "under `metadata`", id="both forms at once"),
        pytest.param(against(running("a", cpu="lots")), 400, "victims[0]: cpu: 'lots'", id="a bad quantity"),
        pytest.param(against(running("a", "high")), 400, "spec.priority", id="a bad priority"),
        pytest.param(against(held("r") | {"spec": {}}), 400, "spec.template", id="no template"),
        pytest.param(against(*[ref("low")] * 10_001), 400, "10000", id="too many victims"),
        pytest.param(against(CROWDED, CROWDED), 400, "over 10000 pods", id="too many owners"),
        pytest.param(
            against(with_metadata(GANG, labels={"a": "x" * 3 * 2**20})),
            400,
            "3 MiB",
            id="too large an object",
        ),
    ],
)
async def test_bad_input_is_named(post, body, status, named):
    got, reply = await post("/v1/preemptible", body)
    assert (got, named in reply["error"]) == (status, True), reply


@pytest.mark.parametrize(
    ("limits", "preemptor", "status", "says"),
    [
        (Limits(group_pods=0), ref("gang", "PodGroup"), 400, "has 1 pods; a plan takes at most 0"),
        (Limits(query_bytes=10), ref("preemptor"), 413, "larger than"),
        (Limits(plan_seconds=0, concurrent_plans=0), ref("preemptor"), 503, "no plan was worked out"),
    ],
)
async def test_the_limits_of_a_plan(aiohttp_client, context, limits, preemptor, status, says):
    client = await aiohttp_client(RawTestServer(decision_service(context, limits).handler))
    reply = await client.post("/v1/plan", json={"preemptor": preemptor})
    assert (reply.status, says in await reply.text()) == (status, True)


async def test_a_manifest_with_a_mistyped_class_is_not_ranked_as_if_it_had_none(post):
    assert await post("/v1/plan", {"preemptor": objects.pod("trial", priority_class="hihg")}) == (
        404,
        {"error": "preemptor: PriorityClass hihg was not found"},
    )

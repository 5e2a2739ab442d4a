"""The list-and-watch loop against a scripted server, for the faults that a real one will not show on cue."""

import asyncio
import json
import sys
import time
from dataclasses import replace

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from sandbox import objects
from tests.support.watching import QUICK, eventually, following, write_kubeconfig
from webhook.cluster.api import connect
from webhook.cluster.listing import Paging
from webhook.cluster.nesting import decode_any_depth
from webhook.cluster.pacing import TURN_SECONDS
from webhook.cluster.watch import Watches
from webhook.model.kinds import ALL_KINDS, NAMESPACES, PODS, RESERVATIONS
from webhook.model.store import Store

PATIENT = replace(QUICK, watch_seconds=600, grace=600, paging=Paging(first_retry=0.01, tries=3))
HANG = object()


class Script:
    """Each list or watch takes the next answer of its queue, and waits if there is none yet."""

    def __init__(self):
        self.lists, self.watches = asyncio.Queue(), asyncio.Queue()
        self.watched_from, self.tokens, self.listed, self.paths = [], [], [], []
        self.probe_status = 200

    def will_list(self, *items, version="1", more=""):
        body = {"metadata": {"resourceVersion": version, "continue": more}, "items": items}
        self.lists.put_nowait(web.json_response(body))

    def will_send(self, *lines):
        self.watches.put_nowait(lines)

    async def handle(self, request):
        self.tokens.append(request.headers.get("Authorization"))
        self.paths.append(request.path)
        if request.query.get("fieldSelector"):
            return web.json_response({}, status=self.probe_status)
        if "watch" not in request.query:
            self.listed.append((request.query.get("continue"), time.monotonic()))
            return await self.lists.get()
        self.watched_from.append(request.query["resourceVersion"])
        answer = await self.watches.get()
        if isinstance(answer, web.Response):
            return answer
        stream = web.StreamResponse()
        await stream.prepare(request)
        for line in answer:
            await (asyncio.Event().wait() if line is HANG else stream.write(line))
        return stream


def event(kind, body, version="2"):
    body = body | {"metadata": body.get("metadata", {}) | {"resourceVersion": version}}
    return json.dumps({"type": kind, "object": body}).encode() + b"\n"


def failure(code):
    return event("ERROR", {"kind": "Status", "code": code, "message": "as scripted"})


def names(watch):
    return sorted(record.name for record in watch.table)


@pytest.fixture
def script():
    return Script()


@pytest.fixture
async def kubeconfig_with(aiohttp_raw_server, script, tmp_path):
    server = await aiohttp_raw_server(script.handle)
    return lambda token: write_kubeconfig(tmp_path, {"server": f"http://{server.host}:{server.port}"}, token)


@pytest.fixture
async def api(kubeconfig_with):
    async with connect(kubeconfig_with("old")) as connected:
        yield connected


A, B, C = (objects.namespace(name) for name in "abc")


async def test_it_is_synced_only_after_the_last_page(api, script):
    script.will_list(A, more="page-2")
    async with following(api, NAMESPACES, PATIENT) as watch:
        await eventually(lambda: names(watch) == ["a"])
        assert (watch.synced, watch.fresh) == (False, False)
        script.will_list(B, version="7")
        await eventually(lambda: script.watched_from == ["7"])
        assert (names(watch), watch.synced, watch.fresh) == (["a", "b"], True, True)


async def test_an_expired_page_starts_the_list_again(api, script):
    script.will_list(A, more="page-2")
    script.lists.put_nowait(web.json_response({"message": "too old"}, status=410))
    script.will_list(B)
    async with following(api, NAMESPACES, PATIENT) as watch:
        await eventually(lambda: watch.synced)
        assert names(watch) == ["b"]


async def test_it_resumes_from_the_last_event_or_bookmark(api, script):
    script.will_list(A)
    script.will_send(event("ADDED", B, "2"), event("DELETED", A, "3"))
    script.will_send(event("BOOKMARK", {}, "9"))
    async with following(api, NAMESPACES, PATIENT) as watch:
        await eventually(lambda: script.watched_from == ["1", "3", "9"])
        assert (names(watch), watch.lists, watch.failures) == (["b"], 1, 0)


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(lambda: [failure(410)], id="410 inside a 200"),
        pytest.param(lambda: web.Response(status=410), id="410"),
        pytest.param(lambda: [failure(504)], id="a version from before a restore"),
        pytest.param(lambda: [b"<html>\n"], id="not JSON"),
    ],
)
async def test_a_relist_drops_what_was_deleted_in_the_gap(api, script, answer):
    script.will_list(A, B)
    script.watches.put_nowait(answer())
    script.will_list(B, C, version="8")
    async with following(api, NAMESPACES, PATIENT) as watch:
        await eventually(lambda: script.watched_from == ["1", "8"])
        assert names(watch) == ["b", "c"]


@pytest.mark.parametrize("status", [403, 429, 503])
async def test_other_errors_are_retried_without_a_relist(api, script, status):
    script.will_list(A)
    script.watches.put_nowait(web.Response(status=status, text="plain text"))
    script.will_send(event("ADDED", B), HANG)
    async with following(api, NAMESPACES, PATIENT) as watch:
        await eventually(lambda: names(watch) == ["a", "b"])
        assert (watch.lists, watch.failures) == (1, 1)


async def test_a_silent_watch_goes_stale_and_is_replaced(api, script):
    script.will_list(A)
    script.will_send(HANG)
    async with following(
        api, NAMESPACES, replace(QUICK, watch_seconds=0, catch_up_seconds=0, grace=0.3)
    ) as watch:
        await eventually(lambda: len(script.watched_from) > 1)
        assert (watch.synced, watch.fresh, watch.lists) == (True, False, 1)


async def test_a_410_makes_the_table_stale_at_once(api, script):
    script.will_list(A)
    async with following(api, NAMESPACES, PATIENT) as watch:
        await eventually(lambda: watch.fresh)
        script.will_send(failure(410))
        await eventually(lambda: watch.lists == 2)
        assert not watch.fresh


async def test_watches_that_open_and_end_well_do_not_keep_a_table_fresh(api, script):
    script.will_list(A)
    script.probe_status = 504
    for _ in range(1000):
        script.will_send()
    async with following(
        api, NAMESPACES, replace(QUICK, watch_seconds=0, catch_up_seconds=0, grace=1)
    ) as watch:
        await eventually(lambda: watch.synced and not watch.fresh)
        script.probe_status = 200
        await eventually(lambda: watch.fresh)
        assert watch.lists == 1


async def test_changes_still_arrive_while_consistent_reads_fail(api, script):
    script.will_list(A)
    script.probe_status = 429
    script.will_send()
    script.will_send(event("ADDED", B))
    async with following(api, NAMESPACES, PATIENT) as watch:
        await eventually(lambda: names(watch) == ["a", "b"] and watch.failures)


async def test_after_a_gap_the_table_is_stale_until_a_watch_has_run_its_course(api, script):
    script.will_list(A)
    script.probe_status = 403
    script.will_send()
    async with following(api, NAMESPACES, replace(PATIENT, catch_up_seconds=0, grace=1)) as watch:
        await eventually(lambda: watch.synced and not watch.fresh)
        script.probe_status = 200
        script.will_send(event("ADDED", B), HANG)
        await eventually(lambda: names(watch) == ["a", "b"])
        assert not watch.fresh


@pytest.mark.parametrize("status", [429, 500, 504])
async def test_only_the_page_that_failed_is_asked_for_again(api, script, status):
    script.will_list(A, more="page-2")
    script.lists.put_nowait(web.Response(status=status))
    script.will_list(B)
    async with following(api, NAMESPACES, PATIENT) as watch:
        await eventually(lambda: watch.synced)
        assert ([token for token, _ in script.listed], names(watch)) == (
            ["", "page-2", "page-2"],
            ["a", "b"],
        )


async def test_a_page_that_keeps_failing_ends_the_list(api, script):
    script.will_list(A, more="page-2")
    for _ in range(PATIENT.paging.tries):
        script.lists.put_nowait(web.Response(status=500))
    script.will_list(B)
    async with following(api, NAMESPACES, PATIENT) as watch:
        await eventually(lambda: watch.synced)
        assert (watch.lists, names(watch)) == (2, ["b"])


@pytest.mark.parametrize("status", [429, 503])
async def test_retry_after_is_heeded(api, script, status):
    script.lists.put_nowait(web.Response(status=status, headers={"Retry-After": "1"}))
    script.will_list(A)
    async with following(api, NAMESPACES, PATIENT) as watch:
        await eventually(lambda: watch.synced)
        [(_, refused_at), (_, again_at)] = script.listed
        assert again_at - refused_at > 0.99


async def test_the_newest_version_that_is_served_is_used_and_may_change(api, script):
    kind = replace(RESERVATIONS, api_version="a.test/v2", older_versions=("a.test/v1",))
    script.lists.put_nowait(web.Response(status=404))
    script.will_list(objects.reservation("old"))
    script.watches.put_nowait(web.Response(status=404))
    script.will_list(objects.reservation("new"))
    async with following(api, kind, PATIENT) as watch:
        await eventually(lambda: len(script.watched_from) == 2)
        assert [path.split("/")[3] for path in script.paths] == ["v2", "v1", "v1", "v2", "v2"]
        assert (names(watch), watch.failures) == (["new"], 0)


async def test_an_optional_kind_is_unknown_while_it_cannot_be_read_and_stops_nothing(api, script):
    kind = replace(RESERVATIONS, optional=True)
    script.lists.put_nowait(web.Response(status=403))
    async with following(api, kind, replace(PATIENT, grace=1)) as watch:
        await eventually(lambda: watch.failures)
        assert not watch.table.known
        script.lists.put_nowait(web.Response(status=404))
        await eventually(lambda: watch.table.known)
        await eventually(lambda: not watch.table.known)


async def test_only_required_kinds_make_the_cache_unusable(api):
    optional = [kind for kind in ALL_KINDS if kind.optional]
    assert Watches(api, Store(), [*optional, PODS]).unusable() == "the cache has not synced yet: pods"
    assert optional
    assert Watches(api, Store(), optional).unusable() is None


async def test_a_run_of_dear_events_gives_way_after_each(api, script):
    """What waits for the event loop, as a request would, runs between any two of them."""
    order = []

    def dear_listener(_old, _new):
        order.append("object")
        asyncio.get_running_loop().call_soon(order.append, "other work")
        time.sleep(TURN_SECONDS)

    script.will_send(b"".join(event("ADDED", objects.namespace(f"watched-{n}")) for n in range(5)), HANG)
    async with following(api, NAMESPACES, PATIENT) as watch:
        watch.table.subscribe(dear_listener)
        script.will_list(*(objects.namespace(f"listed-{n}") for n in range(5)))
        await eventually(lambda: len(order) == 20)
        assert order == ["object", "other work"] * 10


async def test_a_rotated_token_is_read_again(api, script, kubeconfig_with):
    kubeconfig_with("new")
    script.lists.put_nowait(web.Response(status=401))
    script.will_list(A)
    async with following(api, NAMESPACES, PATIENT) as watch:
        await eventually(lambda: watch.synced)
        assert script.tokens[:2] == ["Bearer old", "Bearer new"]


async def test_a_crd_may_come_and_go(api, script):
    script.lists.put_nowait(web.Response(status=404))
    async with following(api, RESERVATIONS, PATIENT) as watch:
        await eventually(lambda: watch.fresh)
        script.will_list(objects.reservation("r"))
        await eventually(lambda: names(watch) == ["r"])
        script.watches.put_nowait(web.Response(status=404))
        script.lists.put_nowait(web.Response(status=404))
        await eventually(lambda: names(watch) == [])
        assert (watch.fresh, watch.failures) == (True, 0)


async def test_odd_objects_stop_nothing(api, script):
    huge = objects.pod("huge", annotations={"blob": "x" * 5_000_000})
    deep = event("ADDED", objects.pod("deep", extra="HERE")).replace(b'"HERE"', b"[" * 10**5 + b"]" * 10**5)
    script.will_list(objects.pod("bad-quantity", cpu="lots"), objects.pod("bad-type", priority="high"))
    script.will_send(
        event("ADDED", huge), deep, event("ADDED", objects.ref("Pod", "no-spec", "default")), HANG
    )
    async with following(api, PODS, PATIENT) as watch:
        await eventually(lambda: len(watch.table) == 5)
        assert sorted(pod.name for pod in watch.table if not pod.parse_error) == ["deep", "huge"]
        assert watch.failures == 0


async def test_no_depth_near_pythons_limit_breaks_the_watch(api, script):
    depths = range(sys.getrecursionlimit() - 150, sys.getrecursionlimit())
    events = [
        event("ADDED", objects.pod(f"p{depth}", extra="HERE")).replace(b'"HERE"', b"[" * depth + b"]" * depth)
        for depth in depths
    ]
    script.will_list()
    script.will_send(*events, HANG)
    async with following(api, PODS, PATIENT) as watch:
        await eventually(lambda: len(watch.table) == len(depths) or watch.failures)
        assert (watch.failures, [pod.name for pod in watch.table if pod.parse_error]) == (0, [])


@given(st.text('[]{}"\\a'), st.text('[]{}"\\a'))
def test_brackets_in_strings_do_not_count_as_nesting(before, after):
    deep = "[" * 20_000 + json.dumps(after) + "]" * 20_000
    body = f"[{json.dumps(before)}, {deep}, {json.dumps(after)}]"
    first, _, last = decode_any_depth(json.loads, body.encode())
    assert (first, last) == (before, after)

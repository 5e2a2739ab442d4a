"""The list-and-watch loop against a scripted server, for the faults that a real one will not show on cue."""

import asyncio
import json
import sys
from dataclasses import replace

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from sandbox import objects
from tests.support.watching import QUICK, eventually, following, write_kubeconfig
from webhook.cluster.api import connect
from webhook.cluster.nesting import decode_any_depth
from webhook.model.kinds import NAMESPACES, PODS, RESERVATIONS

PATIENT = replace(QUICK, watch_seconds=600, grace=600)
HANG = object()


class Script:
    """Each list or watch takes the next answer of its queue, and waits if there is none yet."""

    def __init__(self):
        self.lists, self.watches = asyncio.Queue(), asyncio.Queue()
        self.watched_from, self.tokens = [], []

    def will_list(self, *items, version="1", more=""):
        body = {"metadata": {"resourceVersion": version, "continue": more}, "items": items}
        self.lists.put_nowait(web.json_response(body))

    def will_send(self, *lines):
        self.watches.put_nowait(lines)

    async def handle(self, request):
        self.tokens.append(request.headers.get("Authorization"))
        if "watch" not in request.query:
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
    async with following(api, NAMESPACES, replace(QUICK, watch_seconds=0, grace=0.3)) as watch:
        await eventually(lambda: len(script.watched_from) > 1)
        assert (watch.synced, watch.fresh, watch.lists) == (True, False, 1)


async def test_a_410_does_not_make_an_old_cache_look_fresh(api, script):
    script.will_list(A)
    async with following(api, NAMESPACES, replace(PATIENT, grace=0.5)) as watch:
        await eventually(lambda: watch.synced and not watch.fresh)
        script.will_send(failure(410))
        await eventually(lambda: watch.lists == 2)
        assert not watch.fresh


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

"""Events as a real API server stores them."""

import asyncio

import pytest

from sandbox.proxy import Proxy
from tests.support.watching import eventually
from webhook.cluster.api import connect
from webhook.cluster.event_queue import EventLimits
from webhook.cluster.events import Events, ObjectRef

AT_ONCE = EventLimits(repeat_seconds=0)


@pytest.fixture
async def api(control_plane):
    async with connect(control_plane.kubeconfig) as connected:
        yield connected


@pytest.fixture
def pod(new_namespace):
    return ObjectRef("v1", "Pod", new_namespace(), "a" * 199 + "." + "b" * 53, "uid")


def stored(kube, namespace):
    return kube.call("GET", f"/api/v1/namespaces/{namespace}/events")["items"]


async def test_a_series_is_one_event_even_across_an_expiry_and_replicas(api, kube, pod):
    async def say(events, message):
        events.emit(pod, "Reason", message, "Warning", {"podrank.io/node": "n1"})
        await events.flush()
        [event] = stored(kube, pod.namespace)
        assert event["metadata"]["annotations"] == {"podrank.io/node": "n1"}
        return event["message"], event["count"]

    events = Events(api, AT_ONCE)
    assert await say(events, "x" * 5000) == ("x" * 1024, 1)
    assert await say(events, "changed") == ("changed", 2)
    kube.call("DELETE", f"/api/v1/namespaces/{pod.namespace}/events")
    assert await say(events, "after it expired") == ("after it expired", 1)
    assert await say(Events(api), "from the next leader") == ("from the next leader", 1)


async def test_other_annotations_make_another_event(api, kube, pod):
    events = Events(api, AT_ONCE)
    for preemption in ("first", "second"):
        events.emit(pod, "Preempting", "why", "Normal", {"podrank.io/preemption": preemption})
        await events.flush()

    assert len(stored(kube, pod.namespace)) == 2


async def test_a_burst_emitted_once_outlives_an_outage(control_plane, kube):
    with Proxy(control_plane.port) as link:
        link.refusing = True
        async with connect(control_plane.write_kubeconfig("link", server=link.url)) as api:
            events = Events(api, AT_ONCE)
            events.emit(ObjectRef("v1", "Pod", "deleted-namespace", "web", "uid"), "Reason", "why", "Normal")
            for number in range(300):
                events.emit(
                    ObjectRef("a.test/v1", "Global", "", f"g{number}", "uid"), "Burst", "why", "Normal"
                )
            await events.flush()
            link.refusing = False
            writer = asyncio.create_task(events.write())
            await eventually(
                lambda: sum(each["reason"] == "Burst" for each in stored(kube, "default")) == 300
            )
            writer.cancel()
            await asyncio.wait([writer])


async def test_what_waits_is_written_at_exit(api, kube, pod):
    events = Events(api)
    writer = asyncio.create_task(events.write())
    await asyncio.sleep(0)

    writer.cancel()
    events.emit(pod, "Reason", "last words", "Normal")
    await asyncio.wait([writer])

    assert [each["message"] for each in stored(kube, pod.namespace)] == ["last words"]


async def test_events_that_give_way_are_still_written_at_exit(api, kube, pod):
    events = Events(api, EventLimits(slow_writes_per_second=1e-6), clock=lambda: 0)
    for reason in ("First", "Second", "Third"):
        events.emit(pod, reason, "why", "Normal")
    events.give_way()

    writer = asyncio.create_task(events.write())
    await eventually(lambda: stored(kube, pod.namespace))
    assert [each["reason"] for each in stored(kube, pod.namespace)] == ["First"]
    writer.cancel()
    await asyncio.wait([writer])

    assert len(stored(kube, pod.namespace)) == 3


async def test_a_large_backlog_of_events_does_not_give_way(api, kube, pod):
    events = Events(api, EventLimits(slow_writes_per_second=1e-6, put_off=3), clock=lambda: 0)
    for reason in ("First", "Second", "Third"):
        events.emit(pod, reason, "why", "Normal")
    events.give_way()

    await asyncio.wait_for(events.flush(), 60)

    assert len(stored(kube, pod.namespace)) == 3

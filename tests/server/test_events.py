import asyncio
from types import SimpleNamespace

import pytest

from tests.support.clusters import read, waiting, wanted
from webhook.cluster import events as module
from webhook.cluster.errors import ClusterError
from webhook.cluster.events import BACKLOG, PER_SECOND, REPEAT_SECONDS, Events

POD = read(waiting(namespace="shop"))


class Recorder:
    """Stands in for the API, the clock and the pause between writes."""

    def __init__(self, monkeypatch):
        self.now, self.calls, self.failures, self.pauses = 0, [], [], []
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: self.now, time_ns=lambda: 255))
        monkeypatch.setattr(module, "asyncio", SimpleNamespace(Queue=asyncio.Queue, sleep=self.pause))
        self.events = Events(self)

    async def pause(self, seconds):
        self.pauses.append(seconds)

    async def call(self, method, path, body, **_):
        self.calls.append((method, path, body))
        if self.failures:
            raise ClusterError("refused", self.failures.pop())

    async def emit(self, *subjects, message="why", after=0):
        """The calls that follow."""
        self.now, self.calls = self.now + after, []
        for subject in subjects:
            self.events.emit(subject, "Reason", message, "Warning")
        writer = asyncio.create_task(self.events.write())
        await asyncio.sleep(0)
        assert writer.cancel()
        return self.calls


@pytest.fixture
def recorder(monkeypatch):
    return Recorder(monkeypatch)


async def test_an_event_goes_to_its_subjects_namespace_or_to_default(recorder):
    calls = await recorder.emit(POD, read(wanted("reserved")))
    assert [(path, body["involvedObject"]["kind"]) for _, path, body in calls] == [
        ("/api/v1/namespaces/shop/events", "Pod"),
        ("/api/v1/namespaces/default/events", "Reservation"),
    ]


async def test_a_repeat_waits_a_minute_and_then_raises_the_count(recorder):
    assert len(await recorder.emit(POD, POD)) == 1
    assert await recorder.emit(POD, after=REPEAT_SECONDS - 1) == []
    [(method, path, body)] = await recorder.emit(POD, after=1)
    assert (method, path, body["count"]) == ("PATCH", "/api/v1/namespaces/shop/events/preemptor.ff", 2)


async def test_a_new_message_or_an_expired_event_starts_afresh(recorder):
    await recorder.emit(POD)
    [(method, _, body)] = await recorder.emit(POD, message="other", after=REPEAT_SECONDS)
    assert (method, body["message"]) == ("POST", "other")
    recorder.failures = [404]
    calls = await recorder.emit(POD, after=REPEAT_SECONDS)
    assert [(method, body["count"]) for method, _, body in calls] == [("PATCH", 2), ("POST", 1)]


async def test_a_flood_is_paced_and_bounded_and_what_was_dropped_may_come_again(recorder):
    pods = [read(waiting(f"pod-{n}")) for n in range(BACKLOG + 10)]
    assert len(await recorder.emit(*pods)) == BACKLOG
    assert recorder.pauses == [1 / PER_SECOND] * BACKLOG
    assert len(await recorder.emit(*pods)) == 10


async def test_a_refused_write_does_not_stop_the_next(recorder):
    recorder.failures = [403]
    assert len(await recorder.emit(POD, read(waiting("second")))) == 2


async def test_long_names_and_messages_are_cut_to_what_the_api_takes(recorder):
    [(_, _, body)] = await recorder.emit(read(waiting("a" * 199 + "." + "b" * 53)), message="x" * 5000)
    assert (body["metadata"]["name"], len(body["message"])) == ("a" * 199 + ".ff", 1024)

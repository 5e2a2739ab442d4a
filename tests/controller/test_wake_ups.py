"""A waiting pod is looked at again when it has to be. The tests play the API server and the scheduler."""

import asyncio
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from prometheus_client import CollectorRegistry

from sandbox import objects
from tests.support.clusters import NOW, PROTECTED, cluster_of, drop, put, running, waiting
from webhook.controller.outcome import Outcome
from webhook.controller.pods import PodController
from webhook.controller.reports import Reports
from webhook.policy.schema import Policy
from webhook.preemption import Breaker

PATIENCE_SECONDS = 20
"""Under the minute after which every pod is looked at anyway."""
TURNED_DOWN = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
GUARDED = running("low", labels=PROTECTED)


def unschedulable(name="p", priority=100, **options):
    return waiting(name, priority, preemptionPolicy="Never", status=TURNED_DOWN, **options)


def member(name, priority=100, gang="g", minimum="2"):
    labels, annotations = {"podrank.io/gang": gang}, {"podrank.io/gang-minimum": minimum}
    return unschedulable(name, priority, labels=labels, annotations=annotations)


LOOKED_AT_LAST = member("last", 1, "incomplete", "9")
"""Once it has no plan, every look that was due before it came has been taken."""


class Scene:
    """A controller whose actions show in the store at once, and end when `may_finish` is set."""

    def __init__(self, manifests, cpu):
        self.cache = cluster_of(objects.node("n1", cpu=cpu), *manifests, preempt_for=["default-scheduler"])
        self.registry, self.nominated, self.evicted = CollectorRegistry(), [], []
        self.may_finish, self.told = asyncio.Event(), set()
        self.may_finish.set()
        events = SimpleNamespace(emit=lambda about, reason, *_: self.told.add((about.name, reason)))
        reports = Reports(events, self.registry, lambda: NOW)
        self.controller = PodController(self.cache, self, reports, Breaker(), lambda: NOW)

    def start(self, decision):
        for pod in decision.nominees:
            self.cache.store.pods.put(pod)
            self.nominated.append((pod.name, pod.nominated_node))
        for victim in decision.victims:
            self.cache.store.pods.put(replace(victim.pod, leaves_at=NOW + 60))
            self.evicted.append(victim.uid)
        return self._finish()

    async def _finish(self):
        await self.may_finish.wait()
        return Outcome.DONE

    def bind(self, *names):
        for name in names:
            self.cache.store.pods.put(replace(self.cache.pods[name], node="n1", recorded_plan=None))

    def count(self, state):
        return self.registry.get_sample_value("podrank_preemptors_waiting", {"state": state})


async def until(condition):
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@pytest.fixture
async def start():
    tasks = []

    def started(*manifests, cpu=1):
        scene = Scene(manifests, cpu)
        tasks.append(asyncio.create_task(scene.controller.serve()))
        return scene

    yield started
    for task in tasks:
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task


async def test_the_highest_gets_the_one_victim(start):
    scene = start(unschedulable("lower", 50), unschedulable("higher"), running("low"))
    await until(lambda: ("lower", "PreemptionRefused") in scene.told)
    assert (scene.nominated, scene.evicted) == ([("higher", "n1")], ["low"])


async def test_when_a_guard_is_lifted_as_many_alike_pods_are_served_as_can_be(start):
    scene = start(*map(unschedulable, "pqr"), running("low", labels=PROTECTED, cpu=2), cpu=2)
    await until(lambda: scene.count("NoPlan") == 3)
    put(scene.cache, running("low", cpu=2))
    await until(lambda: scene.count("Preempting") == 2)
    assert (scene.count("NoPlan"), scene.evicted) == (1, ["low"])


async def test_a_pod_whose_namespace_is_seen_late(start):
    scene = start(unschedulable(namespace="late"), unschedulable("huge", cpu=9), running("low"))
    await until(lambda: scene.count("NoPlan") == 1)
    put(scene.cache, objects.namespace("late"))
    await until(lambda: scene.nominated == [("p", "n1")])


async def test_a_nomination_is_cleared_when_its_node_goes(start):
    scene = start(unschedulable(), running("low"))
    await until(lambda: scene.evicted)
    drop(scene.cache, objects.node("n1"))
    await until(lambda: scene.nominated == [("p", "n1"), ("p", "")])


async def test_pods_that_are_deleted_or_no_longer_served_are_forgotten(start):
    scene = start(*(unschedulable(f"p{n}") for n in range(100)), GUARDED)
    await until(lambda: scene.count("NoPlan") == 100)
    drop(scene.cache, unschedulable("p7"))
    assert scene.count("NoPlan") == 99
    scene.cache.use(Policy(mode="Audit"))
    scene.controller.look_at_all()
    await until(lambda: scene.count("NoPlan") == 0)


async def test_a_gangs_pod_beyond_the_minimum_is_served_once_the_others_are_bound(start):
    victims = [running(name) for name in "abc"]
    scene = start(*map(member, "xyz"), *victims, cpu=3)
    await until(lambda: len(scene.evicted) == 2)
    put(scene.cache, LOOKED_AT_LAST)
    await until(lambda: scene.count("NoPlan") == 1)
    drop(scene.cache, *map(running, scene.evicted))
    scene.bind("x", "y")
    await until(lambda: ("z", "n1") in scene.nominated)


async def test_a_gangs_pod_that_comes_during_the_others_evictions_is_not_lost(start):
    scene = start(member("x"), member("y"), *(running(name) for name in "abc"), cpu=3)
    scene.may_finish.clear()
    await until(lambda: len(scene.evicted) == 2)
    put(scene.cache, member("z"), LOOKED_AT_LAST)
    await until(lambda: scene.count("NoPlan") == 1)
    drop(scene.cache, *map(running, scene.evicted))
    scene.bind("x", "y")
    scene.may_finish.set()
    await until(lambda: ("z", "n1") in scene.nominated)

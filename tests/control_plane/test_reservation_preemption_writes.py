"""No write lands on a cluster that has moved on from the cache."""

import asyncio
import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import yaml
from prometheus_client import CollectorRegistry

from sandbox import objects
from sandbox.crds import reservation_crd
from tests.support.clusters import PROTECTED, cluster_of, read
from tests.support.reserving import Scene
from tests.support.watching import eventually
from webhook.cluster.api import connect
from webhook.cluster.events import Events
from webhook.controller.client import Client
from webhook.controller.executor import Executor
from webhook.controller.leader import Leader
from webhook.controller.reports import Reports
from webhook.preemption import (
    ASSUMED_SECONDS,
    Breaker,
    Decision,
    Delete,
    DryRun,
    Evict,
    State,
    Tolerate,
    finish,
)
from webhook.preemption.reconcile.carry_on import marks

EVICT = {"reservations": {"action": "Evict"}}


@pytest.fixture
def scene(kube, new_namespace):
    kube.install_crds([reservation_crd()])
    scene = Scene(kube, new_namespace())
    yield scene
    scene.clear()


@pytest.fixture
async def api(control_plane):
    async with connect(control_plane.kubeconfig) as connected:
        yield connected


def cached(scene, kube):
    """A cache that has the cluster as it is now, and hears nothing more."""
    stored = (each for kind in ("Namespace", "Node", "Pod", "Reservation") for each in kube.list(kind))
    return cluster_of(*stored, policy=EVICT)


def reports(registry=None):
    return Reports(Events(None), registry or CollectorRegistry(), time.time)


async def take(api, cache, *actions, objection=lambda: None):
    """For the Reservation `high`, if the cache has one. Returns the outcome."""
    preemptors = tuple(cache.preemptor(each) for each in cache.store.reservations if each.name == "high")
    executor = Executor(
        Client(api, SimpleNamespace(writing=nullcontext), objection), cache, reports(), time.time
    )
    return await executor.start(Decision(preemptors, State.PREEMPTING, None, actions))


def evicting(scene, cache, name):
    victims = (cache.victim(cache.store.pods.get(name, scene.namespace)),)
    return DryRun(victims), Evict(victims)


async def test_a_later_pod_of_the_same_name_is_not_evicted(scene, kube, api):
    scene.hold("low", 1)
    cache = cached(scene, kube)
    dry_run, evict = evicting(scene, cache, "low-0")
    kube.delete(scene.pod("low-0"))
    kube.mark_running(kube.create(objects.pod("low-0", scene.namespace, node="low")))

    assert [await take(api, cache, evict), await take(api, cache, dry_run, evict)] == ["outdated", "done"]
    assert scene.staying() == {"low-0"}


async def test_a_pod_that_has_just_been_protected_is_not_evicted(scene, kube, api):
    scene.hold("low", 1)
    cache = cached(scene, kube)
    kube.patch(scene.pod("low-0"), {"metadata": {"labels": PROTECTED}})

    assert await take(api, cache, *evicting(scene, cache, "low-0")) == "outdated"
    assert (scene.staying(), cache.assumptions.evicted) == ({"low-0"}, {})


async def test_a_victim_stays_taken_for_as_long_as_its_eviction_waits(scene, kube, api):
    scene.hold("low", 1)
    cache, taken = cached(scene, kube), []

    def much_later():
        finish(cache.refresh(time.time() + 2 * ASSUMED_SECONDS))
        taken.append(len(cache.assumptions.evicted))

    assert await take(api, cache, *evicting(scene, cache, "low-0"), objection=much_later) == "done"
    much_later()

    assert taken == [1, 1, 0]


async def test_a_gangs_surplus_is_counted_on_the_api_server(scene, kube, api):
    scene.hold("low", 1, owners=3, pod_labels={"podrank.io/gang": "g"})
    for number in range(3):
        kube.patch(
            scene.pod(f"low-{number}"), {"metadata": {"annotations": {"podrank.io/gang-minimum": "2"}}}
        )
    cache = cached(scene, kube)
    assert await take(api, cache, evicting(scene, cache, "low-0")[0]) == "done"
    kube.delete(scene.pod("low-2"))

    assert await take(api, cache, *evicting(scene, cache, "low-0")) == "outdated"
    assert scene.staying() == {"low-0", "low-1"}


async def test_a_later_reservation_of_the_same_name_is_not_touched(scene, kube, api):
    old, _ = read(scene.hold("low", 1, owners=0)), scene.want()
    cache = cached(scene, kube)
    for kind in ("Reservation", "Node"):
        kube.delete(objects.ref(kind, "low"))
    new = scene.hold("low", 1, owners=0)

    assert [await take(api, cache, each) for each in (marks(old, "high"), Delete(old))] == ["outdated"] * 2
    assert scene.reservation("low") == new


async def test_nothing_is_done_for_a_preemptor_that_has_been_placed(scene, kube, api):
    low, _ = scene.hold("low", 1, owners=0), scene.want()
    cache, old = cached(scene, kube), read(low)
    scene.place("high", "elsewhere")

    assert [await take(api, cache, each) for each in (marks(old, "high"), Delete(old))] == ["outdated"] * 2
    assert scene.reservation("low") == low


async def test_an_owner_that_the_cache_has_missed_stops_the_deletion(scene, kube, api):
    delete, _ = Delete(read(scene.hold("low", 1))), scene.want()
    cache = cached(scene, kube)
    assert await take(api, cache, delete) == "outdated"

    kube.delete(scene.pod("low-0"))

    assert (await take(api, cache, delete), scene.reservations()) == ("done", {"high"})


async def test_an_objection_stops_the_write(scene, kube, api):
    delete, _ = Delete(read(scene.hold("low", 1, owners=0))), scene.want()

    assert await take(api, cached(scene, kube), delete, objection=lambda: "no Lease") == "outdated"
    assert scene.reservations() == {"high", "low"}


async def test_a_leader_whose_cache_goes_stale_steps_down(scene, kube, api):
    scene.want()
    registry, cache = CollectorRegistry(), SimpleNamespace(problem=None)
    leader = Leader(
        api, cached(scene, kube), reports(), Breaker(), lambda: cache.problem, time.time, "", registry
    )
    contending = asyncio.create_task(leader.contend())
    try:
        await eventually(lambda: registry.get_sample_value("podrank_leader"))
        cache.problem = "the cache is stale: pods"
        await eventually(lambda: not registry.get_sample_value("podrank_leader"))
    finally:
        contending.cancel()
        await asyncio.wait([contending])


async def test_koordinators_own_schema_keeps_the_marks_and_the_toleration(scene, kube, api, shared):
    kube.delete(reservation_crd())
    await eventually(lambda: kube.find(reservation_crd()) is None)
    kube.install_crds([yaml.safe_load((shared / "samples" / "koordinator-reservation-crd.yaml").read_text())])
    low, high = scene.hold("low", 1), read(scene.want())

    await take(api, cached(scene, kube), marks(read(low), high.uid, close=True))
    assert not read(scene.reservation("low")).takes_owners
    await take(api, cached(scene, kube), marks(read(scene.reservation("low")), None), Tolerate(high))

    assert read(scene.reservation("low")) == read(low)
    assert read(scene.reservation("high")).template.placement.tolerations == (high.own_toleration,)

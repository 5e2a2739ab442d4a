"""The chart's sidecar when its leader dies, and beside a scheduler that does not do its part."""

import itertools

import pytest

from sandbox import objects
from sandbox.api_proxy import ApiProxy
from sandbox.cluster import Cluster
from sandbox.waiting import wait_for
from tests.support.history import name_of
from tests.support.preempting import PREEMPTS, PROTECTED, Scene, on

CARELESS = "careless-scheduler"
FRUITLESS_IN_A_ROW = 10
MOST_WRITES = 12


@pytest.fixture(scope="module")
def cluster(control_plane):
    with Cluster(control_plane, {"decide": {"preemptFor": ["default-scheduler", CARELESS]}}) as cluster:
        yield cluster


def fill_two_nodes(scene):
    """Either will do, for two evictions. One victim is under two budgets, so it is deleted directly."""
    for node in ("left", "right"):
        scene.node(node, cpu=2)
        scene.occupy(f"{node}-plain", node)
        scene.occupy(f"{node}-budgeted", node, labels={"app": "twice"})
    for name in ("one", "other"):
        scene.budget("twice", keeps=0, spares=2, name=name)
    scene.wait_until_running()
    scene.cluster.kubelet.stops_in = lambda: 1


def assert_landed_for_two_evictions(scene, preemptor):
    node = scene.wait_until_bound(preemptor)
    assert scene.evicted() == {f"{node}-plain", f"{node}-budgeted"}
    assert scene.nominated() == set()


def start_proxied_leader(scene, last_write=None):
    proxy = scene.enter_context(ApiProxy(scene.cluster.control_plane))
    leader = scene.start_leader(proxy.port)
    proxy.last_write, proxy.on_cut_off = last_write, leader.popen.kill
    return leader, proxy


def test_killing_the_leader_after_each_write_in_turn_costs_nothing(cluster):
    for last_write in range(1, MOST_WRITES):
        with Scene(cluster) as scene:
            fill_two_nodes(scene)
            leader, proxy = start_proxied_leader(scene, last_write)
            preemptor = scene.preemptor("preemptor", cpu=2)
            wait_for(lambda: leader.popen.poll() or scene.node_of(preemptor), "the write")  # noqa: B023
            print(*proxy.writes, sep="\n")
            if not (survived := leader.popen.poll() is None):
                scene.free_lease()
                scene.start_leader()
            assert_landed_for_two_evictions(scene, preemptor)
        if survived:
            break
    assert survived
    assert last_write > 4, "a nomination, an eviction, a condition and a deletion"


@pytest.mark.parametrize("timeout", ["before", "after"])
def test_an_eviction_that_times_out_is_retried_or_reported(cluster, timeout):
    with Scene(cluster) as scene:
        victims = {name: scene.occupy(name, scene.node(name)) for name in ("left", "right")}
        scene.wait_until_running()
        leader, proxy = start_proxied_leader(scene)
        proxy.timeouts = [timeout]

        node = scene.wait_until_bound(scene.preemptor("preemptor"))

        scene.wait_until_told(victims[node], "Preempted")
        assert (scene.evicted(), leader.metric("podrank_evictions_total"), proxy.timeouts) == ({node}, 1, [])


def test_nobody_is_evicted_if_free_room_is_taken_just_before_the_nomination(cluster):
    def slip_in():
        proxy.before_write = lambda: None
        known = leader.metric("podrank_cache_objects", resource="pods")
        scene.occupy("quick", "half-full", labels=PROTECTED)
        wait_for(lambda: leader.metric("podrank_cache_objects", resource="pods") > known, "the cache")

    with Scene(cluster) as scene:
        scene.occupy("low", scene.node("half-full", cpu=2))
        scene.wait_until_running()
        leader, proxy = start_proxied_leader(scene)
        proxy.before_write = slip_in

        scene.wait_until_told(scene.preemptor("preemptor", cpu=2), "PreemptionRefused")

        assert (scene.evicted(), scene.nominated()) == (set(), set())


def test_nobody_is_evicted_on_the_strength_of_another_plan_that_is_then_given_up(cluster, kube):
    def overtake():
        proxy.before_write = lambda: None
        scene.preemptor("large", cpu=2)
        wait_for(lambda: "large" in scene.nominated(), "the second plan")
        kube.patch(lowest, {"metadata": {"labels": PROTECTED}})
        kube.delete(small)

    with Scene(cluster) as scene:
        lowest = scene.occupy("lowest", scene.node("shared", cpu=2), labels={"podrank.io/tier": "koord-free"})
        scene.occupy("low", "shared")
        scene.wait_until_running()
        _, proxy = start_proxied_leader(scene)
        proxy.before_write = overtake
        small = objects.pod("small", scene.home, cpu=1, labels=PREEMPTS | {"podrank.io/tier": "koord-mid"})
        kube.create(small)

        scene.wait_until_told(objects.pod("large"), "PreemptionRefused")

        assert scene.evicted() == set()


def test_a_standby_takes_over_by_itself_and_clears_a_nomination_whose_node_has_gone(cluster):
    with Scene(cluster) as scene:
        fill_two_nodes(scene)
        scene.occupy("stranded", scene.node("doomed"))
        leader, _ = start_proxied_leader(scene)
        scene.start_sidecar()
        cluster.kubelet.stops_in = lambda: 600
        scene.preemptor("unlucky", **on("doomed"))
        wait_for(lambda: scene.evicted() == {"stranded"}, "the first eviction")
        assert scene.nominated() == {"unlucky"}

        leader.kill()
        cluster.kubelet.stops_in = lambda: 0
        scene.kube.delete(objects.node("doomed"))
        node = scene.wait_until_bound(scene.preemptor("preemptor", cpu=2))

        wait_for(lambda: not scene.nominated(), "the nomination to be cleared")
        assert scene.evicted() == {"stranded", f"{node}-plain", f"{node}-budgeted"}


def test_beside_a_scheduler_that_ignores_nominations_evictions_stop(cluster, kube):
    """This test is that scheduler: it gives each victim's room to another low pod."""
    unschedulable = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    unschedulable["message"] = "0/1 nodes are available: 1 Insufficient cpu."

    def turned_away(name, namespace):
        scene.occupy(f"{name}-victim", scene.node(name))
        pod = scene.preemptor(name, namespace, schedulerName=CARELESS, **on(name))
        return kube.patch_status(pod, {"conditions": [unschedulable]})

    with Scene(cluster) as scene:
        leader = scene.start_leader()
        tenants = itertools.cycle([scene.namespace() for _ in range(4)])
        victims = set()
        for n in range(FRUITLESS_IN_A_ROW):
            preemptor = turned_away(f"p{n}", next(tenants))
            victims.add(f"p{n}-victim")
            wait_for(lambda: not scene.pods(fields=f"spec.nodeName=p{n}"), "the victim to go")  # noqa: B023
            scene.occupy(f"p{n}-usurper", name_of(preemptor))
            wait_for(lambda: leader.metric("podrank_fruitless_plans_total") == n + 1, "the count")  # noqa: B023
            if n == 0:
                scene.wait_until_told(preemptor, "PreemptionCoolingDown")

        scene.wait_until_told(turned_away("late", scene.namespace()), "PreemptionPaused")
        wait_for(lambda: not scene.nominated(), "the nominations to be cleared")
        assert scene.evicted() == victims
        assert leader.metric("podrank_evictions_paused") == 1

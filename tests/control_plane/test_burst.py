"""Thirty preemptors at once, against thirty pods of which five may go."""

import pytest

from sandbox import objects
from sandbox.crds import all_crds
from sandbox.proxy import Proxy
from sandbox.waiting import wait_for
from tests.support.scheduling import install_classes

PODS, SPARE = 30, 5
WEB = {"app": "web"}
LINGER = {"terminationGracePeriodSeconds": 600}


@pytest.fixture(scope="module", autouse=True)
def cluster(control_plane, kube):
    kube.install_crds(all_crds())
    install_classes(kube)
    control_plane.start_controllers("disruption")


def under_budget(stage, namespace, pods=PODS, spare=SPARE, **options):
    victims = [stage.occupy(f"victim-{n}", namespace, labels=WEB, **options) for n in range(pods)]
    budget = stage.kube.create(objects.pdb("web", namespace, selector=WEB, min_available=pods - spare))
    stage.wait_for_budget(budget, spare)
    return victims


def in_gang(stage, namespace, **options):
    gang = objects.pod_group(
        "gang", namespace, min_member=PODS - SPARE, api_version=objects.SCHEDULER_PLUGINS
    )
    stage.kube.create(gang)
    return [stage.occupy(f"victim-{n}", namespace, **objects.member_of(gang), **options) for n in range(PODS)]


def start_sidecar_behind_proxy(stage):
    proxy = stage.enter_context(Proxy(stage.control_plane.port))
    stage.start_sidecar(kubeconfig=stage.control_plane.write_kubeconfig("late", server=proxy.url))
    return proxy


@pytest.mark.parametrize(
    ("limited", "options", "delay"),
    [
        pytest.param(under_budget, {}, 0, id="a budget"),
        pytest.param(under_budget, LINGER, 0, id="a budget, victims linger"),
        pytest.param(under_budget, {}, 0.5, id="a budget, the watch is late"),
        pytest.param(under_budget, LINGER, 0.5, id="a budget, victims linger and the watch is late"),
        pytest.param(in_gang, {}, 0.5, id="a gang, the watch is late"),
        pytest.param(in_gang, LINGER, 0.5, id="a gang, victims linger and the watch is late"),
    ],
)
def test_a_burst_takes_exactly_what_can_be_spared(stage, new_namespace, limited, options, delay):
    namespace = new_namespace()
    victims = limited(stage, namespace, **options)
    for n in range(PODS):
        stage.preemptor(f"preemptor-{n}", namespace)
    start_sidecar_behind_proxy(stage).delay = delay
    stage.start_scheduler()

    def settled():
        """Every preemptor has had its answer, and the scheduler has evicted what it was allowed to."""
        decisions = stage.decisions()
        allowed = {victim.rpartition("/")[2] for decision in decisions for victim in decision["victims"]}
        refused = {decision["preemptor"] for decision in decisions if decision["outcome"] == "refused"}
        assert len(allowed) <= SPARE
        return len(refused) >= PODS - SPARE and len(allowed) == SPARE and stage.evicted(*victims) == allowed

    wait_for(settled, "the burst to end")
    assert len(stage.evicted(*victims)) == SPARE


@pytest.mark.parametrize("limited", [under_budget, in_gang])
def test_without_the_extender_it_takes_them_all(stage, new_namespace, limited):
    namespace = new_namespace()
    victims = limited(stage, namespace, **LINGER)
    for n in range(PODS):
        stage.preemptor(f"preemptor-{n}", namespace)
    stage.start_scheduler(extender=False)
    wait_for(lambda: len(stage.evicted(*victims)) == PODS, "every pod to be evicted")


def test_a_preemptor_that_loses_its_room_cannot_spend_the_budget_twice(stage, kube, new_namespace):
    namespace = new_namespace()
    victims = under_budget(stage, namespace, pods=2, spare=1, **LINGER)
    preemptor = stage.preemptor("preemptor", namespace)
    start_sidecar_behind_proxy(stage).paused = True
    stage.start_scheduler()
    node = wait_for(lambda: kube.get(preemptor)["status"].get("nominatedNodeName"), "a nomination")
    wait_for(lambda: stage.evicted(*victims), "the first eviction")

    stage.occupy("usurper", namespace, node, priority_class="top")
    kube.delete(objects.ref("Pod", node, namespace), grace=0)

    # On a very slow machine the cache goes stale first, which stops the preemptor too.
    def turned_away():
        assert stage.evicted(*victims) == {node}
        return stage.decisions()[-1]["outcome"] == "refused" or "the cache is stale" in stage.sidecar.log()

    wait_for(turned_away, "the second answer")

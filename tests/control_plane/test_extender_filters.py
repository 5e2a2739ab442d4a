"""A pod with hard constraints gets a legal victim when kube-scheduler has offered a protected one."""

import pytest

from sandbox import objects, storage
from tests.support.clusters import MAY_PREEMPT, PROTECTED
from tests.support.scheduling import install_classes

ZONE = "topology.kubernetes.io/zone"
WEB = {"app": "web"}


@pytest.fixture(scope="module", autouse=True)
def classes(kube):
    install_classes(kube)


def zone(kube, name, cpu):
    kube.create(objects.node(name, cpu=cpu, labels={ZONE: name}))


def preempt(stage, namespace, pods, cpu=1, **spec):
    """The node that the preemptor gets, and who went for it."""
    labels = MAY_PREEMPT | WEB
    preemptor = objects.pod("preemptor", namespace, cpu=cpu, labels=labels, priority_class="high", **spec)
    stored = stage.kube.create(preemptor)
    sidecar = stage.start_sidecar()
    stage.start_scheduler(ignorable=False)
    node = stage.wait_until_bound(stored)
    assert sidecar.metric("podrank_extender_requests_total", outcome="replaced") >= 1
    return node, stage.evicted(*pods)


def test_a_zone_spread_takes_another_replica_and_not_the_lowest_pod(stage, kube, new_namespace):
    namespace = new_namespace()
    zone(kube, "a", cpu=3)
    zone(kube, "b", cpu=1)
    pods = [
        stage.occupy("guarded", namespace, "a", labels=WEB | PROTECTED),
        stage.occupy("replica", namespace, "a", labels=WEB, priority_class="middle"),
        stage.occupy("unrelated", namespace, "a"),
        stage.occupy("important", namespace, "b", labels=WEB, priority_class="top"),
    ]
    spread = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": WEB},
    }
    assert preempt(stage, namespace, pods, topologySpreadConstraints=[spread]) == ("a", {"replica"})


def test_an_anti_affinity_takes_the_pod_that_it_names_and_an_allowed_neighbour(stage, kube, new_namespace):
    namespace = new_namespace()
    zone(kube, "a", cpu=4)
    pods = [
        stage.occupy("guarded", namespace, "a", labels=PROTECTED),
        stage.occupy("plain", namespace, "a", priority_class="middle"),
        stage.occupy("replica", namespace, "a", labels=WEB, priority_class="middle"),
        stage.occupy("important", namespace, "a", priority_class="top"),
    ]
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": WEB}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    assert preempt(stage, namespace, pods, cpu=2, affinity=affinity) == ("a", {"replica", "plain"})


def test_a_zonal_volume_takes_a_victim_in_its_zone_and_not_the_lowest_pod(stage, kube, new_namespace):
    namespace = new_namespace()
    zone(kube, "a", cpu=2)
    zone(kube, "b", cpu=1)
    kube.create_all(*storage.bound_pair("data", namespace, nodes=storage.nodes_labelled(ZONE, "a")))
    pods = [
        stage.occupy("guarded", namespace, "a", labels=PROTECTED),
        stage.occupy("plain", namespace, "a", priority_class="middle"),
        stage.occupy("elsewhere", namespace, "b"),
    ]
    assert preempt(stage, namespace, pods, volumes=storage.mounting("data")) == ("a", {"plain"})

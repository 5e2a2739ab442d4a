from unittest.mock import patch

import pytest

from sandbox import objects
from tests.support.clusters import (
    NOW,
    cluster_of,
    drop,
    held,
    plan_for,
    put,
    read,
    running,
    waiting,
    wanted,
    with_metadata,
)
from webhook.preemption.reservations.displace import State, agenda
from webhook.preemption.searching.search import finish

WEB = {"app": "web"}


def loner(key):
    """Fills n1, and keeps `app: web` pods out of n1's domain."""
    term = {"labelSelector": {"matchLabels": WEB}, "topologyKey": key}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return running("loner", 500, "n1", affinity=affinity)


def two_nodes(*manifests):
    nodes = [objects.node(name, cpu=1, labels={"zone": "a", "rack": name}) for name in ("n1", "n2")]
    return cluster_of(*nodes, *manifests)


@pytest.mark.parametrize(
    ("key", "preemptor", "unchecked"),
    [
        pytest.param("zone", waiting(labels=WEB), ("podAntiAffinity",), id="the same domain"),
        pytest.param("rack", waiting(labels=WEB), (), id="another domain"),
        pytest.param("no-such-label", waiting(labels=WEB), (), id="no domain"),
        pytest.param("zone", waiting(), (), id="other labels"),
        pytest.param("zone", waiting(namespace="other", labels=WEB), (), id="another namespace"),
    ],
)
def test_another_pods_anti_affinity_is_in_play_only_where_it_reaches(key, preemptor, unchecked):
    found = plan_for(two_nodes(loner(key)), preemptor)

    assert (found.placements[0].node, found.unchecked) == ("n2", unchecked)


def test_it_leaves_with_its_pod():
    cluster = drop(two_nodes(loner("zone")), loner("zone"))

    assert plan_for(cluster, waiting(labels=WEB)).unchecked == ()


def test_its_domains_follow_pods_and_node_labels():
    cluster, web = two_nodes(loner("rack")), read(waiting(labels=WEB))
    second = with_metadata(loner("rack"), name="second", uid="second")
    second["spec"]["nodeName"] = "n2"

    assert not cluster.unchecked(web, "n2")
    assert put(cluster, second).unchecked(web, "n2")
    assert not drop(cluster, second).unchecked(web, "n2")
    assert put(cluster, objects.node("n1", labels={"rack": "n2"})).unchecked(web, "n2")


def test_asking_about_every_node_reads_a_terms_nodes_once():
    names = [f"n{number}" for number in range(100)]
    cluster = cluster_of(*(objects.node(name, labels={"rack": name}) for name in names))
    for name in names[:50]:
        pod = with_metadata(loner("rack"), name=name, uid=name)
        pod["spec"]["nodeName"] = name
        put(cluster, pod)
    web = read(waiting(labels=WEB))

    with patch.object(cluster.store.nodes, "get", wraps=cluster.store.nodes.get) as get:
        assert [name for name in names if cluster.unchecked(web, name)] == names[:50]

    assert get.call_count < 2 * len(names)


@pytest.mark.parametrize(("key", "state"), [("zone", State.UNCHECKED), ("rack", State.PLANNED)])
def test_a_reservation_preempts_only_beyond_its_reach(key, state):
    cluster = two_nodes(loner(key), held("spare", node="n2"), wanted(template_labels=WEB))

    assert [case.state for case in finish(agenda(cluster, NOW)).cases] == [state]

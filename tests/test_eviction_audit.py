"""The soak's checker finds each kind of fault that it is trusted to find."""

from dataclasses import replace

import pytest

from sandbox import objects
from tests.support.eviction_audit import Audit, Facts

NOW = 2_000_000_000
FACTS = Facts({"shop", "patient"}, {"patient": 10**10}, {"web": 1}, 1, {"node-1": "a"})
GANG = {"labels": {"podrank.io/gang": "pair"}, "annotations": {"podrank.io/gang-minimum": "2"}}


def seen(name, namespace="shop", change="MODIFIED", **options):
    pod = objects.pod(name, namespace, cpu=1, **options)
    pod["metadata"]["uid"] = name
    return NOW, change, pod


def victim(name="victim", node="node-1", priority=1, **options):
    return seen(name, node=node, priority=priority, status=objects.running_status(), **options)


def preemptor(nominated=None, node=None):
    labels = {"podrank.io/preemption-policy": "PreemptLowerPriority"}
    return seen("preemptor", priority=5, labels=labels, node=node, status={"nominatedNodeName": nominated})


def preemption(*afterwards, **options):
    gone = victim(change="DELETED", **options)
    return Audit(FACTS, [victim(**options), preemptor("node-1"), gone, *afterwards])


def test_a_sound_preemption_passes():
    audit = preemption(preemptor(node="node-1"))
    assert (audit.wrongful, audit.outcomes(), audit.left_waiting(NOW)) == ([], [("victim", "bound")], [])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"priority": 5}, "no higher preemptor"),
        ({"node": "node-2"}, "no higher preemptor"),
        ({"namespace": "outside"}, "not opted in"),
        ({"namespace": "patient"}, "minimum runtime"),
        ({"labels": {"podrank.io/preemptible": "false"}}, "protected"),
        ({"labels": {"app": "web"}}, "budget"),
    ],
)
def test_a_wrongful_eviction_is_found(options, words):
    [complaint] = preemption(**options).wrongful
    assert words in complaint


def test_a_gang_goes_whole_or_not_at_all():
    first = [victim("partner", "node-2", **GANG), victim(**GANG), preemptor("node-1")]
    first.append(victim(change="DELETED", **GANG))
    assert Audit(FACTS, first).wrongful == ["victim broke its gang, and the rest stayed"]
    assert Audit(FACTS, [*first, victim("partner", "node-2", change="DELETED", **GANG)]).wrongful == []


@pytest.mark.parametrize(("priority", "outcome"), [(5, "fruitless"), (6, "a higher pod took the room")])
def test_lost_room_is_fruitless_unless_a_higher_pod_took_it(priority, outcome):
    assert preemption(victim("other", priority=priority), preemptor()).outcomes() == [("victim", outcome)]


def test_a_node_that_is_lost_afterwards_is_no_excuse():
    changes = [victim(), preemptor("node-1"), victim(change="DELETED"), preemptor()]
    assert Audit(replace(FACTS, lost_nodes={"node-1": NOW + 1}), changes).outcomes() == [
        ("victim", "fruitless")
    ]


@pytest.mark.parametrize(("labels", "waiting"), [({}, ["preemptor"]), ({"app": "web"}, [])])
def test_a_preemptor_with_a_plan_is_noticed(labels, waiting):
    assert Audit(FACTS, [victim(labels=labels), preemptor()]).left_waiting(NOW) == waiting

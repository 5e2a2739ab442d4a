"""Pods with no plan: how they are grouped, and which changes make them worth another look."""

import pytest

from sandbox import objects
from tests.support.clusters import NOW, PROTECTED, budget, drop, put, running, waiting
from tests.support.reconciling import World
from webhook.controller.changes import Changes
from webhook.controller.unschedulable import Unschedulable

EVERYWHERE = None
GUARDED = running("guarded", labels=PROTECTED)
HIGHER = running("higher", 500, "n2")


def set_aside(*manifests, **policy):
    world = World(waiting("p"), HIGHER, *manifests, nodes=(1, 1), **policy)
    cache, decision = world.cache(), world.decide("p")
    changes, alike = Changes(cache.store), Unschedulable().add(["p", "q"], b"", decision)
    alike.looked_at(decision, changes.tick, NOW, wholly=True)
    return cache, changes, alike


@pytest.mark.parametrize(
    ("change", "nodes"),
    [
        pytest.param(lambda cache: None, [], id="nothing"),
        pytest.param(lambda cache: put(cache, waiting("another")), [], id="another pod waits"),
        pytest.param(lambda cache: put(cache, running("new", cpu=0)), [], id="a pod takes room"),
        pytest.param(lambda cache: put(cache, budget("web", 1)), [], id="a budget that is not in the way"),
        pytest.param(lambda cache: drop(cache, HIGHER), ["n2"], id="a pod goes"),
        pytest.param(lambda cache: put(cache, running("guarded")), ["n1"], id="a guard is lifted"),
        pytest.param(lambda cache: put(cache, objects.node("n3")), ["n3"], id="a node comes"),
        pytest.param(lambda cache: put(cache, objects.priority_class("c", 1)), EVERYWHERE, id="a class"),
        pytest.param(
            lambda cache: drop(cache, objects.node("n2"), HIGHER), [], id="a node goes before its pod"
        ),
    ],
)
def test_where_to_look_after(change, nodes):
    cache, changes, alike = set_aside(GUARDED)
    change(cache)
    found = alike.where_to_look(changes, NOW)
    assert (found if found is None else list(found)) == nodes


def test_a_budget_that_is_in_the_way_is_followed():
    cache, changes, alike = set_aside(running("web-1", labels={"app": "web"}), budget("web", 0))
    put(cache, budget("web", 1))
    assert alike.where_to_look(changes, NOW) is EVERYWHERE


@pytest.mark.parametrize(("victim", "seconds"), [(running("young", age=50), 10), (GUARDED, 60)])
def test_with_no_change_it_waits_for_a_minimum_runtime_or_a_minute(victim, seconds):
    _, changes, alike = set_aside(victim, victims={"minRuntime": "1m"})
    assert alike.where_to_look(changes, NOW + seconds - 1) == ()
    assert alike.where_to_look(changes, NOW + seconds) is EVERYWHERE


def test_all_are_told_again_each_minute_however_often_the_first_is_looked_at():
    _, changes, alike = set_aside(GUARDED)
    told = []
    for seconds in (0, 30, 60):
        alike.looked_at(alike.decision, changes.tick, NOW + seconds, wholly=True)
        told.append(alike.to_tell_again(NOW + seconds))
    assert told == [["p", "q"], [], ["p", "q"]]


def groups(*names):
    """One for each name, in the namespace of its first letter."""
    unschedulable = Unschedulable()
    for name in names:
        unschedulable.add([name], name.encode(), World(waiting(name, namespace=name[0], cpu=9)).decide(name))
    return unschedulable


def test_namespaces_take_turns_and_a_short_round_is_resumed():
    unschedulable = groups("a1", "a2", "a3", "b1")
    assert next(unschedulable.in_turns()).key == b"a1"
    assert [each.key for each in unschedulable.in_turns()] == [b"b1", b"a2", b"a3", b"a1"]


def test_a_group_goes_with_its_last_pod_even_during_a_round():
    unschedulable = groups("a1", "b1")
    turns = unschedulable.in_turns()
    next(turns)
    unschedulable.remove("a1")
    unschedulable.remove("b1")
    assert (list(turns), bool(unschedulable), unschedulable.find("a", b"a1")) == ([], False, None)

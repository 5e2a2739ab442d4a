from functools import cache
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox import objects
from tests.support.clusters import (
    NOW,
    PROTECTED,
    budget,
    cluster_of,
    drop,
    held,
    put,
    read,
    running,
    terminating,
    waiting,
)
from webhook.preemption import ASSUMED_SECONDS, Breaker, OfferReviewer, finish

WEB = {"app": "web"}


class Offer(NamedTuple):
    victims: list
    violations: int = 0


def nodes(**cpus):
    return [objects.node(name, cpu=cpu) for name, cpu in cpus.items()]


@cache
def reviewer(cluster):
    return OfferReviewer(cluster, Breaker())


def review(cluster, preemptor, offers, version="1", at=NOW):
    return finish(reviewer(cluster).review(read(preemptor), version, offers, at))


def call(cluster, preemptor, *, version="1", at=NOW, **offers):
    """Returns the node and the victims' names, or None."""
    offered = {node: Offer(uids) for node, uids in offers.items()}
    candidate = review(cluster, preemptor, offered, version, at).candidate
    return candidate and (candidate.node, [victim.uid for victim in candidate.victims])


def guarded(name="guarded", priority=1, node="n1", **options):
    return running(name, priority, node, labels=PROTECTED, **options)


@pytest.mark.parametrize(
    ("manifests", "preemptor", "offers", "expected"),
    [
        pytest.param(
            [*nodes(n1=2), running("a", 1), running("b", 2)],
            waiting(cpu=2),
            {"n1": ["a", "b", "a"]},
            ("n1", ["b", "a"]),
            id="an allowed set passes whole, highest first, each pod once",
        ),
        pytest.param(
            [*nodes(n1=1, n2=1), running("a", 5), running("b", 3, "n2")],
            waiting(),
            {"n1": ["a"], "n2": ["b"]},
            ("n2", ["b"]),
            id="the node with the least important victims wins",
        ),
        pytest.param(
            [*nodes(n1=2, n2=2), guarded(), running("plain"), running("b", 9, "n2", cpu=2)],
            waiting(cpu=2),
            {"n1": ["guarded", "plain"], "n2": ["b"]},
            ("n2", ["b"]),
            id="a set with one guarded pod is never trimmed",
        ),
        pytest.param(
            [*nodes(n1=2), guarded(), running("plain", 5)],
            waiting(),
            {"n1": ["guarded"]},
            ("n1", ["plain"]),
            id="a guarded victim is replaced",
        ),
        pytest.param(
            [*nodes(n1=2, n2=1), running("old", 0), running("batch", 5500), running("mid", 7500, "n2")],
            waiting(priority=9000),
            {"n1": ["old"], "n2": ["mid"]},
            ("n1", ["batch"]),
            id="a replacement can beat another node's offer",
        ),
        pytest.param(
            [*nodes(n1=2), guarded(), running("plain", 5)],
            waiting(schedulingGates=[{"name": "a"}]),
            {"n1": ["guarded"]},
            None,
            id="no replacement under a constraint that is not checked",
        ),
        pytest.param(
            [*nodes(n1=3), guarded(), running("a"), running("plain", 5)],
            waiting(),
            {"n1": ["guarded", "a"]},
            None,
            id="no replacement when the scheduler sees less room than the cache",
        ),
        pytest.param(
            [*nodes(n1=3), guarded(), running("a", 5), running("b", 5)],
            waiting(cpu=2),
            {"n1": ["guarded"]},
            None,
            id="no replacement when the scheduler sees more room than the cache",
        ),
        pytest.param(
            [*nodes(n1=3), guarded(), terminating(running("leaving", 7)), running("plain", 5)],
            waiting(),
            {"n1": ["guarded"]},
            ("n1", ["leaving"]),
            id="a pod that is going anyway is the first replacement",
        ),
        pytest.param(
            [*nodes(n1=2), guarded(), held("reserved")],
            waiting(),
            {"n1": ["guarded"]},
            None,
            id="a Reservation is no replacement, since the scheduler cannot delete one",
        ),
        pytest.param(
            [guarded(), running("plain", 5)],
            waiting(),
            {"n1": ["guarded"]},
            None,
            id="no replacement on a node that the cache lacks",
        ),
        pytest.param(
            [*nodes(n1=1, n2=1, n3=1), running("a"), running("b", node="n2")],
            waiting(),
            {"n1": ["a", "stranger"], "n2": [], "n3": ["b"]},
            None,
            id="an unknown pod, an empty list or a pod from elsewhere drops the node",
        ),
    ],
)
def test_answer(manifests, preemptor, offers, expected):
    cluster = cluster_of(*manifests, policy={"reservations": {"podsMayPreempt": True}})
    assert call(cluster, preemptor, **offers) == expected


def test_a_node_that_breaks_no_preferred_budget_wins():
    pods = [running("a", 1, labels=WEB), running("b", 9, "n2")]
    cluster = cluster_of(*pods, budget("web", 0), policy={"victims": {"disruptionBudgets": "Prefer"}})
    offers = {"n1": Offer(["a"], violations=1), "n2": Offer(["b"])}
    assert review(cluster, waiting(), offers).candidate.node == "n2"


@pytest.fixture
def one_to_spare():
    pods = [running("a", labels=WEB), running("b", node="n2", labels=WEB)]
    return cluster_of(*nodes(n1=1, n2=1), *pods, budget("web", 1, desired=1))


def test_an_assumption_holds_the_budget_until_it_expires(one_to_spare):
    assert call(one_to_spare, waiting("first"), n1=["a"]) == ("n1", ["a"])
    assert len(one_to_spare.assumptions) == 1
    assert call(one_to_spare, waiting("second"), n2=["b"], at=NOW + ASSUMED_SECONDS - 1) is None
    assert call(one_to_spare, waiting("second"), n2=["b"], at=NOW + ASSUMED_SECONDS) == ("n2", ["b"])


def test_a_repeated_call_replaces_its_assumption(one_to_spare):
    assert call(one_to_spare, waiting(), n1=["a"]) == ("n1", ["a"])
    assert call(one_to_spare, waiting(), n2=["b"]) == ("n2", ["b"])
    assert call(one_to_spare, waiting("second"), n1=["a"]) is None


def test_victims_stay_held_if_the_scheduler_may_have_acted(one_to_spare):
    assert call(one_to_spare, waiting(), n1=["a"]) == ("n1", ["a"])
    assert call(one_to_spare, waiting(), version="2", n2=["b"]) is None
    assert call(one_to_spare, waiting(), version="3", n1=["a"], n2=["b"]) == ("n1", ["a"])


def test_an_assumption_outlasts_its_preemptor(one_to_spare):
    put(one_to_spare, waiting("first"))
    call(one_to_spare, waiting("first"), n1=["a"])
    drop(one_to_spare, waiting("first"))
    assert call(one_to_spare, waiting("second"), n2=["b"]) is None


def test_a_replacement_leaves_assumed_room_alone_and_names_no_pod_that_may_be_gone():
    cluster = cluster_of(*nodes(n1=3), guarded(), running("a", 5), running("b", 6))
    assert call(cluster, waiting("first"), n1=["guarded"]) == ("n1", ["a"])
    assert call(cluster, waiting("second"), n1=["guarded"]) == ("n1", ["b"])
    assert call(cluster, waiting("third"), n1=["guarded"]) is None


@given(
    spare=st.integers(0, 6),
    calls=st.lists(st.tuples(st.integers(0, 9), st.sets(st.integers(0, 5), min_size=1)), max_size=25),
)
def test_no_order_of_calls_overdraws_a_budget_while_the_watch_is_late(spare, calls):
    pods = [running(f"p{n}", node=f"n{n}", labels=WEB) for n in range(6)]
    cluster = cluster_of(*pods, budget("web", spare, desired=6 - spare))
    evicted = set()
    for version, (who, offered) in enumerate(calls):
        offers = {f"n{n}": [f"p{n}"] for n in offered if f"p{n}" not in evicted}
        chosen = call(cluster, waiting(f"preemptor-{who}"), version=str(version), **offers)
        assert bool(chosen) == (bool(offers) and len(evicted) < spare)
        evicted.update(chosen[1] if chosen else ())
    assert len(evicted) <= spare


def test_an_offer_that_counts_on_reserved_room_is_not_passed_over():
    pods = running("low", 1), running("high", 9), running("middle", 5, "n2", cpu=2)
    cluster = cluster_of(*nodes(n1=3, n2=2), *pods, held("reserved", 50))
    assert call(cluster, waiting(cpu=2), n1=["low"], n2=["middle"]) == ("n1", ["low"])


def test_a_preemptor_that_does_not_land_waits_twice_as_long_for_each_new_set():
    cluster, at = cluster_of(*nodes(n1=1), running("v0")), NOW
    for number in range(3):
        assert call(cluster, waiting(), version=str(number), at=at, n1=[f"v{number}"])
        put(drop(cluster, running(f"v{number}")), running(f"v{number + 1}"))
        for later in (0, 60 * 2**number - 1):
            assert call(cluster, waiting(), version="again", at=at + later, n1=[f"v{number + 1}"]) is None
        at += 60 * 2**number


def test_it_does_not_wait_if_a_higher_pod_took_its_room():
    cluster = cluster_of(*nodes(n1=1, n2=1), running("a"), running("b", node="n2"))
    assert call(cluster, waiting(), n1=["a"])
    put(drop(cluster, running("a")), running("higher", 500, age=0))
    assert call(cluster, waiting(), version="2", n2=["b"]) == ("n2", ["b"])

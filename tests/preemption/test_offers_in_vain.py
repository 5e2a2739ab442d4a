"""kube-scheduler asks again for a pod that it has already been given victims for."""

from types import SimpleNamespace

from sandbox import objects
from tests.support.clusters import NOW, ago, cluster_of, drop, put, read, running, waiting, with_metadata
from webhook.preemption import Breaker, OfferReviewer, finish


def after_first_answer():
    """`first` was approved on n1. Returns the cluster, and a way to be offered `second` on n2."""
    nodes = objects.node("n1", cpu=1), objects.node("n2", cpu=1)
    cluster = cluster_of(*nodes, waiting(), running("first"), running("second", node="n2"))
    reviewer = OfferReviewer(cluster, Breaker())

    def ask(seconds, node="n2", victim="second"):
        offers = {node: SimpleNamespace(victims=[victim], violations=0)}
        answer = finish(reviewer.review(read(waiting()), str(seconds), offers, NOW + seconds))
        return "approved" if answer.candidate else "refused", answer.fruitless

    assert ask(0, "n1", "first") == ("approved", False)
    return cluster, ask


def test_room_that_a_lower_pod_took_costs_a_minute_and_counts_once():
    cluster, ask = after_first_answer()
    put(drop(cluster, running("first")), running("intruder", age=0))
    assert [ask(1), ask(60), ask(61)] == [("refused", True), ("refused", False), ("approved", False)]


def test_room_that_a_higher_pod_took_costs_nothing():
    cluster, ask = after_first_answer()
    put(drop(cluster, running("first")), running("higher", 500, age=0))
    assert ask(1) == ("approved", False)


def test_a_victim_that_is_still_leaving_is_waited_for_until_it_is_overdue():
    cluster, ask = after_first_answer()
    put(cluster, with_metadata(running("first"), deletionTimestamp=ago(-90)))
    assert [ask(1), ask(119), ask(120)] == [("refused", False), ("refused", False), ("approved", False)]

"""The order in which pods are looked at."""

from tests.support.clusters import read, waiting
from webhook.controller.queue import Queue


def queue_of(*pods):
    queue = Queue()
    for pod in pods:
        queue.add(read(pod))
    return queue


def drained(queue, now=0, busy=()):
    return list(iter(lambda: queue.pop(now, busy), None))


def two_tenants():
    return queue_of(waiting("high", 9, namespace="a"), waiting("low", 1, namespace="b"))


def test_the_highest_comes_first_and_each_comes_once():
    pods = waiting("low", 1), waiting("high", 9, namespace="other"), waiting("middle", 5), waiting("low", 1)
    assert drained(queue_of(*pods)) == ["high", "middle", "low"]


def test_of_several_times_the_earliest_counts():
    queue = Queue()
    for at in (20, 10, 30):
        queue.add(read(waiting("p")), at)
    assert queue.next_due() == 10
    assert [drained(queue, now) for now in (9, 10, 30)] == [[], ["p"], []]


def test_a_pod_that_is_removed_loses_its_turn_and_its_time():
    queue = two_tenants()
    assert queue.pop(0) == "high"
    queue.add(read(waiting("later")), 5)
    queue.remove("low")
    queue.remove("later")
    assert drained(queue, 5) == []


def test_a_busy_namespace_keeps_its_pods_until_it_is_free():
    queue = two_tenants()
    assert (drained(queue, busy={"a"}), drained(queue)) == (["low"], ["high"])


def test_a_namespace_that_plans_in_vain_lets_others_go_first_for_a_while():
    soon, later = two_tenants(), two_tenants()
    for queue in (soon, later):
        queue.charge("a", 1, now=0)
    assert (drained(soon, 1), drained(later, 20)) == (["low", "high"], ["high", "low"])

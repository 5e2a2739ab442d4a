"""Plans for a whole PodGroup."""

import pytest

from sandbox import objects
from sandbox.objects import member_of, node, pod_group
from tests.support.clusters import budget, cluster_of, held, placements, plan_for, running, waiting

API = objects.SCHEDULER_PLUGINS
LINK = member_of(pod_group("gang", api_version=API))["labels"]
WEB = {"labels": {"app": "web"}}


def member(name, cpu=1, priority=100, **labels):
    return waiting(name, priority, cpu=cpu, labels=LINK | labels)


def nodes(*sizes):
    return [node(f"n{number}", cpu=cpu) for number, cpu in enumerate(sizes, 1)]


def case(name, minimum, expected, *manifests, policy=None):
    return pytest.param(
        pod_group("gang", min_member=minimum, api_version=API), manifests, policy, expected, id=name
    )


PAIR = (member("x"), member("y"))


@pytest.mark.parametrize(
    ("group", "manifests", "policy", "expected"),
    [
        case(
            "over two nodes",
            2,
            {"x": ("n1", ["a"]), "y": ("n2", ["b"])},
            *nodes(1, 1),
            *PAIR,
            running("a"),
            running("b", 2, "n2"),
        ),
        case("all or nothing", 2, None, *nodes(1, 1), *PAIR, running("a"), running("b", 100, "n2")),
        case(
            "one victim makes room for two",
            2,
            {"x": ("n1", ["a"]), "y": ("n1", [])},
            *nodes(2),
            *PAIR,
            running("a", cpu=2),
        ),
        case(
            "one budget for all its pods",
            2,
            None,
            *nodes(1, 1),
            *PAIR,
            running("a", **WEB),
            running("b", 1, "n2", **WEB),
            budget("web", 1),
        ),
        case(
            "no victim beyond the minimum",
            1,
            {"x": ("n1", ["a"])},
            *nodes(2),
            *PAIR,
            running("a"),
            running("b", 2),
        ),
        case("more are placed if they fit", 1, {"x": ("n1", []), "y": ("n1", [])}, *nodes(2), *PAIR),
        case(
            "running members count",
            2,
            {"x": ("n1", ["a"])},
            *nodes(2),
            member("x"),
            running("a"),
            running("z", 100, labels=LINK),
        ),
        case(
            "already at its minimum",
            1,
            {},
            *nodes(2),
            member("x"),
            running("a"),
            running("z", 100, labels=LINK),
        ),
        case("too few pods", 3, None, *nodes(9), *PAIR),
        case(
            "a later victim spares an earlier one",
            2,
            {"x": ("n1", ["b"]), "y": ("n1", [])},
            *nodes(3),
            *PAIR,
            running("a"),
            running("b", 2, cpu=2),
        ),
        case(
            "a small member makes up the minimum",
            1,
            {"y": ("n1", [])},
            *nodes(2),
            member("x", 2),
            member("y"),
            running("a"),
        ),
        case(
            "it never takes its own member",
            2,
            None,
            *nodes(1),
            member("x"),
            running("z", labels=LINK),
            policy={"victims": {"gangs": "Ignore"}},
        ),
        case(
            "one allocateOnce Reservation takes one",
            2,
            None,
            *nodes(2),
            held("r", cpu=2),
            member("x", reservation="r"),
            member("y", reservation="r"),
        ),
        case(
            "an override does not take the Reservation that it has just used",
            2,
            None,
            *nodes(2),
            held("r", cpu=2),
            member("x", 2, 2 * 10**9, reservation="r"),
            member("y", 1, 2 * 10**9),
            policy={"reservations": {"podsMayPreempt": True}},
        ),
    ],
)
def test_placements(group, manifests, policy, expected):
    assert placements(plan_for(cluster_of(group, *manifests, policy=policy), group)) == expected


def test_a_job_preempts_by_its_class_and_says_when_it_crosses_queues():
    new, old = pod_group("new", priority_class="high", queue="ours"), pod_group("old", queue="theirs")
    pods = [waiting("x", 1, **member_of(new)), running("a", 999, **member_of(old))]
    found = plan_for(cluster_of(objects.priority_class("high", 10), *nodes(1), new, old, *pods), new)
    assert (placements(found), found.unchecked) == ({"x": ("n1", ["a"])}, ("queue",))


def test_a_job_stays_within_its_queue_if_it_can():
    new = pod_group("new", priority_class="high", queue="ours")
    far, near = pod_group("far", queue="theirs"), pod_group("near", queue="ours")
    pods = [
        waiting("x", **member_of(new)),
        running("a", 1, **member_of(far)),
        running("b", 2, **member_of(near)),
    ]
    found = plan_for(cluster_of(objects.priority_class("high", 10), *nodes(2), new, far, near, *pods), new)
    assert (placements(found), found.unchecked) == ({"x": ("n1", ["b"])}, ())


def test_a_reservation_is_spared_if_a_later_pod_can_use_it():
    group = pod_group("gang", min_member=2, api_version=API)
    pods = [member("x", 4), member("y", 3, reservation="r"), running("a", 2, cpu=3)]
    policy = {"reservations": {"podsMayPreempt": True}}
    cluster = cluster_of(group, *nodes(8), held("r", cpu=4), *pods, policy=policy)
    assert placements(plan_for(cluster, group)) == {"x": ("n1", ["a"]), "y": ("n1", [])}

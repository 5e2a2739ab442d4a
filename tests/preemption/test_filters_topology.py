"""Plans for pods with a spread, an affinity or an anti-affinity, and among pods that are leaving."""

import pytest

from sandbox import objects
from tests.support.clusters import (
    NOW,
    ago,
    cluster_of,
    drop,
    held,
    placements,
    plan_for,
    put,
    running,
    waiting,
    wanted,
    with_metadata,
)

WEB = {"app": "web"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def nodes(*zones, cpu=1):
    return [
        objects.node(f"n{n}", cpu=cpu, labels={"zone": zone, "host": f"n{n}"})
        for n, zone in enumerate(zones, 1)
    ]


def term(side, key, selector=WEB, **more):
    required = [{"labelSelector": {"matchLabels": selector}, "topologyKey": key, **more}]
    return {"affinity": {side: {REQUIRED: required}}}


def apart(key, **more):
    return term("podAntiAffinity", key, **more)


def near(key, **more):
    return term("podAffinity", key, **more)


def spread(**more):
    constraint = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    return {
        "labels": WEB,
        "topologySpreadConstraints": [constraint | {"labelSelector": {"matchLabels": WEB}} | more],
    }


def nominated(name, node, priority=100, **options):
    """By podrank, which leaves its plan on the pod."""
    plan = {"type": "podrank.io/Preempting", "status": "True", "message": "{}"}
    return waiting(name, priority, status={"nominatedNodeName": node, "conditions": [plan]}, **options)


def due_in(seconds, pod):
    return with_metadata(pod, deletionTimestamp=ago(-seconds))


def case(name, expected, preemptor, *manifests):
    return pytest.param(preemptor, manifests, expected, id=name)


MIRROR = {"annotations": {"kubernetes.io/config.mirror": "1"}}
NOWHERE = {"matchLabels": {"no": "such"}}
OUTSIDER = objects.namespace("other")


@pytest.mark.parametrize(
    ("preemptor", "manifests", "expected"),
    [
        case(
            "its anti-affinity",
            ("n1", ["v"]),
            waiting(**apart("host")),
            *nodes("a", cpu=9),
            running("v", labels=WEB),
        ),
        case(
            "against a higher pod",
            None,
            waiting(**apart("host")),
            *nodes("a", cpu=9),
            running("v", 999, labels=WEB),
        ),
        case(
            "another's anti-affinity",
            ("n1", ["v"]),
            waiting(labels=WEB),
            *nodes("a", cpu=9),
            running("v", **apart("host")),
        ),
        case(
            "elsewhere in the zone",
            ("n3", ["c"]),
            waiting(labels=WEB),
            *nodes("a", "a", "b"),
            running("a", 999, **apart("zone")),
            running("c", node="n3"),
        ),
        case(
            "a key that no node has",
            ("n1", []),
            waiting(labels=WEB),
            *nodes("a", cpu=9),
            running("v", **apart("rack")),
        ),
        case(
            "a term of another namespace",
            ("n1", []),
            waiting(labels=WEB),
            *nodes("a", cpu=9),
            OUTSIDER,
            running("v", namespace="other", **apart("host")),
        ),
        case(
            "a namespaceSelector that matches nothing",
            ("n1", []),
            waiting(),
            *nodes("a", cpu=9),
            running("v", 999, **apart("zone", selector={}, namespaceSelector=NOWHERE)),
        ),
        case(
            "one that matches all",
            None,
            waiting(),
            *nodes("a", cpu=9),
            OUTSIDER,
            running("v", 999, namespace="other", **apart("zone", selector={}, namespaceSelector={})),
        ),
        case(
            "the pod that it needs stays",
            ("n1", ["b"]),
            waiting(**near("host")),
            *nodes("a", cpu=2),
            running("a", 1, labels=WEB),
            running("b", 2),
        ),
        case("nobody to be near", None, waiting(**near("host")), *nodes("a")),
        case("the first of its kind", ("n1", []), waiting(labels=WEB, **near("host")), *nodes("a")),
        case(
            "it follows a nominated one",
            ("n2", []),
            waiting(labels=WEB, **near("zone")),
            *nodes("a", "b", cpu=2),
            nominated("first", "n2", labels=WEB),
        ),
        case(
            "a spread takes a replica",
            ("n1", ["v"]),
            waiting(**spread()),
            *nodes("a", "b", cpu=2),
            running("v", labels=WEB),
            running("full", 999, "n2", cpu=2),
        ),
        case(
            "or goes to the emptier zone",
            ("n2", ["w"]),
            waiting(**spread()),
            *nodes("a", "b", cpu=2),
            running("v", 999, labels=WEB),
            running("w", 5, "n2", cpu=2),
        ),
        case(
            "minDomains",
            None,
            waiting(**spread(minDomains=2)),
            *nodes("a", cpu=2),
            running("v", 999, labels=WEB),
        ),
        case(
            "a replica nominated in the zone",
            ("n3", ["c"]),
            waiting(**spread()),
            *nodes("a", "a", "b"),
            nominated("first", "n1", labels=WEB),
            running("b", 1, "n2"),
            running("c", 9, "n3"),
        ),
        case(
            "but the scheduler's own nomination counts on its node alone",
            ("n2", ["b"]),
            waiting(**spread()),
            *nodes("a", "a", "b"),
            waiting("first", labels=WEB, status={"nominatedNodeName": "n1"}),
            running("b", 1, "n2"),
            running("c", 9, "n3"),
        ),
        case(
            "a mirror pod frees nothing",
            ("n2", ["job"]),
            waiting(),
            *nodes("a", "a"),
            running("static", 1, **MIRROR),
            running("job", 9, "n2"),
        ),
        case(
            "room that comes soon",
            ("n1", ["a"]),
            waiting(),
            *nodes("a", "a"),
            due_in(120, running("a", 999)),
            running("b", node="n2"),
        ),
        case(
            "room that comes late",
            ("n2", ["b"]),
            waiting(),
            *nodes("a", "a"),
            due_in(121, running("a")),
            running("b", node="n2"),
        ),
        case(
            "a pod stuck on a finalizer",
            ("n2", ["b"]),
            waiting(),
            *nodes("a", "a"),
            due_in(-31, running("a")),
            running("b", node="n2"),
        ),
        case(
            "a Reservation passes over free room that repels it",
            ("n2", ["r"]),
            wanted(template_labels=WEB),
            *nodes("a", "b", cpu=2),
            running("v", 999, **apart("host")),
            held("r", node="n2", cpu=2),
        ),
        case(
            "and over a cheaper victim there",
            ("n2", ["r"]),
            wanted(template_labels=WEB),
            *nodes("a", "b", cpu=2),
            running("v", 999, **apart("host")),
            held("cheap"),
            held("r", 9, "n2", cpu=2),
        ),
    ],
)
def test_node_and_victims(preemptor, manifests, expected):
    found = placements(plan_for(cluster_of(*manifests), preemptor))
    assert (found and found["preemptor"]) == expected


def test_domains_follow_pods_and_node_labels():
    loner, web = running("loner", 999, **apart("zone")), waiting(labels=WEB)
    cluster = cluster_of(*nodes("a", "a"), loner)
    assert plan_for(cluster, web).excluded == {"podAntiAffinity": 1}
    assert plan_for(put(cluster, *nodes("a", "b")), web).feasible
    assert plan_for(drop(put(cluster, *nodes("a", "a")), loner), web).feasible


def test_a_plan_says_when_slow_room_will_count():
    found = plan_for(cluster_of(*nodes("a"), due_in(600, running("a"))), waiting())
    assert (found.blocked, found.lapses_at) == ({"FreesNothing": 1}, NOW + 480)


def test_a_pod_of_the_default_scheduler_cannot_borrow_a_jobs_priority():
    job = objects.pod_group("lofty", priority_class="system-cluster-critical")
    cluster, member = cluster_of(*nodes("a"), job, running("prod", 9500)), objects.member_of(job)
    assert not plan_for(
        cluster, waiting(priority=1, **member | {"schedulerName": "default-scheduler"})
    ).feasible
    assert plan_for(cluster, waiting(priority=1, **member | {"schedulerName": "volcano"})).feasible


def gang_plan(members, *manifests):
    """`members` are the options of each waiting pod."""
    group = objects.pod_group("job", min_member=len(members), api_version=objects.SCHEDULER_PLUGINS)
    labels = objects.member_of(group)["labels"]
    pods = [
        waiting(f"m{n}", **each | {"labels": labels | each.get("labels", {})})
        for n, each in enumerate(members)
    ]
    return placements(plan_for(cluster_of(group, *pods, *manifests), group))


def test_a_later_member_spares_the_pod_that_an_earlier_one_must_be_near():
    """With too many nodes to try every arrangement."""
    found = gang_plan(
        [near("zone"), {}],
        *nodes("a", "a", *"b" * 12),
        running("partner", 1, "n2", labels=WEB),
        *(running(f"p{n}", n, f"n{n}") for n in range(3, 15)),
    )
    assert found == {"m0": ("n1", []), "m1": ("n3", ["p3"])}


def test_a_gang_that_keeps_together_passes_over_a_cheaper_zone_that_is_too_small():
    found = gang_plan(
        [{"labels": WEB, **near("zone")}] * 3,
        *nodes("a", "a", *"b" * 12),
        *(running(f"p{n}", n, f"n{n}") for n in range(1, 15)),
    )
    assert found == {"m0": ("n3", ["p3"]), "m1": ("n4", ["p4"]), "m2": ("n5", ["p5"])}

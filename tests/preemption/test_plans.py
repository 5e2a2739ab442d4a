"""Plans for one pod."""

import pytest

from sandbox import objects
from sandbox.objects import node
from tests.support.clusters import (
    NOW,
    PROTECTED,
    budget,
    cluster_of,
    placements,
    plan_for,
    put,
    read,
    running,
    subject,
    terminating,
    waiting,
    with_metadata,
)
from tests.support.ranks import POLICY
from webhook.preemption import Assumption, finish, plan

PREFER = {"victims": {"disruptionBudgets": "Prefer"}}
WEB = {"labels": {"app": "web"}}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
GPU = {"nvidia.com/gpu": "1"}
ONE, TWO, THREE = (node("n1", cpu=cpu) for cpu in (1, 2, 3))
OTHER = node("n2", cpu=2)


def case(name, expected, *manifests, by=None, policy=None):
    return pytest.param(by or waiting(), manifests, policy, expected, id=name)


def outcome(preemptor, manifests, policy=None):
    found = placements(plan_for(cluster_of(*manifests, policy=policy), preemptor))
    return found and found["preemptor"]


def on_port(pod, **port):
    pod["spec"]["containers"][0]["ports"] = [{"containerPort": 1, "hostPort": 80, **port}]
    return pod


def nominee(priority, name="nominee"):
    return waiting(name, priority, status={"nominatedNodeName": "n1"})


BIG = waiting(cpu=2)

VICTIMS = [
    case("there is room", ("n1", []), TWO, running("a")),
    case("the lowest goes", ("n1", ["a"]), TWO, running("a", 1), running("b", 2)),
    case("then the newest", ("n1", ["b"]), TWO, running("a", age=20), running("b", age=10)),
    case("most important first", ("n1", ["b", "a"]), TWO, running("a", 1), running("b", 2), by=BIG),
    case("a small one is spared", ("n1", ["b"]), THREE, running("a", 1), running("b", 2, cpu=2), by=BIG),
    case(
        "a protected one is passed over", ("n1", ["b"]), TWO, running("a", labels=PROTECTED), running("b", 2)
    ),
    case("one that is going comes first", ("n1", ["b"]), TWO, running("a"), terminating(running("b", 999))),
    case("a finished pod takes no room", ("n1", []), ONE, running("a", 999, status={"phase": "Succeeded"})),
    case(
        "only the holder of a GPU",
        ("n1", ["b"]),
        node("n1", extended=GPU),
        running("a"),
        running("b", 2, limits=GPU),
        by=waiting(limits=GPU),
    ),
    case("a pod slot", ("n1", ["a"]), node("n1", pods=1), running("a", cpu=None), by=waiting(cpu=None)),
    case(
        "an overdrawn resource that it does not want",
        ("n1", []),
        ONE,
        running("a", cpu=2),
        by=waiting(cpu=None),
    ),
    case("nobody is lower", None, ONE, running("a", 100)),
    case("Never, with room", ("n1", []), ONE, by=waiting(labels={POLICY: "Never"})),
    case("Never, without", None, ONE, running("a"), by=waiting(labels={POLICY: "Never"})),
    case("it has a node", ("n9", []), by=running("preemptor", node="n9")),
    case("it is being deleted", None, ONE, running("a"), by=terminating(waiting())),
    case("it has failed", None, ONE, running("a"), by=waiting(status={"phase": "Failed"})),
]

BUDGETS = [
    case(
        "two needed, one allowed",
        None,
        TWO,
        running("a", **WEB),
        running("b", **WEB),
        budget("web", 1),
        by=BIG,
    ),
    case(
        "one from the budget and one from outside",
        ("n1", ["c", "a"]),
        THREE,
        running("a", **WEB),
        running("b", 2, **WEB),
        running("c", 3),
        budget("web", 1),
        by=BIG,
    ),
    case(
        "the one disruption goes to the pod that spares an important one",
        ("n1", ["large"]),
        node("n1", cpu=6),
        running("a", 1, **WEB),
        running("b", 2, **WEB),
        running("large", 3, cpu=2, **WEB),
        running("important", 50, cpu=2),
        budget("web", 1),
        by=BIG,
    ),
    case(
        "a preferred budget comes before priority",
        ("n1", ["b"]),
        TWO,
        running("a", **WEB),
        running("b", 2),
        budget("web", 0),
        policy=PREFER,
    ),
    case(
        "a preferred budget gives way",
        ("n1", ["a"]),
        ONE,
        running("a", **WEB),
        budget("web", 0),
        policy=PREFER,
    ),
    case(
        "an override still prefers it",
        ("n1", ["b"]),
        TWO,
        running("a", **WEB),
        running("b", 2),
        budget("web", 0),
        by=waiting(priority=2 * 10**9),
    ),
]

NODES = [
    case(
        "fewest budgets broken",
        ("n2", ["b"]),
        TWO,
        OTHER,
        running("a", cpu=2, **WEB),
        running("b", 9, "n2", cpu=2),
        budget("web", 0),
        policy=PREFER,
    ),
    case(
        "lowest top priority",
        ("n2", ["b", "c"]),
        TWO,
        OTHER,
        running("a", 5, cpu=2),
        running("b", 4, "n2"),
        running("c", 3, "n2"),
        by=BIG,
    ),
    case(
        "fewest victims",
        ("n2", ["c"]),
        TWO,
        OTHER,
        running("a", 5),
        running("b", -9),
        running("c", 5, "n2", cpu=2),
        by=BIG,
    ),
    case(
        "lowest sum",
        ("n2", ["c", "d"]),
        TWO,
        OTHER,
        running("a", 5),
        running("b", 4),
        running("c", 5, "n2"),
        running("d", 3, "n2"),
        by=BIG,
    ),
    case(
        "latest start",
        ("n2", ["b"]),
        TWO,
        OTHER,
        running("a", cpu=2, age=20),
        running("b", 1, "n2", cpu=2, age=10),
    ),
]

NOMINEES = [
    case("an equal nominee has its room", ("n1", ["a"]), TWO, running("a"), nominee(100)),
    case("a lower nominee does not", ("n1", []), TWO, running("a"), nominee(99)),
    case("nor does the pod itself", ("n1", []), ONE, nominee(100, "preemptor")),
    case("a nominee's port", None, TWO, on_port(nominee(100)), by=on_port(waiting())),
]

PORTS = [
    case(
        "the holder goes", ("n1", ["b"]), THREE, running("a"), on_port(running("b", 2)), by=on_port(waiting())
    ),
    case("the holder is higher", None, TWO, on_port(running("a", 999)), by=on_port(waiting())),
    case("another protocol", ("n1", []), TWO, on_port(running("a"), protocol="UDP"), by=on_port(waiting())),
    case(
        "another address",
        ("n1", []),
        TWO,
        on_port(running("a"), hostIP="127.0.0.2"),
        by=on_port(waiting(), hostIP="127.0.0.3"),
    ),
    case(
        "every address",
        ("n1", ["a"]),
        TWO,
        on_port(running("a"), hostIP="0.0.0.0"),
        by=on_port(waiting(), hostIP="127.0.0.3"),
    ),
    case(
        "the host's network",
        ("n1", ["a"]),
        TWO,
        on_port(running("a")),
        by=on_port(waiting(hostNetwork=True), containerPort=80, hostPort=0),
    ),
]


@pytest.mark.parametrize(
    ("preemptor", "manifests", "policy", "expected"), VICTIMS + BUDGETS + NODES + NOMINEES + PORTS
)
def test_node_and_victims(preemptor, manifests, policy, expected):
    assert outcome(preemptor, manifests, policy) == expected


def test_a_manifest_does_not_wait_behind_its_own_nomination():
    cluster = cluster_of(ONE, nominee(100, "preemptor"))
    from_file = subject(cluster_of(), with_metadata(waiting(), uid=""))
    assert finish(plan(from_file, cluster, NOW)).feasible


def test_room_promised_to_a_pod_is_not_held_for_its_successor():
    cluster = cluster_of(ONE, waiting("first"))
    cluster.assume("first", Assumption(NOW, NOW + 60, nominees=(read(nominee(100, "first")),)))
    assert not plan_for(cluster, waiting()).feasible
    assert plan_for(put(cluster, with_metadata(waiting("first"), uid="another")), waiting()).feasible


def affinity(*terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}}


def term(key, operator, *values, on="matchExpressions"):
    return {on: [{"key": key, "operator": operator, "values": list(values)}]}


def taint(effect="NoSchedule"):
    return {"taints": [{"key": "gpu", "value": "yes", "effect": effect}]}


def tolerating(**toleration):
    return {"tolerations": [toleration]}


@pytest.mark.parametrize(
    ("machine", "pod", "excluded"),
    [
        pytest.param({}, {"cpu": 5}, "tooSmall", id="too small"),
        pytest.param({}, {"limits": GPU}, "tooSmall", id="no such resource"),
        pytest.param(taint(), {}, "taint", id="tainted"),
        pytest.param(taint("NoExecute"), {}, "taint", id="NoExecute"),
        pytest.param(taint("PreferNoSchedule"), {}, None, id="a soft taint"),
        pytest.param(taint(), tolerating(key="gpu", value="yes"), None, id="tolerated"),
        pytest.param(taint(), tolerating(key="gpu", value="no"), "taint", id="another value"),
        pytest.param(
            taint(), tolerating(operator="Exists", effect="NoExecute"), "taint", id="another effect"
        ),
        pytest.param({"unschedulable": True}, {}, "taint", id="cordoned"),
        pytest.param({"unschedulable": True}, tolerating(operator="Exists"), None, id="a tolerated cordon"),
        pytest.param({}, {"nodeSelector": {"zone": "a"}}, "nodeSelector", id="not selected"),
        pytest.param({"labels": {"zone": "a"}}, {"nodeSelector": {"zone": "a"}}, None, id="selected"),
        pytest.param({}, affinity(term("zone", "Exists")), "nodeAffinity", id="no term matches"),
        pytest.param(
            {}, affinity(term("zone", "Exists"), term("zone", "NotIn", "a")), None, id="one term matches"
        ),
        pytest.param({}, affinity({}), "nodeAffinity", id="an empty term"),
        pytest.param({}, affinity(term("metadata.name", "In", "n1", on="matchFields")), None, id="by name"),
        pytest.param({"labels": {"cores": "10"}}, affinity(term("cores", "Gt", "9")), None, id="Gt"),
        pytest.param(
            {"labels": {"cores": "1_0"}},
            affinity(term("cores", "Gt", "9")),
            "nodeAffinity",
            id="no number to Go",
        ),
    ],
)
def test_nodes_that_no_eviction_would_help(machine, pod, excluded):
    found = plan_for(cluster_of(node("n1", **machine), running("a", cpu=4)), waiting(**pod))
    assert (found.feasible, found.excluded) == (not excluded, {excluded: 1} if excluded else {})


@pytest.mark.parametrize(
    ("spec", "unchecked"),
    [
        ({"topologySpreadConstraints": [{"whenUnsatisfiable": "ScheduleAnyway"}]}, []),
        ({"volumes": [{"name": "a", "projected": {}}]}, []),
        ({"schedulingGates": [{"name": "a"}]}, ["schedulingGates"]),
        ({"annotations": {"scheduling.koordinator.sh/reservation-affinity": "{}"}}, ["reservationAffinity"]),
    ],
)
def test_a_constraint_that_is_not_evaluated_leaves_no_plan(spec, unchecked):
    found = plan_for(cluster_of(ONE), waiting(**spec))
    assert (found.feasible, list(found.unchecked)) == (not unchecked, unchecked)


def test_no_plan_says_what_stood_in_the_way():
    pods = [
        running("a", labels=PROTECTED),
        running("b", 100),
        running("c", 1, "n2", **WEB),
        running("d", 2, "n2", **WEB),
    ]
    found = plan_for(cluster_of(TWO, OTHER, objects.node("n3", cpu=1), *pods, budget("web", 1)), BIG)
    assert found.blocked == {"DisruptionBudget": 1, "NotLowerPriority": 1, "Protected": 1}
    assert found.excluded == {"tooSmall": 1}

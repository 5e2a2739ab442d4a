"""Reserved capacity in plans, and plans for Reservations."""

import pytest

from sandbox.objects import node
from tests.support.clusters import (
    NOW,
    PROTECTED,
    ago,
    cluster_of,
    held,
    placements,
    plan_for,
    running,
    terminating,
    waiting,
    wanted,
    with_metadata,
)

OWNER = running("owner", cpu=2)
SHARED = {"allocateOnce": False}
RESTRICTED = SHARED | {"allocatePolicy": "Restricted"}
PODS_MAY = {"reservations": {"podsMayPreempt": True}}
CLAIM = {"reservation": "r"}


def case(name, victims, preemptor, *manifests, policy=None):
    return pytest.param(preemptor, manifests, policy, victims, id=name)


def four(**spec):
    """Half in use by OWNER, on a node of six."""
    return held("r", cpu=4, pods=[OWNER], spec=spec)


def claimant(cpu):
    return waiting(cpu=cpu, labels=CLAIM)


@pytest.mark.parametrize(
    ("preemptor", "manifests", "policy", "victims"),
    [
        case("an owner is not counted twice", [], waiting(cpu=2), OWNER, four()),
        case("the unused part is taken", None, waiting(cpu=3), OWNER, four()),
        case("owners beyond it count", None, waiting(cpu=5), OWNER, held("r", cpu=1, pods=[OWNER])),
        case("an outsider takes a pod beside it", ["b"], waiting(), OWNER, four(), running("b", 9, cpu=2)),
        case("a claimant has the unused part too", [], claimant(4), OWNER, four(**SHARED)),
        case("a claimant may take an owner", ["owner"], claimant(6), OWNER, four(**SHARED)),
        case("allocateOnce is the default", None, claimant(3), OWNER, four()),
        case("allocateOnce, still unused", [], claimant(6), held("r", cpu=4)),
        case("Restricted does not spill", ["owner"], claimant(3), OWNER, four(**RESTRICTED)),
        case("Restricted, and too small", None, claimant(5), OWNER, four(**RESTRICTED)),
        case("closed to new owners", None, claimant(3), OWNER, four(**SHARED, unschedulable=True)),
        case("past its ttl", [], waiting(cpu=4), OWNER, four(ttl="1h")),
        case("past its date", [], waiting(cpu=4), OWNER, four(expires=ago(1))),
        case("a date at the epoch", [], waiting(cpu=4), OWNER, four(expires="1970-01-01T00:00:00Z")),
        case("a ttl of zero turns the date off", None, waiting(cpu=4), OWNER, four(ttl="0s", expires=ago(1))),
        case("a day by default", [], waiting(cpu=6), held("r", age=86400)),
        case(
            "Succeeded",
            ["owner"],
            waiting(cpu=6),
            OWNER,
            four() | {"status": four()["status"] | {"phase": "Succeeded"}},
        ),
        case("a terminating one leaves its owner", ["r"], waiting(cpu=4), OWNER, terminating(four())),
        case("whom a pod may then take", ["owner", "r"], waiting(cpu=6), OWNER, terminating(four())),
        case("a pod takes one", ["r"], waiting(cpu=6), OWNER, four(), policy=PODS_MAY),
        case("a Reservation takes one, owner and all", ["r"], wanted(cpu=6), OWNER, four()),
        case("the lower of two", ["low"], wanted(), held("high", 9, cpu=3), held("low", 8, cpu=3)),
        case("not with a protected owner", None, wanted(cpu=6), running("owner", labels=PROTECTED), four()),
        case("not one with no priority", None, wanted(cpu=6), held("r", None)),
        case("never a pod", None, wanted(cpu=6), OWNER),
        case("pinned to another node", None, wanted(node="n2")),
    ],
)
def test_victims(preemptor, manifests, policy, victims):
    found = placements(plan_for(cluster_of(node("n1", cpu=6), *manifests, policy=policy), preemptor))
    assert found == (None if victims is None else {"preemptor": ("n1", victims)})


def test_capacity_comes_free_on_expiry_with_no_event():
    cluster = cluster_of(node("n1", cpu=1), held("r", age=0, spec={"ttl": "1m"}))
    assert [plan_for(cluster, waiting(), NOW + later).feasible for later in (0, 59, 60)] == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("owners", "welcome"),
    [
        pytest.param([{"object": {"namespace": "default", "name": "preemptor"}}], True, id="by name"),
        pytest.param([{"object": {"name": "preemptor", "uid": "other"}}], False, id="another UID"),
        pytest.param([{"controller": {"kind": "Job", "name": "train"}}], True, id="by controller"),
        pytest.param(
            [{"controller": {"name": "train", "namespace": "other"}}], False, id="another namespace"
        ),
        pytest.param(
            [{"controller": {"name": "train"}, "labelSelector": {"matchLabels": CLAIM}}],
            False,
            id="all of an entry",
        ),
        pytest.param(
            [{"labelSelector": {"matchLabels": CLAIM}}, {"controller": {"name": "train"}}],
            True,
            id="any entry",
        ),
        pytest.param([{}], True, id="an empty entry"),
    ],
)
def test_who_may_use_a_reservation(owners, welcome):
    pod = with_metadata(waiting(), ownerReferences=[{"kind": "Job", "name": "train", "controller": True}])
    assert plan_for(cluster_of(node("n1", cpu=1), held("r", owners=owners)), pod).feasible == welcome

"""Each row of the verdict table, its waivers, and victims judged as a set."""

import pytest

from sandbox import objects
from tests.support.clusters import (
    CAN_PREEMPT,
    MARKED,
    NOW,
    PROTECTED,
    budget,
    cluster_of,
    held,
    put,
    reasons,
    running,
    terminating,
    verdicts,
    waiting,
    wanted,
)
from tests.support.ranks import POLICY
from webhook.preemption import Assumption, Reason

OUTSIDE = objects.namespace("outside", enabled=False)
PODS_MAY = {"reservations": {"podsMayPreempt": True}}
TEN_MINUTES = {"victims": {"minRuntime": "10m"}}
NO_PROTECTION = {"rules": [{"allowProtection": False}]}
SYSTEM = waiting(priority=2_000_000_000, priority_class="system-cluster-critical")
FROM_TIER = waiting(priority=9500, priority_class="podrank.koord-prod.9500.preempt")
GANG = objects.pod_group("gang", min_member=2, api_version=objects.SCHEDULER_PLUGINS)
IN_GANG = objects.member_of(GANG)
IN_BUDGET = {"labels": {"app": "web"}}
VICTIM = running("victim")


def case(name, reason, victim=VICTIM, *others, by=None, policy=None, says=""):
    return pytest.param(by or waiting(), victim, others, policy, reason, says, id=name)


def labelled(key, value, **options):
    return running("victim", labels={key: value}, **options)


def ask(preemptor, victim, others, policy):
    return verdicts(cluster_of(OUTSIDE, victim, *others, policy=policy), preemptor, victim)[0]


PRIORITY_ROWS = [
    case("lower", "LowerPriority", running("victim", 99), says="99, below the preemptor's 100"),
    case("negative", "LowerPriority", running("victim", -(2**31))),
    case("equal", "NotLowerPriority", running("victim", 100), says="strictly lower"),
    case("higher", "NotLowerPriority", running("victim", 101)),
    case("lower only as stored", "NotLowerPriority", running("victim", 0), says="9500 (stored as 0)"),
    case("lower only in effect", "NotLowerPriority", by=waiting(priority=0)),
    case("an old pod below a high one", "LowerPriority", running("victim", 0), by=waiting(priority=9501)),
    case(
        "Never",
        "PreemptorMayNotPreempt",
        by=waiting(labels={POLICY: "Never"}),
        says="podrank.io/preemption-policy",
    ),
    case("Never by default", "PreemptorMayNotPreempt", by=objects.pod("plain", priority=100)),
    case("Never by rule", "PreemptorMayNotPreempt", policy={"rules": [{"allowPreemption": False}]}),
    case(
        "Never comes before terminating",
        "PreemptorMayNotPreempt",
        terminating(VICTIM),
        by=waiting(labels={POLICY: "Never"}),
    ),
    case("terminating, though higher", "Terminating", terminating(running("victim", 999, labels=PROTECTED))),
    case("no override of priority", "NotLowerPriority", running("victim", 2_000_001_000), by=SYSTEM),
]

RESERVATION_ROWS = [
    case("a marked, lower Reservation", "LowerPriority", held("r"), by=wanted()),
    case("priority 0 is a priority", "LowerPriority", held("r", 0), by=wanted()),
    case("an equal Reservation", "NotLowerPriority", held("r", 100), by=wanted()),
    case("no priority", "ReservationHasNoPriority", held("r", None), by=wanted(), says="ranks highest"),
    case(
        "priority by label",
        "LowerPriority",
        held("r", None, labels=MARKED | {"koordinator.sh/priority": "9"}),
        by=wanted(),
    ),
    case(
        "a junk label",
        "ReservationHasNoPriority",
        held("r", None, labels=MARKED | {"koordinator.sh/priority": "abc"}),
        by=wanted(),
    ),
    case(
        "not marked", "ReservationNotMarked", held("r", labels={}), by=wanted(), says="podrank.io/preemptible"
    ),
    case(
        "marked on the template only",
        "ReservationNotMarked",
        held("r", labels={}, template_labels=MARKED),
        by=wanted(),
    ),
    case(
        "Koordinator's mark",
        "LowerPriority",
        held("r", labels={"quota.scheduling.koordinator.sh/preemptible": "true"}),
        by=wanted(),
    ),
    case(
        "no mark needed",
        "LowerPriority",
        held("r", labels={}),
        by=wanted(),
        policy={"reservations": {"requireMark": False}},
    ),
    case(
        "no mark needed, but refused",
        "Protected",
        held("r", labels=PROTECTED),
        by=wanted(),
        policy={"reservations": {"requireMark": False}},
    ),
    case(
        "no can-preempt",
        "PreemptorMayNotPreempt",
        held("r"),
        by=wanted(labels={}),
        says=next(iter(CAN_PREEMPT)),
    ),
    case("a preemptor with no priority", "PreemptorMayNotPreempt", held("r"), by=wanted(priority=None)),
    case("a Reservation against a pod", "KindMismatch", by=wanted(), policy=PODS_MAY),
    case("a pod against a Reservation", "KindMismatch", held("r"), says="podsMayPreempt"),
    case("no override of kind", "KindMismatch", held("r"), by=SYSTEM),
    case("no override of the mark", "ReservationNotMarked", held("r", labels={}), by=SYSTEM, policy=PODS_MAY),
    case("podsMayPreempt", "LowerPriority", held("r"), policy=PODS_MAY),
    case("a terminating Reservation", "Terminating", terminating(held("r", None)), by=wanted()),
    case(
        "a pod in a Reservation it may use",
        "LowerPriority",
        VICTIM,
        held("r", pods=[VICTIM], spec={"allocateOnce": False}),
        by=waiting(labels={"reservation": "r"}),
    ),
    case(
        "a pod in an expired Reservation",
        "LowerPriority",
        VICTIM,
        held("r", pods=[VICTIM], spec={"ttl": "1m"}),
    ),
    case(
        "a pod in a terminating Reservation", "LowerPriority", VICTIM, terminating(held("r", pods=[VICTIM]))
    ),
    case(
        "an owner's priority plays no part",
        "LowerPriority",
        held("r", pods=[running("owner")]),
        running("owner", 999),
        by=wanted(),
    ),
    case(
        "a Reservation never overrides",
        "Protected",
        held("r", pods=[running("owner")]),
        running("owner", labels=PROTECTED),
        by=wanted(priority=2**31 - 1),
        says="Pod default/owner would go with Reservation r",
    ),
    case(
        "a system owner",
        "SystemCritical",
        held("r", pods=[running("owner")]),
        running("owner", priority_class="system-node-critical"),
        by=wanted(),
    ),
    case(
        "a young owner",
        "MinRuntime",
        held("r", pods=[running("owner")]),
        running("owner", age=1),
        by=wanted(),
        policy=TEN_MINUTES,
    ),
    case(
        "two owners, one disruption",
        "DisruptionBudget",
        held("r", pods=[running("a"), running("b")]),
        running("a", **IN_BUDGET),
        running("b", **IN_BUDGET),
        budget("web", 1),
        by=wanted(),
    ),
]

WAIVABLE_ROWS = [
    case("a pending Reservation", "FreesNothing", wanted("r", 1, labels=MARKED), policy=PODS_MAY),
    case("an expired Reservation", "FreesNothing", held("r", spec={"ttl": "1h"}), policy=PODS_MAY),
    case(
        "a pod in another's Reservation",
        "FreesNothing",
        VICTIM,
        held("r", pods=[VICTIM]),
        says="Reservation r",
    ),
    case(
        "not opted in",
        "NotOptedIn",
        running("victim", 0, namespace="outside"),
        by=FROM_TIER,
        says="podrank.io/enabled",
    ),
    case("kube-system", "SystemCritical", running("victim", namespace="kube-system")),
    case(
        "a system class", "SystemCritical", running("victim", namespace="outside", priority_class="system-x")
    ),
]

OPTED_IN_ROWS = [
    case("podrank's label", "Protected", running("victim", labels=PROTECTED), says="podrank.io/preemptible"),
    case(
        "disable-preemptible", "Protected", labelled("scheduling.koordinator.sh/disable-preemptible", "true")
    ),
    case("the quota label", "Protected", labelled("quota.scheduling.koordinator.sh/preemptible", "false")),
    case("Volcano's label", "Protected", labelled("volcano.sh/preemptable", "false")),
    case(
        "junk in Volcano's annotation",
        "Protected",
        running("victim", annotations={"volcano.sh/preemptable": "yes"}),
    ),
    case("a second too young", "MinRuntime", running("victim", age=599), policy=TEN_MINUTES, says="1s of"),
    case(
        "no timestamps",
        "MinRuntime",
        objects.pod("victim", node="n1", priority=1),
        policy=TEN_MINUTES,
        says="no timestamp",
    ),
    case("the rule's runtime", "MinRuntime", policy={"rules": [{"minRuntime": "2h"}]}),
    case(
        "a gang at its minimum",
        "GangMinimum",
        running("victim", **IN_GANG),
        running("b", **IN_GANG),
        GANG,
        says="minimum of 2",
    ),
    case("an empty budget", "DisruptionBudget", running("victim", **IN_BUDGET), budget("web", 0), says="web"),
    case(
        "a budget that trails the cache",
        "DisruptionBudget",
        running("victim", **IN_BUDGET),
        budget("web", 5, desired=1),
    ),
    case("an empty selector", "DisruptionBudget", VICTIM, budget("all", 0, selector={})),
]

UNREADY = running("victim", ready=False, **IN_BUDGET)
LAPSED_GUARDS = [
    case("a class of its own", "LowerPriority", running("victim", 0, namespace="outside")),
    case("a tier against the opted in", "LowerPriority", by=FROM_TIER),
    case(
        "Volcano's annotation beats its label",
        "LowerPriority",
        labelled("volcano.sh/preemptable", "false", annotations={"volcano.sh/preemptable": "T"}),
    ),
    case("old enough", "LowerPriority", running("victim", age=600), policy=TEN_MINUTES),
    case(
        "a gang with a spare",
        "LowerPriority",
        running("victim", **IN_GANG),
        running("b", **IN_GANG),
        running("c", **IN_GANG),
        GANG,
    ),
    case(
        "a minimum of one", "LowerPriority", running("victim", **IN_GANG), GANG | {"spec": {"minMember": 1}}
    ),
    case(
        "gangs ignored",
        "LowerPriority",
        running("victim", **IN_GANG),
        GANG,
        policy={"victims": {"gangs": "Ignore"}},
    ),
    case(
        "not Ready, in a healthy budget",
        "LowerPriority",
        UNREADY,
        running("well", **IN_BUDGET),
        budget("web", 0, desired=1),
    ),
    case("not Ready, in an unhealthy one", "DisruptionBudget", UNREADY, budget("web", 0, desired=1)),
    case(
        "not Ready, under AlwaysAllow",
        "LowerPriority",
        UNREADY,
        budget("web", 0, desired=1, unhealthyPodEvictionPolicy="AlwaysAllow"),
    ),
    case(
        "a preferred budget",
        "LowerPriority",
        running("victim", **IN_BUDGET),
        budget("web", 0),
        policy={"victims": {"disruptionBudgets": "Prefer"}},
    ),
    case(
        "another namespace's budget",
        "LowerPriority",
        running("victim", **IN_BUDGET),
        budget("web", 0, namespace="outside"),
    ),
    case(
        "a lower override",
        "LowerPriority",
        running("victim", labels=PROTECTED),
        policy={"victims": {"overridePriority": 100}},
        says="overrides",
    ),
]

ROWS = PRIORITY_ROWS + RESERVATION_ROWS + WAIVABLE_ROWS + OPTED_IN_ROWS + LAPSED_GUARDS
COLUMNS = ("preemptor", "victim", "others", "policy", "reason", "says")


@pytest.mark.parametrize(COLUMNS, ROWS)
def test_the_first_row_that_applies_gives_the_reason(preemptor, victim, others, policy, reason, says):
    given, message = ask(preemptor, victim, others, policy)
    assert given == reason
    assert says in message
    assert message.endswith(".")


def test_every_reason_has_a_case():
    assert {row.values[4] for row in ROWS} == set(Reason) - {Reason.EVICTION_REFUSED}


def test_a_victim_whose_eviction_was_refused_is_kept_for_a_while():
    cluster = cluster_of(VICTIM)
    cluster.assume("refusal", Assumption(NOW, NOW + 15, refused=("victim",)))
    found = [reasons(cluster, SYSTEM, VICTIM, at=NOW + later) for later in (14, 15)]
    assert found == [["EvictionRefused"], ["LowerPriority"]]


@pytest.mark.parametrize(COLUMNS, WAIVABLE_ROWS + OPTED_IN_ROWS)
def test_a_pod_at_the_override_priority_passes_every_guard(preemptor, victim, others, policy, reason, says):
    strongest = preemptor | {"spec": preemptor["spec"] | {"priority": 2_000_000_000}}
    assert ask(strongest, victim, others, policy)[0] == "LowerPriority"


@pytest.mark.parametrize(COLUMNS, OPTED_IN_ROWS)
def test_some_guards_need_the_victim_to_have_opted_in(preemptor, victim, others, policy, reason, says):
    opted_out = objects.namespace("default", enabled=False)
    assert ask(preemptor, victim, [*others, opted_out], policy)[0] == "LowerPriority"


@pytest.mark.parametrize(COLUMNS, [row for row in OPTED_IN_ROWS if row.values[3] is None])
def test_a_rule_can_take_protection_away(preemptor, victim, others, policy, reason, says):
    assert ask(preemptor, victim, others, NO_PROTECTION)[0] == "LowerPriority"


def web(name, priority=1, **options):
    return running(name, priority, **IN_BUDGET, **options)


@pytest.mark.parametrize(
    ("kept", "taken"),
    [
        pytest.param(web("a", 2), web("b", 1), id="lowest first"),
        pytest.param(web("a", age=20), web("b", age=10), id="then newest"),
        pytest.param(web("b"), web("a"), id="then by UID"),
    ],
)
def test_the_least_important_use_up_a_budget_whatever_the_order_asked(kept, taken):
    cluster = cluster_of(kept, taken, budget("web", 1))
    assert reasons(cluster, waiting(), kept, taken) == ["DisruptionBudget", "LowerPriority"]
    assert reasons(cluster, waiting(), taken, kept) == ["LowerPriority", "DisruptionBudget"]


def test_a_victim_that_is_refused_or_going_or_named_twice_spends_nothing():
    pods = [running("a", labels=PROTECTED | {"app": "web"}), terminating(web("b")), web("c", 2)]
    found = reasons(cluster_of(*pods, budget("web", 1)), waiting(), *pods, pods[2])
    assert found == ["Protected", "Terminating", "LowerPriority", "LowerPriority"]


def test_a_budget_allows_nothing_while_its_status_is_behind_its_spec():
    behind = budget("web", 1)
    behind["metadata"]["generation"], behind["status"]["observedGeneration"] = 2, 1
    assert reasons(cluster_of(web("a"), behind), waiting(), web("a")) == ["DisruptionBudget"]


def test_an_assumed_eviction_holds_its_budget_until_it_lapses():
    cluster = cluster_of(web("a"), web("b"), budget("web", 1, desired=1))
    cluster.assume("first", Assumption(NOW, NOW + 60, evicted=("a",)))
    assert reasons(cluster, waiting(), web("b"), at=NOW + 59) == ["DisruptionBudget"]
    assert reasons(cluster, waiting(), web("b"), at=NOW + 60) == ["LowerPriority"]


def test_a_later_pod_of_an_owners_name_is_no_owner():
    cluster = cluster_of(VICTIM, held("r", pods=[VICTIM]))
    put(cluster, VICTIM | {"metadata": VICTIM["metadata"] | {"uid": "another"}})
    assert reasons(cluster, waiting(), VICTIM) == ["LowerPriority"]

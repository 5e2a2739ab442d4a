"""Whom a waiting Reservation displaces, and in what order the moves come."""

import random

import pytest

from sandbox import objects
from tests.support.clusters import (
    CAN_PREEMPT,
    MARKED,
    PROTECTED,
    ago,
    budget,
    held,
    running,
    terminating,
    wanted,
    with_metadata,
)
from tests.support.reconciling import SOFT_EVICTION, World, ending, labels, occupied
from webhook.controller.messages import about_preemptor

PRIORITY = "koordinator.sh/priority"
WEB = {"app": "web"}


def test_evict_notes_the_plan_then_labels_then_evicts_and_deletes_once_the_owners_have_left():
    world = World(wanted("high", cpu=2), *occupied("low", owners=2))

    assert [world.step() for _ in range(5)] == [
        ["note high"],
        ["hold n1"],
        ["label low"],
        ["evict low-0", "evict low-1"],
        [],
    ]
    assert world["low"]["spec"]["unschedulable"]
    world.drop("low-0")
    assert world.settle() == []
    world.drop("low-1")
    assert (world.settle(), world.tainted()) == (["delete low", "tolerate high"], {"n1"})
    world["high"]["status"] = objects.available_status("n1", {"cpu": "2"})
    assert (world.settle(), world.states()) == (["release n1"], {})


def test_label_only_labels():
    world = World(wanted("high", cpu=2), *occupied("low"), action="Label")

    assert world.run_to_the_end() == ["note high", "label low"]
    assert labels(world["low"]) == MARKED | {SOFT_EVICTION: "true", "podrank.io/preempted-by": "high"}
    assert "unschedulable" not in world["low"]["spec"]


@pytest.mark.parametrize("policy", [{"action": "Report"}, {"action": "Evict", "mode": "Audit"}], ids=str)
def test_report_and_audit_only_say_what_could_be_done(policy):
    world = World(wanted("high", cpu=2), *occupied("low", 7), **policy)

    assert world.settle() == []
    assert about_preemptor(world.agenda().decisions[0]) == (
        "PreemptionPlanned",
        "Nothing is changed, but podrank could make room on node n1 by preempting 1 Reservation(s) "
        "with 1 owner pod(s): low (priority 7).",
        "Normal",
    )


@pytest.mark.parametrize(
    ("victim_labels", "pod_labels", "reason"),
    [
        pytest.param(MARKED | {PRIORITY: "9999"}, None, "NotLowerPriority", id="equal"),
        pytest.param(MARKED, None, "ReservationHasNoPriority", id="no priority"),
        pytest.param(MARKED | {PRIORITY: "abc"}, None, "ReservationHasNoPriority", id="junk priority"),
        pytest.param({PRIORITY: "9990"}, None, "ReservationNotMarked", id="unmarked"),
        pytest.param(MARKED | {PRIORITY: "9990"}, PROTECTED, "Protected", id="a protected owner"),
        pytest.param(MARKED | {PRIORITY: "9990"}, WEB, "DisruptionBudget", id="a spent budget"),
    ],
)
def test_who_is_left_alone(victim_labels, pod_labels, reason):
    high = wanted("high", None, cpu=2, labels=CAN_PREEMPT | {PRIORITY: "9999"})
    world = World(high, budget("web", 0), *occupied("low", None, labels=victim_labels, pod_labels=pod_labels))

    assert world.settle() == []
    assert about_preemptor(world.agenda().decisions[0])[1].endswith(f"Reservations kept: 1 {reason}.")


@pytest.mark.parametrize(
    "high",
    [
        pytest.param(wanted("high", cpu=2, labels={}), id="no can-preempt label"),
        pytest.param(wanted("high", None, cpu=2), id="no priority"),
        pytest.param(wanted("high", cpu=2) | {"status": {"phase": "Pending"}}, id="not tried yet"),
        pytest.param(wanted("high", cpu=2, spec={"expires": ago(1)}), id="expired"),
        pytest.param(terminating(wanted("high", cpu=2)), id="being deleted"),
    ],
)
def test_who_does_not_preempt(high):
    world = World(high, *occupied("low"))

    assert (world.settle(), world.states()) == ([], {})


def test_pods_are_never_its_victims():
    world = World(wanted("high", cpu=2), running("plain", cpu=2))

    assert (world.settle(), world.states()) == ([], {"high": "NoPlan"})


def test_a_constraint_that_is_not_checked_stops_it():
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    world = World(wanted("high", cpu=2, volumes=volumes), *occupied("low"))

    assert world.settle() == []
    assert "does not check volumes" in about_preemptor(world.agenda().decisions[0])[1]


@pytest.mark.parametrize(
    "leaving", [running("old", node="n2", cpu=2), held("old", node="n2", cpu=2)], ids=["pod", "Reservation"]
)
def test_it_waits_for_what_is_leaving_anyway(leaving):
    world = World(wanted("high", cpu=2), *occupied("low"), terminating(leaving), nodes=(2, 2))

    assert (world.settle(), world.states()) == ([], {"high": "HasRoom"})


def test_a_leaving_pod_in_the_plan_is_not_evicted():
    world = World(wanted("high", cpu=2), *occupied("low", cpu=1), terminating(running("old")))

    assert world.run_to_the_end() == [
        "note high",
        "hold n1",
        "label low",
        "evict low-0",
        "delete low",
        *ending("high"),
    ]


def test_the_most_important_is_served_first_and_its_room_is_not_counted_twice():
    world = World(wanted("middle", 50, cpu=2), wanted("high", 100, cpu=2), *occupied("low"))

    assert world.run_to_the_end() == [
        "note high",
        "hold n1",
        "label low",
        "evict low-0",
        "delete low",
        *ending("high"),
    ]
    assert world.states() == {"high": "HasRoom", "middle": "NoPlan"}


def test_nobody_preempts_to_add_to_room_made_for_another():
    world = World(
        wanted("middle", 50, cpu=3), wanted("high", 100, cpu=2), *occupied("low", cpu=1), nodes=(3,)
    )

    assert (world.settle(), world.states()) == ([], {"high": "HasRoom", "middle": "NoPlan"})


def test_a_hopeless_preemptor_stands_in_nobodys_way():
    elsewhere = wanted("a", cpu=2, nodeSelector={"zone": "none"})
    world = World(elsewhere, wanted("b", cpu=3), wanted("c", cpu=3), wanted("d", cpu=2), *occupied("low"))

    assert world.states() == {"a": "NoPlan", "b": "NoPlan", "c": "NoPlan", "d": "Preempting"}


def test_one_large_victim_makes_room_for_two():
    world = World(
        wanted("a", 50), wanted("b", 60), *occupied("low"), *occupied("other", 2, "n2"), nodes=(2, 2)
    )

    world.run_to_the_end()

    assert world.history == ["note b", "hold n1", "label low", "evict low-0", "delete low", *ending("b")]
    assert world.states() == {"a": "HasRoom", "b": "HasRoom"}


@pytest.mark.parametrize("budgets", ["Strict", "Prefer"])
def test_two_preemptors_do_not_spend_one_budget_twice(budgets):
    """The Eviction API would refuse half-way even where the policy only prefers budgets."""
    victims = [*occupied("x", pod_labels=WEB), *occupied("y", 2, "n2", pod_labels=WEB)]
    preemptors = [wanted("a", 50, cpu=2), wanted("b", 60, cpu=2)]
    world = World(
        *preemptors,
        *victims,
        budget("web", 1, desired=1),
        nodes=(2, 2),
        victims={"disruptionBudgets": budgets},
    )

    assert world.step() == ["note b"]
    assert world.agenda().decisions[1].plan.blocked["DisruptionBudget"] == 1


def test_a_more_important_arrival_takes_over_the_victim():
    world = World(wanted("middle", 50, cpu=2), *occupied("low"))
    world.settle()
    world.put(wanted("high", 100, cpu=2))

    assert world.run_to_the_end() == [
        "note high",
        "end middle",
        "hold n1",
        "label low",
        "delete low",
        *ending("high"),
    ]


def test_an_older_equal_does_not_take_over():
    world = World(wanted("first", cpu=2), *occupied("low"))
    world.settle()
    world.put(with_metadata(wanted("elder", cpu=2), creationTimestamp=ago(500)))

    assert world.run_to_the_end() == ["delete low", *ending("first")]


@pytest.mark.parametrize("seed", range(40))
def test_in_a_random_cluster_only_allowed_victims_go_and_no_more_than_were_first_planned(seed):
    chance = random.Random(seed)
    victims, allowed = [], set()
    for number in range(12):
        marked, protected = chance.random() < 0.8, chance.random() < 0.2
        pod_labels = PROTECTED if protected else chance.choice([WEB, None])
        name, priority = f"v{number}", chance.randrange(10)
        victims += occupied(
            name,
            priority,
            f"n{number % 3 + 1}",
            cpu=1,
            labels=MARKED if marked else {},
            pod_labels=pod_labels,
        )
        allowed |= {name} if marked and not protected else set()
    web = sum(labels(each) == WEB for each in victims)
    preemptors = [wanted(f"p{n}", chance.randrange(3, 12), cpu=chance.randint(1, 3)) for n in range(4)]
    world = World(*preemptors, *victims, budget("web", 2, desired=max(web - 2, 0)), nodes=(4, 4, 4))
    first = world.agenda().decisions
    served = {case.preemptors[0].subject.name for case in first if case.plan and case.plan.feasible}

    placed = set()
    for _ in range(3 * len(preemptors)):  # a node is held for one at a time
        world.settle()
        world.finish_leaving()
        placed.update(world.place_the_highest())

    deleted = {line.split()[1] for line in world.history if line.startswith("delete")}
    evicted = {line.split()[1] for line in world.history if line.startswith("evict")}
    assert deleted <= {victim.uid for case in first if case.plan for victim in case.plan.evictions}
    assert deleted <= allowed
    assert evicted == {f"{name}-0" for name in deleted}
    assert sum(labels(each) == WEB for each in world.manifests.values()) >= web - 2
    assert world.labelled() == world.tainted() == set()
    assert served == placed


def test_marks_in_a_template_are_not_podranks_to_undo():
    copied = {"podrank.io/closed": "true", "podrank.io/preempted-by": "another"}
    assert World(held("shut", template_labels=copied, spec={"unschedulable": True})).step() == []


def test_a_tainted_victim_is_closed_too_since_its_owners_tolerate_the_taint():
    pod, taints = running("owner"), [{"key": "team", "effect": "NoSchedule"}]
    world = World(
        held("low", cpu=2, pods=[pod], spec={"allocateOnce": False, "taints": taints}), pod, wanted()
    )
    assert world.settle()[-1] == "evict owner"
    assert world["low"]["spec"].get("unschedulable")


@pytest.mark.parametrize(
    "message",
    [
        "0/1 nodes are available: Insufficient quotas, quotaName: tiny",
        "1 node(s) had volume node affinity conflict",
        "",
    ],
)
def test_nobody_goes_for_what_eviction_does_not_cure(message):
    high = wanted("high", cpu=2)
    high["status"]["conditions"][0]["message"] = message
    world = World(high, *occupied("low"))

    assert (world.settle(), world.states()) == ([], {"high": "Unexplained"})


@pytest.mark.parametrize(
    ("set_aside", "state"),
    [
        ('{"resources": {"cpu": "1"}}', "NoPlan"),
        ('{"reservedCPUs": "0"}', "NoPlan"),
        ('{"reservedCPUs": "0-1", "applyPolicy": "ReservedCPUsOnly"}', "Preempting"),
        ("junk", "Preempting"),
    ],
)
def test_what_the_node_sets_aside_is_no_room(set_aside, state):
    world = World(wanted("high", cpu=2), *occupied("low"))
    world["n1"]["metadata"]["annotations"] = {"node.koordinator.sh/reservation": set_aside}

    assert world.states() == {"high": state}


def test_a_priority_can_come_from_the_templates_class_or_tier():
    high = wanted("high", None, cpu=2, template_labels={"podrank.io/tier": "koord-prod"})
    low = occupied("low", None, priority_class="cheap")
    world = World(high, *low, objects.priority_class("cheap", 7))

    assert about_preemptor(world.agenda().decisions[0]).text.endswith("low (priority 7).")


def test_a_victim_that_cannot_be_evicted_is_not_chosen_again():
    world = World(wanted("high", cpu=2), *occupied("low"), *occupied("other", 2, "n2"), nodes=(2, 2))
    world.unevictable = {"low-0"}

    assert world.settle() == ["refused low-0", "note high", "hold n2", "label other", "evict other-0"]

"""What becomes of a plan when the cluster changes half-way, or someone else has written it."""

import json

import pytest

from sandbox import objects
from tests.support.clusters import MARKED, NOW, PROTECTED, ago, budget, held, running, wanted, with_metadata
from tests.support.reconciling import SOFT_EVICTION, World, ending, labels, occupied
from webhook.controller.messages import about_preemptor
from webhook.model.reservation import PLAN_ANNOTATION
from webhook.preemption.reconcile.reservation import PATIENCE_SECONDS
from webhook.preemption.reconcile.reservation_record import COOL_DOWN_SECONDS

WEB = {"app": "web"}
VERSION_1 = {
    "version": 1,
    "preemptor": "high",
    "action": "Evict",
    "node": "n1",
    "victims": ["low"],
    "began": "2026-01-01T00:00:00Z",
    "pods": ["low-0"],
    "spare": 2,
}
"""As this release stores it. Every later one must carry it on."""


def labelled_world(*more, pod_labels=None, **options):
    """`low` is labelled and its pod would be evicted next. `other` is the second-best victim."""
    victims = [*occupied("low", pod_labels=pod_labels), *occupied("other", 2, "n2")]
    world = World(wanted("high", cpu=2), *victims, *more, nodes=(2, 2), **options)
    while not world.labelled():
        assert world.step()
    return world


def with_plan(text=None, **changes):
    annotations = {PLAN_ANNOTATION: json.dumps(VERSION_1 | changes) if text is None else text}
    return with_metadata(wanted("high", cpu=2), annotations=annotations)


def join(world, name, **options):
    world.put(running(name, cpu="100m", **options))
    world["low"]["status"]["currentOwners"].append({"namespace": "default", "name": name, "uid": name})


def test_the_stored_plan():
    assert json.loads(labelled_world()["high"]["metadata"]["annotations"][PLAN_ANNOTATION]) == VERSION_1


def test_a_plan_is_carried_on_though_a_cheaper_victim_has_come():
    world = World(with_plan(), *occupied("low", 5), *occupied("cheaper", 1, "n2"), nodes=(2, 2))

    assert world.run_to_the_end() == ["hold n1", "label low", "evict low-0", "delete low", *ending("high")]


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda world: world.drop("high"), id="deleted"),
        pytest.param(
            lambda world: world["high"].update(status=objects.available_status("n9", {})), id="placed"
        ),
        pytest.param(lambda world: world["high"]["spec"].update(expires=ago(1)), id="expired"),
        pytest.param(lambda world: labels(world["high"]).clear(), id="may no longer preempt"),
        pytest.param(lambda world: world.put(objects.node("n3")), id="a node is added"),
        pytest.param(lambda world: world.policy.update(mode="Audit"), id="Audit"),
        pytest.param(lambda world: world.policy.update(reservations={}), id="back to Report"),
        pytest.param(
            lambda world: world["low-0"]["metadata"].update(labels=PROTECTED), id="an owner is protected"
        ),
        pytest.param(lambda world: join(world, "late", labels=PROTECTED), id="a protected pod joins"),
        pytest.param(lambda world: world.put(running("squatter")), id="it would no longer be enough"),
        pytest.param(lambda world: world["n1"]["spec"].update(unschedulable=True), id="cordoned"),
    ],
)
def test_the_marks_come_off_and_nothing_more_is_done(change):
    world = labelled_world()

    change(world)

    assert [line for line in world.settle() if line != "end high"] == ["unlabel low", "release n1"]
    assert labels(world["low"]) == MARKED
    assert not world["low"]["spec"]["unschedulable"]


def test_a_victim_that_is_no_longer_needed_is_spared():
    world = World(
        wanted("high", cpu=2),
        *occupied("a", 1, cpu=1),
        *occupied("b", 2, cpu=1),
        running("plain"),
        nodes=(3,),
    )
    assert world.step() + world.step() + world.step() == ["note high", "hold n1", "label b", "label a"]

    world.drop("plain")

    assert world.run_to_the_end() == ["unlabel b", "evict a-0", "delete a", *ending("high")]


def test_no_victim_is_deleted_while_another_has_owners():
    world = World(wanted("high", cpu=2), *occupied("a", cpu=1, owners=0), *occupied("b", cpu=1))

    assert world.settle()[-1] == "evict b-0"
    assert sorted(world.run_to_the_end()) == sorted(["delete a", "delete b", *ending("high")])


def test_marks_of_others_stay():
    theirs = MARKED | {SOFT_EVICTION: "true"}
    world = World(wanted("high", cpu=2), held("low", cpu=2, labels=theirs, spec={"unschedulable": True}))
    assert world.step() == ["note high"]

    world.drop("high")

    assert world.settle() == []


def test_a_soft_eviction_label_that_someone_has_rewritten_becomes_theirs():
    world = labelled_world(action="Label")
    labels(world["low"])[SOFT_EVICTION] = "maintenance"
    world.drop("high")

    world.settle()

    assert labels(world["low"]) == MARKED | {SOFT_EVICTION: "maintenance"}


def test_a_spent_budget_is_waited_for_and_leads_to_no_other_victim():
    world = labelled_world(budget("web", 1), pod_labels=WEB)
    world.put(budget("web", 0))
    assert (world.settle(), world.states()) == (["release n1"], {"high": "Blocked"})

    world.put(budget("web", 1))

    assert world.run_to_the_end() == ["hold n1", "evict low-0", "delete low", *ending("high")]


@pytest.mark.parametrize("allowed", [0, 1], ids=["blocked by a budget", "evictions keep failing"])
def test_a_stuck_plan_gives_its_victim_back(allowed):
    world = labelled_world(budget("web", 1), pod_labels=WEB)
    world.put(budget("web", allowed))

    world.at += PATIENCE_SECONDS + 1

    assert world.settle() == ["unlabel low", "release n1", "end high"]


def test_a_long_grace_period_is_not_stuck():
    world = labelled_world()
    world["low-0"]["spec"]["terminationGracePeriodSeconds"] = 4 * PATIENCE_SECONDS
    world.settle()

    world.at += 4 * PATIENCE_SECONDS

    assert world.run_to_the_end() == ["delete low", *ending("high")]


def test_an_owner_stuck_on_a_finalizer_does_not_keep_the_node_tainted():
    world = labelled_world()
    world.settle()

    world.at += 31

    assert world.settle() == ["unlabel low", "release n1", "end high"]


def test_nobody_is_evicted_from_a_reservation_that_a_stuck_owner_keeps():
    world = World(wanted("high", cpu=2), *occupied("low"), *occupied("other", 2, "n2"), nodes=(2, 2))
    join(world, "stuck")
    world.put(with_metadata(world["stuck"], deletionTimestamp=ago(31)))

    assert [step for step in world.settle() if step.startswith("evict")] == ["evict other-0"]


def test_a_refusal_before_anyone_has_gone_frees_it_for_other_victims():
    world = labelled_world()
    world.unevictable = {"low-0"}

    assert world.settle()[-1] == "evict other-0"
    assert (world.labelled(), world.tainted()) == ({"other"}, {"n2"})


def test_pods_that_get_in_late_are_noted_and_evicted_but_not_for_ever():
    world = labelled_world()
    world.settle()
    for name in ("second", "third"):
        join(world, name)
        assert world.settle() == ["note high", f"evict {name}"]

    join(world, "fourth")

    assert world.settle() == ["unlabel low", "release n1", "end high"]


def test_going_from_label_to_evict_keeps_the_victims():
    world = labelled_world(action="Label")
    world.at += 2 * PATIENCE_SECONDS
    world.put(*occupied("other", 0, "n2"))

    world.policy["reservations"]["action"] = "Evict"

    assert world.run_to_the_end() == [
        "note high",
        "hold n1",
        "label low",
        "evict low-0",
        "delete low",
        *ending("high"),
    ]


def test_when_the_room_is_taken_each_further_set_waits_twice_as_long():
    world = World(wanted("high", cpu=2), *occupied("v0"))
    for number in range(3):
        assert f"delete v{number}" in world.run_to_the_end()
        world.put(*occupied(f"v{number + 1}"))
        world.at += COOL_DOWN_SECONDS * 2**number - 1
        assert (world.settle(), world.states()) == ([], {"high": "CoolingDown"})
        world.at += 1


@pytest.mark.parametrize(
    ("victims", "node"),
    [
        pytest.param(["unmarked"], "n2", id="not preemptible"),
        pytest.param(["low"], "n2", id="on another node"),
        pytest.param(["plain"], "n3", id="a pod"),
        pytest.param(["low"], "nowhere", id="no such node"),
    ],
)
def test_a_forged_plan_touches_nobody(victims, node):
    others = [*occupied("unmarked", 1, "n2", labels={}), running("plain", node="n3", cpu=2)]
    world = World(with_plan(victims=victims, node=node), *occupied("low"), *others, nodes=(2, 2, 2))

    assert world.settle() == ["end high"]


def test_a_forged_plan_takes_no_more_than_is_needed():
    forged = with_plan(victims=["low", "more"], pods=["low-0", "more-0", "plain"])
    world = World(forged, *occupied("low"), *occupied("more", 2), running("plain"), nodes=(5,))

    assert world.run_to_the_end() == ["hold n1", "label low", "evict low-0", "delete low", *ending("high")]


def test_a_forged_plan_does_not_label_past_a_budget():
    world = World(
        with_plan(action="Label"), *occupied("low", pod_labels=WEB), budget("web", 0), action="Label"
    )

    assert world.settle() == []


def test_a_copy_of_a_reservation_does_not_inherit_its_plan():
    world = World(with_plan(preemptor="the original", ended=ago(1)), *occupied("low"))

    assert world.step() == ["note high"]


@pytest.mark.parametrize(
    "high",
    [
        pytest.param(with_plan(version=2), id="a later version"),
        pytest.param(with_plan("{"), id="not JSON"),
        pytest.param(with_plan('{"x":' + "[" * 100_000), id="nested"),
        pytest.param(with_plan(earlierSets=-1), id="a negative count"),
        pytest.param(with_plan(began="2026-01-01T00:00:00"), id="no time zone"),
    ],
)
def test_an_unreadable_plan_is_left_alone_and_the_event_names_the_fix(high):
    world = World(high, *occupied("low"))

    assert world.settle() == []
    assert f"{PLAN_ANNOTATION}; remove it" in about_preemptor(world.agenda().decisions[0])[1]


@pytest.mark.parametrize("ended", ["9999-12-31T23:59:59-12:00", ago(0)])
def test_any_time_and_count_in_a_plan_can_be_reported(ended):
    world = World(with_plan(ended=ended, earlierSets=10**15), *occupied("low"))

    [case] = world.agenda().decisions

    assert about_preemptor(case)[0] == "PreemptionCoolingDown"
    assert case.until >= NOW + 16 * COOL_DOWN_SECONDS

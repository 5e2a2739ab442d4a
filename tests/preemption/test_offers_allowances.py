import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox import objects
from tests.support.clusters import NOW, budget, cluster_of, drop, put, read, running, waiting
from webhook.preemption.questions import verdicts_for_volcano
from webhook.preemption.schedulers.allowances import (
    ALLOWANCE_SECONDS,
    ROUND_SECONDS,
    TURN_SECONDS,
    Allowances,
)

WEB = {"app": "web"}


class Volcano:
    """Three nodes of two CPUs, each full with two pods: a1 and b1 on n1, and so on."""

    def __init__(self, *manifests, **options):
        self.pods = {
            f"{letter}{n}": running(f"{letter}{n}", node=f"n{n}", **options)
            for letter in "ab"
            for n in (1, 2, 3)
        }
        nodes = [objects.node(f"n{n}", cpu=2) for n in (1, 2, 3)]
        self.cluster = cluster_of(*nodes, *self.pods.values(), *manifests)
        self.allowances = Allowances()

    def ask(self, *uids, at=NOW, **evictor):
        who, verdicts = verdicts_for_volcano(read(waiting(**evictor)), uids, self.cluster, at, False)
        granted = self.allowances.grant(who, verdicts, self.cluster, at)
        return [verdict.victim.uid for verdict in granted if verdict.reason.allows]


def under_budget(spare):
    return Volcano(budget("web", spare, desired=6 - spare), labels=WEB)


def in_gang(spare):
    group = objects.pod_group("training", min_member=6 - spare)
    return Volcano(group, **objects.member_of(group))


@pytest.mark.parametrize("limited", [under_budget, in_gang])
def test_a_limit_holds_across_nodes(limited):
    volcano = limited(3)
    assert [volcano.ask(f"a{n}", f"b{n}") for n in (1, 2, 3)] == [["a1", "b1"], ["a2"], []]


def test_the_same_tasks_are_allowed_again_to_anyone():
    volcano = under_budget(2)
    assert volcano.ask("a1", "b1") == volcano.ask("a1", "b1", name="another") == ["a1", "b1"]


def test_tasks_that_were_not_taken_free_the_limit_in_time():
    volcano = under_budget(2)
    volcano.ask("a1", "b1")
    drop(volcano.cluster, volcano.pods["a1"])
    assert volcano.ask("a2", "b2", at=NOW + ALLOWANCE_SECONDS - 1) == []
    assert volcano.ask("a2", "b2", at=NOW + ALLOWANCE_SECONDS) == ["a2"]


def test_an_earlier_answer_is_not_repeated_once_the_limit_has_shrunk():
    volcano = under_budget(2)
    assert volcano.ask("a1") + volcano.ask("a2") == ["a1", "a2"]
    put(volcano.cluster, budget("web", 1, desired=5))
    assert (volcano.ask("a1"), volcano.ask("a2")) == ([], ["a2"])


def test_a_node_that_cannot_help_uses_up_nothing():
    volcano = under_budget(1)
    assert volcano.ask("a1", "b1", cpu=2) == []
    assert volcano.ask("a2", "b2") == ["a2"]


def test_a_minimum_of_one_holds_nothing_back():
    volcano = in_gang(5)
    assert all(len(volcano.ask(f"a{n}", f"b{n}")) == 2 for n in (1, 2, 3))


def test_a_system_pod_is_not_held_back_but_what_it_may_take_counts():
    volcano = under_budget(1)
    assert volcano.ask("a1", "b1", priority=2_000_000_000) == ["a1", "b1"]
    assert volcano.ask("a2") == []


def test_tasks_offered_again_were_not_taken_and_hold_nothing():
    volcano = under_budget(1)
    assert volcano.ask("b1") == ["b1"]
    assert volcano.ask("a1", "b1", name="another") == ["a1"]


def test_the_limit_goes_to_a_task_that_makes_room():
    volcano = under_budget(1)
    put(volcano.cluster, running("a1", cpu="100m", labels=WEB), running("b1", cpu="1900m", labels=WEB))
    assert volcano.ask("a1", "b1") == ["b1"]


@pytest.mark.parametrize("limited", [under_budget, in_gang])
def test_two_tasks_that_need_a_node_each_both_get_one_in_the_next_cycle(limited):
    volcano = limited(2)
    cycles = [
        [volcano.ask(f"a{n}", f"b{n}", name=f"task-{n}", at=NOW + second) for n in (1, 2)]
        for second in (0, 1)
    ]
    assert cycles == [[["a1", "b1"], []], [["a1"], ["a2"]]]


def test_a_second_task_may_count_on_what_the_first_left_over():
    volcano = under_budget(2)
    put(volcano.cluster, running("a1", cpu="1500m", labels=WEB), running("b1", cpu="500m", labels=WEB))
    assert volcano.ask("a1", "b1", name="first") == ["a1", "b1"]
    assert volcano.ask("b1", name="second") == ["b1"]


@pytest.mark.parametrize("arrival", [1, 45, int(ROUND_SECONDS) - 1])
def test_a_job_that_never_starts_gives_way(arrival):
    volcano = under_budget(1)
    for second in range(arrival + int(TURN_SECONDS) + 2):
        stuck = volcano.ask("a1", "b1", name="stuck", at=NOW + second)
        if second >= arrival and volcano.ask("a2", "b2", at=NOW + second):
            assert stuck == []
            return
    pytest.fail("the other preemptor was never let through")


def test_a_job_keeps_its_answer_while_nobody_else_waits():
    volcano = under_budget(2)
    assert all(volcano.ask("a1", "b1", at=NOW + second) == ["a1", "b1"] for second in range(0, 600, 10))


@given(
    limited=st.sampled_from([under_budget, in_gang]),
    spare=st.integers(0, 4),
    calls=st.lists(st.tuples(st.integers(1, 3), st.sets(st.sampled_from("ab")), st.booleans()), max_size=12),
)
def test_whatever_volcano_takes_stays_within_the_limit(limited, spare, calls):
    volcano, taken = limited(spare), set()
    for node, wanted, watch_catches_up in calls:
        allowed = volcano.ask(*sorted({f"a{node}", f"b{node}"} - taken))
        taken.update(uid for uid in allowed if uid[0] in wanted)
        if watch_catches_up:
            drop(volcano.cluster, *(volcano.pods[uid] for uid in taken))
    assert len(taken) <= spare

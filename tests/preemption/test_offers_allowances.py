import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox import objects
from tests.support.clusters import NOW, budget, cluster_of, drop, put, read, running, waiting
from webhook.preemption.questions import verdicts_for_volcano
from webhook.preemption.schedulers.allowances import ALLOWANCE_SECONDS, Allowances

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
    assert volcano.ask("a1") + volcano.ask("a2") == []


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

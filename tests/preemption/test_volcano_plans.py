"""Volcano's calls, replayed node by node and task by task."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox import objects
from tests.support.clusters import NOW, budget, cluster_of, drop, put, read, running, waiting
from webhook.preemption import TaskReviewer, finish
from webhook.preemption.extenders.volcano import ASSUMED_SECONDS, SERVED_SECONDS, TURN_SECONDS

WEB = {"app": "web"}


class Volcano:
    """Nodes that are each full of pods of one CPU: a1 and b1 on n1, and so on."""

    def __init__(self, *manifests, nodes=3, letters="ab", **options):
        numbers = range(1, nodes + 1)
        self.pods = {f"{x}{n}": running(f"{x}{n}", node=f"n{n}", **options) for x in letters for n in numbers}
        self.nodes = {f"n{n}": [f"{x}{n}" for x in letters] for n in numbers}
        machines = [objects.node(name, cpu=len(letters)) for name in self.nodes]
        self.cluster = cluster_of(*machines, *self.pods.values(), *manifests)
        self._reviewer = TaskReviewer(self.cluster)

    def ask(self, *uids, at=NOW, task=None, reclaiming=False, **evictor):
        verdicts = finish(self._reviewer.review(read(task or waiting(**evictor)), uids, reclaiming, at))
        return [verdict.victim.uid for verdict in verdicts if verdict.reason.allows]

    def ask_all(self, **options):
        return [uid for uids in self.nodes.values() for uid in self.ask(*uids, **options)]

    def cycle(self, tasks, cpu):
        """As its preempt action: the evictions count only if every task of the job finds a node."""
        free, taken = dict.fromkeys(self.nodes, 0), []
        for task in tasks:
            answers = {
                node: self.ask(*(uid for uid in uids if uid not in taken), task=task)
                for node, uids in self.nodes.items()
            }
            node = next((node for node, allowed in answers.items() if free[node] + len(allowed) >= cpu), None)
            if node is None:
                return None
            taken += answers[node][: cpu - free[node]]
            free[node] = 0
        return taken


def under_budget(spare, **options):
    return Volcano(budget("web", spare, desired=6 - spare), labels=WEB, **options)


def in_gang(spare):
    group = objects.pod_group("training", min_member=6 - spare)
    return Volcano(group, **objects.member_of(group))


def test_a_gang_gets_the_six_pods_that_another_can_spare_three_to_a_node():
    lesser = objects.pod_group("lesser", min_member=10)
    urgent = objects.pod_group("urgent", min_member=2, priority_class="high")
    tasks = [waiting(f"task-{n}", cpu=3, **objects.member_of(urgent)) for n in (1, 2)]
    others = objects.priority_class("high", 1000), lesser, urgent, *tasks
    volcano = Volcano(*others, nodes=4, letters="abcd", **objects.member_of(lesser))

    assert sorted(volcano.cycle(tasks, cpu=3)) == ["a1", "a2", "b1", "b2", "c1", "c2"]


@pytest.mark.parametrize("limited", [under_budget, in_gang])
def test_only_the_plans_victims_are_allowed(limited):
    assert limited(3).ask_all(cpu=2) == ["a1", "b1"]


@pytest.mark.parametrize("limited", [under_budget, in_gang])
def test_a_second_job_gets_what_the_first_leaves(limited):
    volcano = limited(2)
    assert [volcano.ask_all(name=name) for name in "xyz"] == [["a1"], ["b1"], []]


def test_an_answer_is_not_repeated_once_the_budget_has_shrunk():
    volcano = under_budget(2)
    assert volcano.ask_all(cpu=2) == ["a1", "b1"]
    put(volcano.cluster, budget("web", 1, desired=5))
    assert volcano.ask_all(cpu=2) == []


def test_a_job_with_no_plan_uses_up_nothing():
    volcano = under_budget(1)
    assert (volcano.ask_all(cpu=2), volcano.ask_all(name="small")) == ([], ["a1"])


def test_tasks_that_nothing_limits_are_allowed_on_every_node():
    assert len(in_gang(5).ask_all()) == 6


def test_a_system_pod_is_not_held_back_but_what_it_may_take_counts():
    volcano = under_budget(1)
    assert volcano.ask("a1", "b1", name="system", priority=2_000_000_000) == ["a1", "b1"]
    assert volcano.ask("a2", "b2") == []


def test_a_job_that_has_room_but_still_asks_stays_within_the_budget():
    """It lacks something else, such as its queue's share."""
    volcano = under_budget(3)
    put(volcano.cluster, *(objects.node(name, cpu=3) for name in volcano.nodes))
    assert volcano.ask_all() == ["a1", "b1", "a2"]


def test_a_job_that_never_starts_gives_way():
    volcano, answers = under_budget(1), {}
    for second in range(int(TURN_SECONDS)):
        answers[second] = [bool(volcano.ask_all(name=name, at=NOW + second)) for name in ("stuck", "other")]
    assert [answers[second] for second in (0, SERVED_SECONDS, ASSUMED_SECONDS)] == [
        [True, False],
        [False, False],
        [False, True],
    ]


def test_a_plan_that_was_carried_out_is_followed_by_the_next_at_once():
    volcano = under_budget(2)
    assert volcano.ask_all() == ["a1"]
    put(drop(volcano.cluster, volcano.pods["a1"]), running("squatter", 500))
    assert len(volcano.ask_all(at=NOW + 1)) == 1


@given(
    limited=st.sampled_from([under_budget, in_gang]),
    spare=st.integers(0, 4),
    calls=st.lists(
        st.tuples(st.integers(1, 3), st.sampled_from("xyz"), st.integers(1, 2), st.booleans()), max_size=12
    ),
)
def test_whatever_volcano_takes_stays_within_the_limit(limited, spare, calls):
    volcano, taken = limited(spare), set()
    for node, job, cpu, watch_catches_up in calls:
        taken.update(volcano.ask(*sorted({f"a{node}", f"b{node}"} - taken), name=job, cpu=cpu))
        if watch_catches_up:
            drop(volcano.cluster, *(volcano.pods[uid] for uid in taken))
    assert len(taken) <= spare

import math
import random

import pytest

from sandbox import objects
from tests.support.clusters import NOW, cluster_of, drop, placements, plan_for, put, read, running, waiting
from webhook.preemption.searching.attempt import Attempt
from webhook.preemption.searching.draft import Draft
from webhook.preemption.searching.floors import FIRST_ROWS, RUNGS
from webhook.preemption.searching.search import finish


def crowded(chance, name):
    """A full node, often with more pods than a ladder has rungs."""
    sizes = [chance.randint(1, 4) for _ in range(chance.choice([0, 3, RUNGS, RUNGS + 1, 3 * RUNGS]))]
    gpus = {"example.com/gpu": "1"} if chance.random() < 0.3 else None
    pods = [
        running(f"{name}-{n}", chance.randint(1, 9), name, cpu=cpu, age=chance.randint(1, 99))
        for n, cpu in enumerate(sizes)
    ]
    return objects.node(name, cpu=sum(sizes) + chance.randint(0, 2), extended=gpus), pods


@pytest.mark.parametrize("seed", range(5))
def test_floors_ascend_and_no_node_beats_its_own_as_nodes_come_and_go(seed):
    chance, cluster, nodes, compared = random.Random(seed), cluster_of(), [], 0
    for turn in range(3):
        for number in range(FIRST_ROWS // 2):
            node, pods = crowded(chance, f"n{chance.randint(0, 999)}-{turn}-{number}")
            nodes.append(node)
            put(cluster, node, *pods)
        finish(cluster.survey(NOW))
        drop(cluster, *(nodes.pop(chance.randrange(len(nodes))) for _ in range(5)))
        survey = finish(cluster.survey(NOW))
        for cpu in (1, 7, 60, 150):
            gpus = {"example.com/gpu": "1"} if chance.random() < 0.2 else None
            preemptor = cluster.preemptor(
                read(waiting(priority=chance.randint(4, 12), cpu=cpu, requests=gpus))
            )
            floors = list(survey.floors.ascending(preemptor, preemptor.effective, as_of=survey.version))
            assert floors == sorted(floors)
            by_node = {floor[-1]: floor for floor in floors}
            assert by_node.keys() <= survey.views.keys()
            for view in survey.views.values():
                if choice := Attempt(NOW).choose(preemptor, view):
                    assert by_node[choice.node] <= choice.score
                    compared += 1
    assert compared > 100


def test_a_paused_plan_still_finds_the_room_that_it_saw():
    cluster = cluster_of(objects.node("n1", cpu=1), objects.node("n2", cpu=1), running("low", 1, "n2"))
    survey = finish(cluster.survey(NOW))
    finish(put(cluster, running("high", 500, "n1"), objects.node("n0", cpu=9)).survey(NOW))

    search = Draft(survey, Attempt(NOW)).search(cluster.preemptor(read(waiting())), math.inf)

    choice = finish(search.best())
    assert (choice.node, choice.victims) == ("n1", ())


def test_amounts_past_int64_thousandths_are_still_planned_for():
    cluster = cluster_of(
        objects.node("n1", memory="7Ei"),
        objects.node("n2"),
        running("hoarder", requests={"memory": "6Ei"}),
    )

    found = plan_for(cluster, waiting(requests={"memory": "2Ei"}))

    assert placements(found) == {"preemptor": ("n1", ["hoarder"])}


def test_a_resource_that_no_node_has_leaves_no_plan():
    cluster = cluster_of(objects.node("n1", cpu=1))

    found = plan_for(cluster, waiting(cpu=2, requests={"example.com/gpu": "1"}))

    assert (found.feasible, found.excluded) == (False, {"tooSmall": 1})

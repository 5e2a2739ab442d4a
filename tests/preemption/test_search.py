"""Lower bounds only save time, and a snapshot does not change under a plan."""

import random

import pytest

from sandbox import objects
from tests.support.clusters import (
    NOW,
    PROTECTED,
    budget,
    cluster_of,
    drop,
    placements,
    plan_for,
    put,
    read,
    running,
    terminating,
    waiting,
)
from webhook.preemption import Demand, Simulation, finish
from webhook.preemption.planner.lower_bounds import lower_bounds
from webhook.preemption.planner.plan import plan_for as plan_on
from webhook.preemption.planner.select_victims import selector_for

WEB = {"app": "web"}
GPU = {"example.com/gpu": "1"}


def crowded(chance, name):
    """A full node, often with more pods than a row of the table has buckets."""
    sizes = [chance.randint(1, 4) for _ in range(chance.choice([0, 3, 24, 25, 90]))]
    pods = []
    for number, cpu in enumerate(sizes):
        labels = chance.choice([None] * 8 + [PROTECTED, {"podrank.io/gang": f"{name}-{number % 2}"}])
        pod = running(
            f"{name}-{number}", chance.randint(1, 9), name, cpu=cpu, age=chance.randint(1, 99), labels=labels
        )
        pods.append(terminating(pod) if chance.random() < 0.02 else pod)
    if chance.random() < 0.2:
        pods.append(waiting(f"{name}-nominee", chance.randint(4, 12), status={"nominatedNodeName": name}))
    gpus = GPU if chance.random() < 0.3 else None
    return objects.node(name, cpu=sum(sizes) + chance.randint(0, 2), extended=gpus), pods


@pytest.mark.parametrize("seed", range(3))
def test_bounds_ascend_and_no_node_beats_its_own_as_nodes_come_and_go(seed):
    chance, cluster, nodes, compared = random.Random(seed), cluster_of(), [], 0
    for turn in range(3):
        for number in range(20):
            node, pods = crowded(chance, f"n{chance.randint(0, 999)}-{turn}-{number}")
            nodes.append(node)
            put(cluster, node, *pods)
        finish(cluster.snapshot(NOW))
        drop(cluster, *(nodes.pop(chance.randrange(len(nodes))) for _ in range(5)))
        snapshot = finish(cluster.snapshot(NOW))
        for cpu in (1, 7, 60, 150):
            pod = waiting(
                priority=chance.randint(4, 12), cpu=cpu, requests=GPU if chance.random() < 0.2 else None
            )
            preemptor = cluster.preemptor(read(pod))
            bounds = list(lower_bounds(snapshot.table, preemptor))
            assert bounds == sorted(bounds)
            by_node = {bound.node: bound for bound in bounds}
            assert by_node.keys() <= set(snapshot.nodes)
            selector = finish(selector_for(preemptor, Simulation.of(snapshot, NOW)))
            for candidate in filter(None, (selector.select(name).candidate for name in snapshot.nodes)):
                # Between whole gangs, a bound does not know whose pods started last.
                compare = slice(5 if candidate.score.takes_whole_gang else None)
                assert by_node[candidate.node][compare] <= candidate.score[compare]
                compared += 1
    assert compared > 50


def test_a_snapshot_keeps_its_nodes_pods_and_budgets_while_the_cluster_moves_on():
    nodes = objects.node("n1", cpu=1), objects.node("n2", cpu=1)
    cluster = cluster_of(*nodes, running("low", labels=WEB), running("high", 500, "n2"), budget("web", 1))
    snapshot = finish(cluster.snapshot(NOW))
    put(drop(cluster, nodes[1]), running("low", 500, labels=WEB), budget("web", 0), objects.node("n0", cpu=9))
    assert placements(plan_for(cluster, waiting())) == {"preemptor": ("n0", [])}

    found, _ = finish(plan_on(Demand([cluster.preemptor(read(waiting()))]), Simulation.of(snapshot, NOW)))

    assert placements(found) == {"preemptor": ("n1", ["low"])}


def test_amounts_past_int64_thousandths_are_still_planned_for():
    hoarder = running("hoarder", requests={"memory": "6Ei"})
    cluster = cluster_of(objects.node("n1", memory="7Ei"), objects.node("n2"), hoarder)

    assert placements(plan_for(cluster, waiting(requests={"memory": "2Ei"}))) == {
        "preemptor": ("n1", ["hoarder"])
    }


def test_a_resource_that_no_node_has_leaves_no_plan():
    found = plan_for(cluster_of(objects.node("n1", cpu=1)), waiting(cpu=2, requests=GPU))

    assert (found.feasible, found.excluded) == (False, {"tooSmall": 1})


def test_a_resource_of_its_own_on_each_node_adds_no_column_and_is_still_planned_for():
    nodes = [objects.node(f"n{n}", extended={f"example.com/r{n}": "1"}) for n in range(50)]
    own = {"example.com/r7": "1"}
    cluster = cluster_of(*nodes, running("holder", node="n7", limits=own))

    assert placements(plan_for(cluster, waiting(limits=own))) == {"preemptor": ("n7", ["holder"])}
    assert set(finish(cluster.snapshot(NOW)).table.columns) == {"cpu", "memory", "pods"}


def test_nodes_that_the_pod_cannot_use_do_not_end_the_search_for_fewer_victims():
    """By their bounds, the node where a port costs a second victim comes first, and the best one last."""
    port = {"name": "main", "ports": [{"hostPort": 80}], "resources": {"requests": {"cpu": "1"}}}
    taints = [{"key": "closed", "effect": "NoSchedule"}]
    cluster = cluster_of(
        objects.node("a", cpu=1),
        running("large", node="a", age=1),
        running("listening", node="a", age=2, containers=[port | {"resources": {}}]),
        *(objects.node(f"closed-{n}", cpu=1, taints=taints) for n in range(150)),
        *(running(f"p{n}", node=f"closed-{n}", age=10) for n in range(150)),
        objects.node("z", cpu=1),
        running("only", node="z", age=20),
    )
    assert placements(plan_for(cluster, waiting(containers=[port]))) == {"preemptor": ("z", ["only"])}

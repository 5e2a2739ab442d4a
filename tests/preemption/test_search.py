"""Floors only save time: every answer is the one that working out each node gives."""

import math
import random
from collections import namedtuple
from unittest.mock import patch

import pytest

from sandbox import objects
from tests.support.clusters import (
    NOW,
    cluster_of,
    drop,
    held,
    placements,
    plan_for,
    put,
    read,
    running,
    subject,
    waiting,
    wanted,
)
from tests.support.random_clusters import manifests_of, question_of, random_world
from webhook.preemption.plan import plan
from webhook.preemption.reservations.displace import State, agenda
from webhook.preemption.schedulers.offers import answer
from webhook.preemption.searching.attempt import Attempt
from webhook.preemption.searching.draft import Draft
from webhook.preemption.searching.floors import Floors
from webhook.preemption.searching.gap import Gap
from webhook.preemption.searching.node_view import NodeView
from webhook.preemption.searching.score import free_score
from webhook.preemption.searching.search import finish
from webhook.preemption.state.cluster import Cluster

SEEDS = 200
ASKING = ("pod", "reservation", "group")

Offer = namedtuple("Offer", "victims violations")


def without_floors(nodes):
    return patch.object(Floors, "ascending", lambda *_, **__: iter(sorted(map(free_score, nodes))))


def offers_for(pod, cluster, chance):
    """As kube-scheduler makes them, knowing nothing of Reservations; and one on a node the cache lacks."""
    preemptor, offers = cluster.preemptor(pod), {"unheard-of": Offer(["nobody"], 0)}
    for name, view in finish(cluster.survey(NOW)).views.items():
        gap = Gap(preemptor, NodeView(view.node, view.pods, (), ()), {}, None)
        lower = [each for each in reversed(gap.pool) if each.stored < preemptor.stored]
        if victims := gap.fewest(lower):
            offers[name] = Offer([each.uid for each in victims], int(chance.random() < 0.1))
    return offers


def test_the_extender_answers_as_if_it_read_every_offer():
    chosen = 0
    for seed in range(2 * SEEDS):
        chance, world = random.Random(seed), random_world(seed, "pod")
        cluster, pod = cluster_of(*manifests_of(world), policy=world.policy), read(question_of(world))
        offers = offers_for(pod, cluster, chance)
        if chance.random() < 0.3:
            cluster.promise(pod, chance.choice(world.nodes).name, (), NOW)  # spoils a view

        choice = finish(answer(pod, offers, cluster, NOW)).choice

        with without_floors(offers):
            assert choice == finish(answer(pod, offers, cluster, NOW)).choice, seed
        chosen += choice is not None
    assert chosen > SEEDS / 2


def test_an_offer_that_counts_on_reserved_room_is_not_passed_over():
    nodes = objects.node("n1", cpu=3), objects.node("n2", cpu=2)
    pods = running("low", 1), running("high", 9), running("middle", 5, "n2", cpu=2)
    cluster = cluster_of(*nodes, *pods, held("reserved", 50))
    finish(cluster.survey(NOW))
    offers = {"n1": Offer(["low"], 0), "n2": Offer(["middle"], 0)}

    assert finish(answer(read(waiting(cpu=2)), offers, cluster, NOW)).choice.node == "n1"


def test_a_view_is_not_judged_by_the_floor_of_a_later_one():
    cluster, visitor = cluster_of(objects.node("n1", cpu=1)), running("visitor", 500)
    finish(cluster.survey(NOW))
    steps = plan(read(waiting()), put(cluster, objects.node("n2", cpu=0)), NOW)
    next(steps)
    finish(put(cluster, visitor).refresh(NOW))
    drop(cluster, visitor)

    assert placements(finish(steps)) == {"preemptor": ("n1", [])}


def test_no_preemption_begins_for_free_room_on_a_node_that_left_and_came_back():
    node = objects.node("n1", cpu=2)
    cluster = cluster_of(node, held("spare"), wanted(), policy={"reservations": {"action": "Evict"}})
    finish(cluster.survey(NOW))
    tainted = objects.node("n2", taints=[{"key": "special", "effect": "NoSchedule"}])
    steps = agenda(put(cluster, tainted), NOW)
    next(steps)
    drop(cluster, node)
    next(steps)
    finish(put(cluster, node).refresh(NOW))

    assert [(case.state, case.moves) for case in finish(steps).cases] == [(State.HAS_ROOM, ())]


def disturbed(steps, cluster, manifests, chance):
    """Finishes `steps`, with objects changing and views being rebuilt at every pause."""
    while True:
        try:
            next(steps)
        except StopIteration as done:
            return done.value
        for manifest in chance.choices(manifests, k=8):
            chance.choice([put, put, drop])(cluster, manifest)
            if chance.random() < 0.3:
                finish(cluster.refresh(NOW))


def two_worlds(seed, asking):
    world = random_world(seed, asking)
    manifests = manifests_of(world)
    return (
        world,
        cluster_of(*manifests, policy=world.policy),
        manifests + manifests_of(random_world(~seed, asking)),
    )


def test_a_disturbed_survey_leads_to_the_best_of_its_views():
    for seed in range(SEEDS):
        world, cluster, manifests = two_worlds(seed, "pod")
        events = [each for each in manifests if each["kind"] in ("Pod", "Reservation")]
        survey = disturbed(cluster.survey(NOW), cluster, events, random.Random(seed))
        preemptor = cluster.preemptor(read(question_of(world)))

        best = finish(Draft(survey, Attempt(NOW)).search(preemptor, math.inf).best())

        choices = filter(None, (Attempt(NOW).choose(preemptor, view) for view in survey.views.values()))
        assert best == min(choices, key=lambda choice: choice.score, default=None), seed


@pytest.mark.parametrize("asking", ASKING)
def test_a_disturbed_plan_ends_and_leaves_nothing_stale(asking):
    for seed in range(SEEDS // 4):
        world, cluster, manifests = two_worlds(seed, asking)
        question = question_of(world)
        disturbed(plan(subject(cluster, question), cluster, NOW), cluster, manifests, random.Random(seed))
        fresh = Cluster(cluster.store, cluster.ranker.policy)

        for at in (NOW, NOW + 2 * 86400):  # by then every Reservation has expired
            found = placements(plan_for(cluster, question, at))
            with without_floors([node.name for node in cluster.store.nodes]):
                assert found == placements(plan_for(fresh, question, at)), seed

"""Random small clusters against a brute-force oracle. Set SEEDS in the environment for a longer run."""

import math
import os
import random
from collections import Counter, defaultdict

import msgspec
import pytest

from tests.support import oracle
from tests.support.clusters import (
    NOW,
    cluster_of,
    drop,
    placements,
    plan_for,
    put,
    reasons,
    subject,
    verdicts,
)
from tests.support.random_clusters import manifest_of, manifests_of, question_of, random_world
from webhook.policy.schema import Policy
from webhook.preemption.searching.attempt import Attempt
from webhook.preemption.searching.search import finish

SEEDS = int(os.environ.get("SEEDS", "300"))
ALLOWING = {"LowerPriority", "Terminating"}


def cases(asking):
    for seed in range(SEEDS):
        world = random_world(seed, asking)
        yield seed, world, cluster_of(*manifests_of(world), policy=world.policy)


def planned(world, cluster):
    """For each node in the plan, its newcomers and victims. None if there is no plan."""
    found = placements(plan_for(cluster, question_of(world)))
    if found is None:
        return None
    named = {each.name: each for each in (*world.nodes, *world.pods, *world.holds, *world.preemptors)}
    sites = defaultdict(lambda: ([], []))
    for name, (node, victims) in found.items():
        sites[named[node]][0].append(named[name])
        sites[named[node]][1].extend(named[victim] for victim in victims)
    return sites


def check_sound(seed, world, cluster, sites):
    everyone = [victim for _, victims in sites.values() for victim in victims]
    assert len(set(everyone)) == len(everyone), seed
    assert oracle.within_limits(world, world.preemptors[0], everyone), seed
    for node, (newcomers, victims) in sites.items():
        assert oracle.fits(world, node, victims, newcomers), seed
        for victim in victims:
            assert any(oracle.may_take(world, newcomer, victim) for newcomer in newcomers), seed
            assert not oracle.fits(world, node, set(victims) - {victim}, newcomers), (seed, victim.name)
    return everyone


def highest(victims):
    return max((victim.priority for victim in victims if not victim.terminating), default=-math.inf)


@pytest.mark.parametrize("asking", ["pod", "reservation"])
def test_a_plan_is_sound_and_exists_whenever_brute_force_finds_one(asking):
    seen = Counter()
    for seed, world, cluster in cases(asking):
        sites, possible = planned(world, cluster), list(oracle.solutions(world, world.preemptors[0]))
        assert (sites is not None) == bool(possible), seed
        if sites is None:
            seen["no plan"] += 1
            continue
        victims = check_sound(seed, world, cluster, sites)
        asked = [manifest_of(world, victim) for victim in victims]
        assert set(reasons(cluster, question_of(world), *asked)) <= ALLOWING, seed
        assert bool(victims) == all(needed for _, needed in possible), seed
        seen[min(len(victims), 2)] += 1
    assert min(seen[outcome] for outcome in ("no plan", 0, 1, 2)) > SEEDS / 40, seen


@pytest.mark.parametrize("asking", ["pod", "reservation"])
def test_no_plan_has_a_less_important_top_victim(asking):
    for seed in range(SEEDS):
        world = random_world(seed, asking)
        # A budget that is only preferred comes before priority, so none is left here.
        world.policy["victims"]["disruptionBudgets"] = "Strict"
        world.budgets = {key: limits for key, limits in world.budgets.items() if key[0] == "default"}
        world.preemptors[0].priority = 10
        if sites := planned(world, cluster_of(*manifests_of(world), policy=world.policy)):
            ((_, victims),) = sites.values()
            best = min(highest(each) for _, each in oracle.solutions(world, world.preemptors[0]))
            assert highest(victims) == best, seed


def test_a_group_plan_is_sound_and_reaches_the_minimum():
    evicting = 0
    for seed, world, cluster in cases("group"):
        if (sites := planned(world, cluster)) is None:
            continue
        victims = check_sound(seed, world, cluster, sites)
        members = {pod for pod in world.pods if (pod.namespace, pod.gang) == ("default", "g")}
        staying = [pod for pod in members - oracle.with_owners(victims) if not pod.terminating]
        placed = sum(len(newcomers) for newcomers, _ in sites.values())
        assert len(staying) + placed >= world.gangs["default", "g"][0], seed
        evicting += bool(victims)
    assert evicting > SEEDS / 10


@pytest.mark.parametrize("asking", ["pod", "reservation"])
def test_each_verdict_agrees_with_the_oracle(asking):
    for seed, world, cluster in cases(asking):
        preemptor, question = world.preemptors[0], question_of(world)
        for victim in (each for each in (*world.pods, *world.holds) if each.node):
            allowed = oracle.may_take(world, preemptor, victim) and oracle.within_limits(
                world, preemptor, [victim]
            )
            (reason,) = reasons(cluster, question, manifest_of(world, victim))
            assert (reason in ALLOWING) == allowed, (seed, victim.name, reason)


@pytest.mark.parametrize("asking", ["pod", "reservation"])
def test_the_search_with_floors_equals_trying_every_node(asking):
    for seed, world, cluster in cases(asking):
        preemptor = cluster.preemptor(subject(cluster, question_of(world)))
        choices = [
            Attempt(NOW).choose(preemptor, view) for view in finish(cluster.survey(NOW)).views.values()
        ]
        best = min(filter(None, choices), key=lambda choice: choice.score, default=None)
        expected = best and {"preemptor": (best.node, [victim.subject.name for victim in best.victims])}
        assert placements(plan_for(cluster, question_of(world))) == expected, seed


def answers(world, cluster, at=NOW):
    found = plan_for(cluster, question_of(world), at)
    victims = [manifest_of(world, each) for each in (*world.pods, *world.holds)]
    judged = verdicts(cluster, question_of(world), *victims, at=at)
    return placements(found), found.message, found.blocked, found.excluded, found.unchecked, judged


def identity(manifest):
    return manifest["apiVersion"], manifest["kind"], *map(manifest["metadata"].get, ("namespace", "name"))


@pytest.mark.parametrize("asking", ["pod", "reservation", "group"])
def test_the_order_of_events_does_not_change_the_answer(asking):
    """Another world, with many of the same names, turns into this one. Questions fill the caches."""
    for seed in range(SEEDS // 6):
        rng = random.Random(seed)
        world, former = random_world(seed, asking), random_world(-1 - seed, asking)
        final, stale = manifests_of(world), manifests_of(former)
        stale += [{**each, "metadata": {"name": "default"}} for each in stale[:1] if seed % 3 == 0]
        stale += [each | {"value": 4} for each in stale if each["kind"] == "PriorityClass" and seed % 2]
        cluster = cluster_of(*stale, policy=former.policy)
        kept = set(map(identity, final))
        events = [(put, each) for each in final] + [
            (drop, each) for each in stale if identity(each) not in kept
        ]
        events.append((lambda target, policy: target.use(msgspec.convert(policy, Policy)), world.policy))
        rng.shuffle(events)
        for action, manifest in events:
            if action is put and rng.random() < 0.2:
                drop(cluster, manifest)
            if rng.random() < 0.1 or manifest is events[-1][1]:
                answers(world, cluster, NOW - 2000)
            action(cluster, manifest)
        assert answers(world, cluster) == answers(world, cluster_of(*final, policy=world.policy)), seed


@pytest.mark.parametrize("asking", ["pod", "group"])
def test_no_single_event_leaves_a_stale_answer(asking):
    """In a long run of events, a later one can hide what an earlier one failed to spoil."""
    for seed in range(SEEDS // 15):
        rng = random.Random(seed)
        world, other = random_world(seed, asking), random_world(-1 - seed, asking)
        state = {identity(each): each for each in manifests_of(world)}
        cluster = cluster_of(*state.values(), policy=world.policy)
        for manifest in rng.sample(manifests_of(other), 12):
            answers(world, cluster)
            if rng.random() < 0.4 and manifest["kind"] != "Namespace":
                drop(cluster, state.pop(identity(manifest), manifest))
            else:
                opted_out = manifest | {"metadata": {"name": manifest["metadata"]["name"]}}
                state[identity(manifest)] = opted_out if manifest["kind"] == "Namespace" else manifest
                put(cluster, state[identity(manifest)])
            fresh = cluster_of(*state.values(), policy=world.policy)
            assert answers(world, cluster) == answers(world, fresh), (seed, identity(manifest))

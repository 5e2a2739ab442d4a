"""However a cache came to hold a cluster, it gives the same answers. Set SEEDS for a longer run."""

import os
import random

import msgspec
import pytest

from tests.seeded import mixes
from tests.seeded.draft import priority_classes
from tests.support.clusters import NOW, cluster_of, drop, placements, plan_for, put, verdicts
from webhook.policy.schema import Policy

SEEDS = int(os.environ.get("SEEDS", "300"))
MIXES = [mixes.guarded, mixes.reserving, mixes.group]


def manifests_of(draft):
    return [*priority_classes(), *draft.manifests]


def answers(draft, cluster, at=NOW):
    found = plan_for(cluster, draft.question, at)
    victims = [*draft.running, *(each for each in draft.others if each["kind"] == "Reservation")]
    judged = verdicts(cluster, draft.question, *victims, at=at)
    return placements(found), found.message, found.blocked, found.excluded, found.unchecked, judged


def identity(manifest):
    return manifest["apiVersion"], manifest["kind"], *map(manifest["metadata"].get, ("namespace", "name"))


def opted_out(namespace):
    return namespace | {"metadata": {"name": namespace["metadata"]["name"]}}


def use(cluster, policy):
    cluster.use(msgspec.convert(policy, Policy))


@pytest.mark.parametrize("mix", MIXES)
def test_the_order_of_events_does_not_change_the_answer(mix):
    """Another cluster, with many of the same names, turns into this one. Questions fill the caches."""
    for seed in range(SEEDS // 6):
        rng, draft, former = random.Random(seed), mix(seed), mix(SEEDS + seed)
        final, stale = manifests_of(draft), manifests_of(former)
        stale += [opted_out(each) for each in stale if each["kind"] == "Namespace" and seed % 3 == 0]
        stale += [each | {"value": 4} for each in stale if each["kind"] == "PriorityClass" and seed % 2]
        cluster, kept = cluster_of(*stale, policy=former.policy), set(map(identity, final))
        events = [(put, each) for each in final] + [
            (drop, each) for each in stale if identity(each) not in kept
        ]
        events.append((use, draft.policy))
        rng.shuffle(events)
        for action, manifest in events:
            if action is put and rng.random() < 0.2:
                drop(cluster, manifest)
            if rng.random() < 0.1 or manifest is events[-1][1]:
                answers(draft, cluster, NOW - 2000)
            action(cluster, manifest)
        assert answers(draft, cluster) == answers(draft, cluster_of(*final, policy=draft.policy)), seed


@pytest.mark.parametrize("mix", MIXES)
def test_no_single_event_leaves_a_stale_answer(mix):
    """In a long run of events, a later one can hide what an earlier one failed to spoil."""
    for seed in range(SEEDS // 15):
        rng, draft = random.Random(seed), mix(seed)
        state = {identity(each): each for each in manifests_of(draft)}
        cluster = cluster_of(*state.values(), policy=draft.policy)
        others = mix(SEEDS + seed).manifests
        for manifest in rng.sample(others, min(12, len(others))):
            answers(draft, cluster)
            if rng.random() < 0.4 and manifest["kind"] != "Namespace":
                drop(cluster, state.pop(identity(manifest), manifest))
            else:
                state[identity(manifest)] = (
                    opted_out(manifest) if manifest["kind"] == "Namespace" else manifest
                )
                put(cluster, state[identity(manifest)])
            fresh = cluster_of(*state.values(), policy=draft.policy)
            assert answers(draft, cluster) == answers(draft, fresh), (seed, identity(manifest))

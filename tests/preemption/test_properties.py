"""Seeded clusters against the brute-force oracle. Set SEEDS in the environment for a longer run."""

import os
from collections import Counter
from functools import cache
from typing import NamedTuple

import pytest

from tests.oracle import guards
from tests.oracle.cluster import Cluster, Pod
from tests.oracle.fit import fits
from tests.oracle.reservations import with_owners
from tests.oracle.search import best, group_can_be_placed, importance, subsets
from tests.seeded import mixes
from tests.seeded.draft import Draft, name_of, priority_classes
from tests.support.clusters import NOW, cluster_of, placements, plan_for, reasons

SEEDS = int(os.environ.get("SEEDS", "300"))
ALONE = [mixes.filtered, mixes.guarded, mixes.among_gangs, mixes.reserved, mixes.reserving]
GROUPS = [mixes.group, mixes.small_group]
ONCE_FAILED = {mixes.group: (949, 1357)}
"""Rare cases from longer runs. Here, the user of a ReadWriteOncePod claim was reprieved on another node."""
ALLOWING = {"LowerPriority", "Terminating"}


class Case(NamedTuple):
    """A cluster, and podrank's plan for it in the oracle's terms."""

    seed: int
    draft: Draft
    cluster: Cluster
    preemptors: list[Pod]
    placements: dict | None
    victims: frozenset

    def fits_with(self, victims):
        return fits(self.cluster, self.placements, victims)

    def is_legal(self, victims):
        return guards.within_limits(self.cluster, self.preemptors[0], victims)

    @property
    def whole_gangs(self):
        return guards.whole_gangs(self.cluster, self.victims)

    @property
    def own_gang(self):
        """Of a group that asks."""
        group = guards.group_of(self.cluster, self.preemptors[0])
        return guards.gangs(self.cluster).get(group, guards.Gang(frozenset(), group.spec["minMember"]))


def cache_of(draft):
    return cluster_of(*priority_classes(), *draft.manifests, policy=draft.policy)


def case_of(seed, draft):
    cluster = Cluster([*priority_classes(), *draft.manifests], NOW, draft.policy)
    named = {each.name: each for each in (*cluster.nodes, *cluster.pods, *cluster.reservations)}
    preemptors = [named[name_of(each)] for each in draft.waiting or [draft.question]]
    found = placements(plan_for(cache_of(draft), draft.question))
    nodes = found and {named[name]: named[node] for name, (node, _) in found.items()}
    victims = [named[name] for _, names in (found or {}).values() for name in names]
    assert len(set(victims)) == len(victims), seed
    return Case(seed, draft, cluster, preemptors, nodes, frozenset(victims))


@cache
def cases(mix):
    return [case_of(seed, mix(seed)) for seed in (*range(SEEDS), *ONCE_FAILED.get(mix, ()))]


def plans(mix):
    return [case for case in cases(mix) if case.placements is not None]


def failing(cases, holds):
    return [case.seed for case in cases if not holds(case)]


@pytest.mark.parametrize("mix", [*ALONE, *GROUPS])
def test_the_pods_of_a_plan_pass_every_filter(mix):
    assert failing(plans(mix), lambda case: case.fits_with(case.victims)) == []
    sizes = Counter(case.placements and min(len(case.victims), 2) for case in cases(mix))
    assert min(sizes[size] for size in (None, 0, 1, 2)) > SEEDS / 100, sizes


@pytest.mark.parametrize("mix", [*ALONE, *GROUPS])
def test_the_victims_of_a_plan_pass_every_guard(mix):
    def holds(case):
        members = {pod for gang in case.whole_gangs for pod in gang.members}
        return case.is_legal(case.victims) and all(
            any(guards.may_take(case.cluster, each, victim, victim in members) for each in case.preemptors)
            for victim in case.victims
        )

    assert failing(plans(mix), holds) == []


@pytest.mark.parametrize("mix", [*ALONE, *GROUPS])
def test_no_victim_is_needless(mix):
    def holds(case):
        fewer = (case.victims - {victim} for victim in case.victims)
        return not any(case.is_legal(victims) and case.fits_with(victims) for victims in fewer)

    assert failing(plans(mix), holds) == []


@pytest.mark.parametrize("mix", ALONE)
def test_there_is_a_plan_whenever_brute_force_finds_one(mix):
    refused = (case for case in cases(mix) if case.placements is None)
    assert failing(refused, lambda case: best(case.cluster, *case.preemptors) is None) == []


@pytest.mark.parametrize("mix", ALONE)
def test_no_plan_has_a_less_important_top_victim(mix):
    def holds(case):
        found = best(case.cluster, *case.preemptors)
        return found is None or importance(case.victims)[0] <= importance(found[1])[0]

    def has_only_strict_budgets(case):
        """One that is merely preferred comes before priority."""
        strict = "Prefer" not in str(case.draft.policy) and case.preemptors[0].priority < guards.OVERRIDE
        return all(strict and b.namespace == case.draft.home for b in case.cluster.all("PodDisruptionBudget"))

    assert failing(filter(has_only_strict_budgets, plans(mix)), holds) == []


def plans_against_gangs():
    every = (case for mix in (*ALONE, *GROUPS) for case in plans(mix))
    return [case for case in every if case.preemptors[0].priority < guards.OVERRIDE]


def test_no_plan_leaves_a_gang_between_one_pod_and_its_minimum():
    outcomes = Counter()
    for case in plans_against_gangs():
        gone = with_owners(case.victims)
        for members, minimum in guards.guarded_gangs(case.cluster):
            if members & gone:
                assert not 0 < len(members - gone) < minimum, case.seed
                outcomes["surplus" if members - gone else "whole"] += 1
                outcomes["from several nodes"] += members <= gone and len({pod.node for pod in members}) > 1
    assert min(outcomes[each] for each in ("surplus", "whole", "from several nodes")) > SEEDS / 30, outcomes


def test_a_gang_goes_whole_only_if_neither_sparing_it_nor_its_surplus_would_do():
    had_surplus = 0
    for case in plans_against_gangs():
        for members, minimum in case.whole_gangs:
            had_surplus += len(members) > minimum
            for part in subsets(members):
                fewer = case.victims - members | {*part}
                assert fewer == case.victims or not (case.is_legal(fewer) and case.fits_with(fewer)), (
                    case.seed
                )
    assert had_surplus > SEEDS / 100


@pytest.mark.parametrize("mix", GROUPS)
def test_a_group_reaches_its_minimum_and_spares_its_own_pods(mix):
    def holds(case):
        members, minimum = case.own_gang
        return not members & with_owners(case.victims) and len(members) + len(case.placements) >= minimum

    assert failing(plans(mix), holds) == []


def test_a_group_of_unlike_pods_has_a_plan_whenever_brute_force_finds_one():
    def is_hopeless(case):
        members, minimum = case.own_gang
        return not group_can_be_placed(case.cluster, case.preemptors, minimum - len(members), members)

    assert failing((case for case in cases(mixes.small_group) if case.placements is None), is_hopeless) == []
    assert failing(plans(mixes.small_group), lambda case: not is_hopeless(case)) == []


@pytest.mark.parametrize("mix", [mixes.guarded, mixes.reserved, mixes.reserving])
def test_each_verdict_agrees_with_the_oracle(mix):
    for case in cases(mix):
        (preemptor,), podrank = case.preemptors, cache_of(case.draft)
        for victim in (each for each in (*case.cluster.pods, *case.cluster.reservations) if each.node):
            allowed = guards.may_take(case.cluster, preemptor, victim) and case.is_legal({victim})
            # Only a plan takes a gang whole, even a gang of one pod.
            allowed &= guards.overrides(preemptor) or not guards.whole_gangs(case.cluster, {victim})
            (reason,) = reasons(podrank, case.draft.question, victim.manifest)
            assert (reason in ALLOWING) == allowed, (case.seed, victim, reason)

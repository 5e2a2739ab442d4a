"""Choosing the victims that make room on one node."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations, groupby, islice

from msgspec.structs import replace

from webhook.model.meta import Record
from webhook.model.reservation import Reservation
from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.filters import Filters, Needs, prepare_filters
from webhook.preemption.filters.framework import RuledOut
from webhook.preemption.guards import Guards
from webhook.preemption.planner.reprieve import conditions_hold, reprieve
from webhook.preemption.planner.score import Score, score
from webhook.preemption.planner.simulation import Simulation
from webhook.preemption.planner.within_budgets import within_budgets
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.steps import Steps, finish
from webhook.preemption.victim import Victim, eviction_order, total_requests

GANG_CHOICES = 16
"""The ways tried on one node to choose between gangs' surplus and the whole of them: all, for four gangs."""

Eligible = Callable[[Victim], bool]
"""Narrows the victims to those that the caller could act on."""


def anyone(_victim: Victim) -> bool:
    return True


class Candidate(Record):
    """A node, and the victims that make room on it."""

    score: Score
    victims: tuple[Victim, ...]
    """Most important first."""
    via: Reservation | None = None

    @property
    def node(self) -> str:
        return self.score.node


class Kept(dict[str, Reason]):
    """The victims that could not be taken, by UID."""

    lapses_at = math.inf
    """The earliest that one of their guards ends by itself."""


_NOBODY = Kept()


class Selection(Record):
    """What came of trying one node."""

    candidate: Candidate | None = None
    kept: Kept = _NOBODY
    ruled_out: RuledOut | None = None


class VictimSelector:
    """The filters and guards of one preemptor on one simulation, ready to be tried on any node."""

    def __init__(
        self, preemptor: Preemptor, simulation: Simulation, filters: Filters, eligible: Eligible
    ) -> None:
        self.preemptor, self.simulation = preemptor, simulation
        self.filters = filters
        self._guards = Guards(preemptor, simulation.at)
        self._eligible = eligible

    def entries(self, node: NodeInfo) -> list[NodeInfo]:
        """The node through each Reservation that is meant for the preemptor, and then beside them."""
        if not node.reservations:
            return [node]
        usable = [each for each in node.reservations if self.preemptor.can_use(each.reservation)]
        return [*map(node.through, usable), node]

    def ways_to_fit(self, name: str) -> list[Reservation | None]:
        """With no further victim: through which Reservations, or with None beside them."""
        node = self.simulation.snapshot.nodes.get(name)
        if node is None or self.filters.rule_out(node):
            return []
        entries = ((entry, self.filters.needs(entry)) for entry in self.entries(node))
        return [_via(entry) for entry, needs in entries if isinstance(needs, Needs) and needs.met]

    def select(self, name: str) -> Selection:
        node = self.simulation.snapshot.nodes.get(name)
        if node is None:
            return Selection()
        if ruled_out := self.filters.rule_out(node):
            return Selection(ruled_out=ruled_out)
        ways = []
        for entry in self.entries(node):
            needs = self.filters.needs(entry)
            if not isinstance(needs, Needs):
                return Selection(ruled_out=needs)
            ways.append((entry, needs))
        kept = Kept()
        best = _best([self._through(entry, needs, entry.victims, kept) for entry, needs in ways])
        # Victims picked for one way in may be more than another way needs.
        while best is not None and len(ways) > 1:
            chosen = {each.uid for victim in best.victims for each in (victim, *victim.members)}
            pools = ([each for each in entry.victims if each.uid in chosen] for entry, _ in ways)
            fewer = _best([self._through(*way, pool, Kept()) for way, pool in zip(ways, pools, strict=True)])
            if fewer is None or fewer.score.pods >= best.score.pods:
                break
            best = fewer
        if best is None:
            for held in node.reservations:
                self.allowed(held.owners, kept)
        return Selection(best, kept)

    def allowed(self, victims: Sequence[Victim], kept: Kept) -> list[Victim]:
        """Those that could each be evicted, were they the only victim. The others go into `kept`."""
        allowed, allies = [], self.simulation.allies
        for victim in victims:
            if victim.uid in allies or (
                victim.members and any(each.uid in allies for each in victim.members)
            ):
                continue
            if not self._eligible(victim):
                continue
            if refusal := self._guards.refusal(victim):
                guard, whom = refusal
                kept[victim.uid] = guard.reason
                if self.simulation.at < (lapses_at := guard.lapses_at(whom)) < kept.lapses_at:
                    kept.lapses_at = lapses_at
            elif (
                victim.disruptions
                and not self.preemptor.overrides
                and (spent := self.simulation.exceeded([victim]))
            ):
                kept[victim.uid] = spent.reason
            else:
                allowed.append(victim)
        return allowed

    def whole_gangs(self, pool: Sequence[Victim], kept: Kept) -> list[Victim]:
        """The gangs that may go whole, of those that cannot spare all the pods that they have in `pool`."""
        return [gang for pods in self._by_gang(pool, kept) for gang in self._whole(pods, kept)]

    def _by_gang(self, pool: Sequence[Victim], kept: Kept) -> list[list[Victim]]:
        local: dict[object, list[Victim]] = {}
        for victim in () if self.preemptor.overrides else pool:
            if victim.gang and kept.get(victim.uid, Reason.GANG_MINIMUM) is Reason.GANG_MINIMUM:
                local.setdefault(victim.gang, []).append(victim)
        return list(local.values())

    def _whole(self, pods: Sequence[Victim], kept: Kept) -> list[Victim]:
        spent, key = self.simulation.exceeded(pods), pods[0].gang
        if spent is None or spent.reason is not Reason.GANG_MINIMUM or key is None:
            return []
        return self.allowed([replace(self.simulation.whole_gang(key), frees=total_requests(pods))], kept)

    def _through(self, node: NodeInfo, needs: Needs, pool: Sequence[Victim], kept: Kept) -> Candidate | None:
        if needs.met:
            return Candidate(score(node.name, ()), (), _via(node))
        singles = self.allowed(pool, kept)
        best = self._cheapest(node, needs, singles, kept)
        gangs: list[Victim] = []
        # Gathering a gang from every node is dear, so the higher ones wait until the lower have failed.
        for priority, peers in groupby(sorted(self._by_gang(pool, kept), key=_highest), _highest):
            if best is not None and best.score.importance <= (0, priority, False):
                break
            if more := [gang for pods in peers for gang in self._whole(pods, kept)]:
                gangs += more
                best = _best([best, self._with_gangs(node, needs, singles, gangs)])
        return best

    def _with_gangs(
        self, node: NodeInfo, needs: Needs, singles: list[Victim], gangs: list[Victim]
    ) -> Candidate | None:
        def taking(whole: Sequence[Victim]) -> Candidate | None:
            keys = {gang.gang for gang in whole}
            pool = [*(each for each in singles if each.gang not in keys), *whole]
            candidate = self._cheapest(node, needs, sorted(pool, key=eviction_order), Kept())
            return candidate if candidate and self._holds_elsewhere(candidate) else None

        # A gang is in the pool either whole or as its surplus. Going whole can also tighten a spread.
        with_surplus = {each.gang for each in singles}
        optional = [
            gang.uid for gang in gangs if gang.gang in with_surplus or self.preemptor.pod.placement.spread
        ]
        choices = (spared for size in range(len(optional) + 1) for spared in combinations(optional, size))
        pools = (
            [gang for gang in gangs if gang.uid not in spared] for spared in islice(choices, GANG_CHOICES)
        )
        best = _best([taking(whole) for whole in pools if whole])
        for gang in best.victims if best and optional else ():
            assert best is not None
            if gang.is_whole_gang:
                spared = taking([each for each in best.victims if each.is_whole_gang and each is not gang])
                if spared is not None and spared.score.importance <= best.score.importance:
                    best = spared
        return best

    def _holds_elsewhere(self, candidate: Candidate) -> bool:
        """A gang's pods on other nodes can empty a domain, and so tighten a spread."""
        if not self.preemptor.pod.placement.spread:
            return True
        after = finish(selector_for(self.preemptor, self.simulation.evict(candidate.victims)))
        return bool(after.ways_to_fit(candidate.node))

    def _cheapest(self, node: NodeInfo, needs: Needs, allowed: list[Victim], kept: Kept) -> Candidate | None:
        pools = [allowed]
        if not conditions_hold(needs, allowed):
            # kube-scheduler gives up here, having removed the very pod that an affinity needs.
            pools = [[each for each in allowed if each is not staying] for staying in allowed]
        return _best([self._reprieved(node, needs, pool, kept) for pool in pools])

    def _reprieved(self, node: NodeInfo, needs: Needs, allowed: list[Victim], kept: Kept) -> Candidate | None:
        # As in kube-scheduler: first those that would break a preferred budget, then the most important.
        order = allowed[::-1]
        if violating := self.simulation.violating(order, self.preemptor.overrides):
            order.sort(key=lambda victim: victim.uid not in violating)
        victims = reprieve(needs, order)
        if victims and not self.preemptor.overrides and self.simulation.exceeded(victims):
            affordable = within_budgets(needs.shortfalls, order[::-1], self.simulation)
            victims = (
                reprieve(needs, [each for each in order if each.uid in affordable]) if affordable else None
            )
            if victims is None:
                kept.update(
                    (uid, spent.reason) for uid, spent in self.simulation.unaffordable(allowed).items()
                )
        if victims is None:
            return None
        victims.sort(key=eviction_order, reverse=True)
        violations = sum(victim.uid in violating for victim in victims)
        return Candidate(score(node.name, victims, violations), tuple(victims), _via(node))


def _highest(pods: Sequence[Victim]) -> int:
    return max(pod.effective for pod in pods)


def selector_for(
    preemptor: Preemptor, simulation: Simulation, eligible: Eligible = anyone
) -> Steps[VictimSelector]:
    filters = yield from prepare_filters(preemptor, simulation.snapshot)
    return VictimSelector(preemptor, simulation, filters, eligible)


def _via(node: NodeInfo) -> Reservation | None:
    return node.entered.reservation if node.entered else None


def _best(candidates: Sequence[Candidate | None]) -> Candidate | None:
    return min(filter(None, candidates), key=lambda candidate: candidate.score, default=None)

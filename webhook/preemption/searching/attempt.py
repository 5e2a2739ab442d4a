"""Choosing the victims on one node."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from webhook.model.meta import Record
from webhook.model.reservation import Reservation
from webhook.preemption.judging.limits import BudgetLimit, Limit, Spending
from webhook.preemption.judging.occupant import Occupant, eviction_order
from webhook.preemption.judging.preemptor import Preemptor
from webhook.preemption.judging.reasons import Reason
from webhook.preemption.judging.verdicts import refusal
from webhook.preemption.searching.affordable import affordable
from webhook.preemption.searching.gap import Gap, gaps
from webhook.preemption.searching.node_view import NodeView
from webhook.preemption.searching.score import Score, score

TOO_SMALL = "tooSmall"
UNREADABLE = "unreadableObject"


class Choice(Record):
    score: Score
    victims: tuple[Occupant, ...]
    """Most important first."""
    via: Reservation | None = None

    @property
    def node(self) -> str:
        return self.score[-1]

    @property
    def violations(self) -> int:
        """Victims beyond what a budget that is only preferred allows."""
        return self.score[0]


@dataclass
class Attempt:
    """One search for room, perhaps for several pods, and what stood in its way."""

    at: float
    allies: Container[str] = ()
    """The pods planned for, and the rest of their gang: evicting one to place another gains nothing."""
    own_queue: bool = False
    """Leaves the jobs of other queues alone."""
    spending: Spending = field(default_factory=Spending)
    blocked: dict[str, Reason] = field(default_factory=dict)
    """By the UID of the occupant that could not be taken."""
    excluded: dict[str, str] = field(default_factory=dict)
    """By node: why no eviction at all could make it fit."""

    def choose(self, preemptor: Preemptor, view: NodeView, pods_only: bool = False) -> Choice | None:
        name = view.node.name
        if obstacle := _obstacle(preemptor, view):
            self.excluded[name] = obstacle
            return None
        ways = list(gaps(preemptor, view, self.allies))
        pools = [
            [each for each in way.pool if not (pods_only and isinstance(each.subject, Reservation))]
            for way in ways
        ]
        best = self._best(preemptor, name, ways, pools)
        # Victims picked for one way in may be more than another way needs.
        while best is not None and len(ways) > 1:
            chosen = {victim.uid for victim in best.victims}
            fewer = self._best(
                preemptor, name, ways, [[each for each in pool if each.uid in chosen] for pool in pools]
            )
            if fewer is None or len(fewer.victims) == len(chosen):
                break
            best = fewer
        if best is None:
            for held in view.held:
                self._allowed(preemptor, held.owners)
        return best

    def _best(
        self, preemptor: Preemptor, node: str, ways: list[Gap], pools: list[list[Occupant]]
    ) -> Choice | None:
        choices = filter(
            None, [self._through(preemptor, node, *each) for each in zip(ways, pools, strict=True)]
        )
        return min(choices, key=lambda choice: choice.score, default=None)

    def _through(self, preemptor: Preemptor, node: str, gap: Gap, pool: list[Occupant]) -> Choice | None:
        if gap.closed:
            return Choice(score(node, ()), (), gap.reservation)
        candidates = self._allowed(preemptor, pool)
        order, violating = self._reprieve_order(preemptor, candidates)
        victims = gap.fewest(order)
        if victims is None:
            return None
        costs = [limit for victim in victims for limit in victim.limits]
        if costs and not preemptor.overrides and self.spending.exceeded(costs):
            kept = affordable(gap, order[::-1], self.spending)
            victims = None if kept is None else gap.fewest([each for each in order if each.uid in kept])
            if victims is None:
                self._note_overdrawn(candidates)
                return None
        victims.sort(key=eviction_order, reverse=True)
        violations = sum(victim.uid in violating for victim in victims) if violating else 0
        return Choice(score(node, victims, violations), tuple(victims), gap.reservation)

    def _allowed(self, preemptor: Preemptor, pool: Sequence[Occupant]) -> list[Occupant]:
        """Those that could each be evicted, were they the only victim."""
        allowed = []
        for occupant in pool:
            if occupant.uid in self.allies or (
                occupant.pods and any(pod.uid in self.allies for pod in occupant.pods)
            ):
                continue
            if self.own_queue and crosses_queues(preemptor, occupant):
                continue
            reason = refusal(preemptor, occupant, self.at)
            if reason is None and occupant.limits and not preemptor.overrides:
                limit = self.spending.exceeded(occupant.limits)
                reason = limit.reason if limit else None
            if reason is None:
                allowed.append(occupant)
            else:
                self.blocked[occupant.uid] = reason
        return allowed

    def _reprieve_order(
        self, preemptor: Preemptor, candidates: list[Occupant]
    ) -> tuple[list[Occupant], set[str]]:
        """As in kube-scheduler: those that would break a preferred budget, then the most important."""
        order = candidates[::-1]
        violating = set()
        taken: dict[BudgetLimit, int] = {}
        for candidate in order:
            if candidate.budgets and (preemptor.overrides or not candidate.strict_budgets):
                for limit in candidate.budgets:
                    taken[limit] = taken.get(limit, 0) + 1
                    if taken[limit] + self.spending.spent(limit) > limit.budget.disruptions_allowed:
                        violating.add(candidate.uid)
        if violating:
            order.sort(key=lambda candidate: candidate.uid not in violating)
        return order, violating

    def _note_overdrawn(self, candidates: Sequence[Occupant]) -> None:
        """Blames the limits for the candidates that they cannot afford beside the less important ones."""
        taken: list[Limit] = []
        for candidate in candidates:
            if limit := self.spending.exceeded(candidate.limits):
                self.blocked[candidate.uid] = limit.reason
            else:
                self.spending.spend(candidate.limits)
                taken += candidate.limits
        self.spending.spend(taken, -1)

    def commit(self, choice: Choice) -> None:
        for victim in choice.victims:
            self.spending.spend(victim.limits)
            if not victim.strict_budgets:
                self.spending.spend(victim.budgets)


def crosses_queues(preemptor: Preemptor, victim: Occupant) -> bool:
    """Between queues Volcano goes by their shares, which podrank does not read."""
    ours, theirs = preemptor.job, victim.job
    return ours is not None and theirs is not None and ours.queue != theirs.queue and not victim.going


def _obstacle(preemptor: Preemptor, view: NodeView) -> str | None:
    if obstacle := preemptor.subject.placement.obstacle(view.node):
        return obstacle
    allocatable = view.node.allocatable
    for name, amount in preemptor.subject.requests.items():
        if amount > allocatable.get(name, 0):
            return TOO_SMALL
    return UNREADABLE if view.flawed else None

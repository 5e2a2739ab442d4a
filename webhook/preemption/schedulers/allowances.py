"""Keeps gangs and budgets whole under Volcano, which asks about one node at a time and does not say which
of the allowed tasks it takes.

So any of them may be taken: the pods lately allowed under one limit, on all nodes together, never outnumber
what it has left. A limit that is held this way, and that another job is waiting for, is *contested*. Each
answer then holds only the pods that are needed, and a job that has had its turn stands aside.
"""

from collections import OrderedDict
from collections.abc import Sequence
from typing import TypeVar
from weakref import WeakKeyDictionary

from webhook.model.group import GroupKey
from webhook.model.pod import Pod
from webhook.preemption.judging.limits import Limit, Spending
from webhook.preemption.judging.occupant import Occupant, eviction_order
from webhook.preemption.judging.preemptor import Preemptor
from webhook.preemption.judging.reasons import Reason
from webhook.preemption.judging.verdicts import Verdict
from webhook.preemption.searching.attempt import Attempt
from webhook.preemption.searching.node_view import NodeView
from webhook.preemption.state.cluster import Cluster

ALLOWANCE_SECONDS = 30.0
"""Longer than a watch can be silent before the cache counts as stale, with time for Volcano to act."""
TURN_SECONDS = 30.0
"""Thirty of Volcano's cycles. A job that can start at all takes its victims in one."""
ROUND_SECONDS = 300.0
"""From one turn of a job to its next, so that a job that never starts is in the way a tenth of the time."""

K = TypeVar("K")


class Allowances:
    def __init__(self) -> None:
        self._allowed_at: OrderedDict[str, float] = OrderedDict()
        self._turn_began: OrderedDict[GroupKey | str, float] = OrderedDict()
        self._contested_until: WeakKeyDictionary[Limit, float] = WeakKeyDictionary()
        self._claimed_until: WeakKeyDictionary[Limit, float] = WeakKeyDictionary()
        """Contested by a job whose turn is not over."""

    def grant(
        self, preemptor: Preemptor, verdicts: Sequence[Verdict], cluster: Cluster, at: float
    ) -> list[Verdict]:
        """Shares out anew what earlier answers leave of each limit, and remembers the result."""
        _forget(self._allowed_at, at - ALLOWANCE_SECONDS)
        _forget(self._turn_began, at - ROUND_SECONDS)
        offered = {verdict.victim.uid for verdict in verdicts}
        # Volcano offers no task that it has taken.
        for uid in offered:
            self._allowed_at.pop(uid, None)

        limited = [
            each.victim for each in verdicts if each.victim.limits and (each.reason.allows or each.limit)
        ]
        if not preemptor.overrides and any(map(_scarce_limits, limited)):
            view = cluster.view(_node_of(limited[0]), at)
            shared = self._share(preemptor, sorted(limited, key=eviction_order), offered, view, at)
            verdicts = [shared.get(verdict.victim.uid, verdict) for verdict in verdicts]
        for verdict in verdicts:
            if verdict.reason.allows and verdict.victim.limits:
                self._allowed_at[verdict.victim.uid] = at
        return list(verdicts)

    def _share(
        self,
        preemptor: Preemptor,
        limited: list[Occupant],
        offered: set[str],
        view: NodeView | None,
        at: float,
    ) -> dict[str, Verdict]:
        job = preemptor.job.key if preemptor.job else preemptor.subject.uid
        turn_ends = self._turn_began.get(job, at) + TURN_SECONDS
        spending = self._held(limited)
        needed = self._needed(preemptor, offered, view, Attempt(at, spending=spending))

        def withholds(limit: Limit, victim: Occupant) -> bool:
            if not needed:
                return True  # Volcano asks about hopeless nodes too, which would use up the limit.
            if victim.uid not in needed:
                return at < self._contested_until.get(limit, at)
            return turn_ends <= at < self._claimed_until.get(limit, at)

        verdicts = {}
        for victim in sorted(limited, key=lambda each: each.uid not in needed):
            withheld = (limit for limit in _scarce_limits(victim) if withholds(limit, victim))
            if limit := spending.exceeded(victim.limits) or next(withheld, None):
                verdicts[victim.uid] = Verdict(victim, limit.reason, limit)
            else:
                verdicts[victim.uid] = Verdict(victim, Reason.LOWER_PRIORITY)
                spending.spend(victim.limits)

        if any(each.reason.allows and _scarce_limits(each.victim) for each in verdicts.values()):
            self._turn_began.setdefault(job, at)
        else:
            wanted = self._needed(preemptor, offered, view, Attempt(at))
            for limit in {limit for each in limited if each.uid in wanted for limit in each.limits}:
                self._contested_until[limit] = at + TURN_SECONDS
                self._claimed_until[limit] = max(turn_ends, self._claimed_until.get(limit, at))
        return verdicts

    def _held(self, victims: Sequence[Occupant]) -> Spending:
        """What Volcano may have taken of their limits without the watch showing it."""
        spending = Spending()
        for limit in {limit for victim in victims for limit in victim.limits}:
            held = self._allowed_at.keys() & limit.members.keys()
            spending.spend([limit], sum(limit.costs(limit.members[uid]) for uid in held))
        return spending

    def _needed(
        self, preemptor: Preemptor, offered: set[str], view: NodeView | None, attempt: Attempt
    ) -> set[str]:
        """The tasks that make room on the node: none if none would, and all if the cache cannot tell."""
        if view is None or any(pod.uid in self._allowed_at and not pod.going for pod in view.pods):
            return offered  # Volcano may be half-way through a change to this node.
        attempt.allies = {pod.uid for pod in view.pods if pod.uid not in offered and not pod.going}
        choice = attempt.choose(preemptor, view, pods_only=True)
        if choice is None:
            return set()
        # With room already, it is something else that Volcano lacks, such as a queue's share.
        return {victim.uid for victim in choice.victims if not victim.going} or offered


def _forget(oldest_first: OrderedDict[K, float], until: float) -> None:
    while oldest_first and next(iter(oldest_first.values())) <= until:
        oldest_first.popitem(last=False)


def _scarce_limits(victim: Occupant) -> list[Limit]:
    return [limit for limit in victim.limits if limit.left < len(limit.members)]


def _node_of(victim: Occupant) -> str:
    return victim.subject.node if isinstance(victim.subject, Pod) else ""

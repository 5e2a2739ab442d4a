"""Keeps gangs and budgets whole under Volcano, which asks about one node at a time and does not say which
of the allowed tasks it takes.

So any of them may be taken: the pods lately allowed under one limit, on all nodes together, never outnumber
what it has left. Allowing one of the same pods again costs nothing.
"""

from collections import OrderedDict
from collections.abc import Sequence
from functools import cache

from webhook.model.pod import Pod
from webhook.preemption.judging.limits import Limit
from webhook.preemption.judging.occupant import Occupant, eviction_order
from webhook.preemption.judging.preemptor import Preemptor
from webhook.preemption.judging.verdicts import Verdict
from webhook.preemption.searching.attempt import Attempt
from webhook.preemption.state.cluster import Cluster

ALLOWANCE_SECONDS = 30.0
"""Longer than a watch can be silent before the cache counts as stale, with time for Volcano to act."""


class Allowances:
    def __init__(self) -> None:
        self._until: OrderedDict[str, float] = OrderedDict()
        """By UID, soonest first."""

    def grant(
        self, preemptor: Preemptor, verdicts: Sequence[Verdict], cluster: Cluster, at: float
    ) -> list[Verdict]:
        """Takes back what earlier answers leave no room for, and remembers the rest."""
        while self._until and next(iter(self._until.values())) <= at:
            self._until.popitem(last=False)

        @cache
        def at_risk(limit: Limit) -> set[str]:
            return {
                uid for uid in self._until.keys() & limit.members.keys() if limit.costs(limit.members[uid])
            }

        @cache
        def is_of_use(node: str) -> bool:
            """Volcano asks about hopeless nodes too, which would use up the limit on every cycle."""
            view = cluster.view(node, at)
            return view is None or Attempt(at).choose(preemptor, view, pods_only=True) is not None

        def obstacle(victim: Occupant) -> Limit | None:
            for limit in victim.limits:
                if len(at_risk(limit)) + (victim.uid not in at_risk(limit)) > limit.left:
                    return limit
            scarce = next((limit for limit in victim.limits if limit.left < len(limit.members)), None)
            return scarce if scarce and not is_of_use(_node_of(victim)) else None

        refused = {}
        costly = [each.victim for each in verdicts if each.reason.allows and each.victim.limits]
        for victim in sorted(costly, key=eviction_order):
            if not preemptor.overrides and (limit := obstacle(victim)):
                refused[victim.uid] = Verdict(victim, limit.reason, limit)
                continue
            for limit in victim.limits:
                at_risk(limit).add(victim.uid)
            self._until[victim.uid] = at + ALLOWANCE_SECONDS
            self._until.move_to_end(victim.uid)
        return [refused.get(verdict.victim.uid, verdict) for verdict in verdicts]


def _node_of(victim: Occupant) -> str:
    return victim.subject.node if isinstance(victim.subject, Pod) else ""

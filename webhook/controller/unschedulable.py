"""The pods that have no plan, in groups of alike ones, until something changes that could help them."""

import math
from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from webhook.controller.changes import Changes
from webhook.preemption import Decision, Reason

PERIODIC_SECONDS = 60
"""For what no event tells of, such as an assumption that expires. Their Events are kept up as often."""
FEW_NODES = 200
"""Past this many changed nodes, trying all of them is no slower."""


@dataclass(eq=False)
class Alike:
    """Pods that would all get the same answer, or the members of one gang."""

    key: bytes
    decision: Decision
    tick: int
    """When they were last looked at, by the clock of changes."""
    due: float
    minds_budgets: bool = False
    told_at: float = -math.inf
    uids: dict[str, None] = field(default_factory=dict)

    @property
    def namespace(self) -> str:
        return self.decision.preemptors[0].pod.namespace

    def looked_at(self, decision: Decision, tick: int, now: float, wholly: bool) -> None:
        if wholly:
            self.decision, self.due, self.minds_budgets = decision, now + PERIODIC_SECONDS, False
        blocked = decision.plan.blocked if decision.plan else {}
        self.minds_budgets |= Reason.DISRUPTION_BUDGET in blocked or Reason.GANG_MINIMUM in blocked
        self.tick, self.due = tick, min(self.due, decision.until)

    def to_tell_again(self, now: float) -> list[str]:
        """Only the first is ever looked at, and the others' Events would expire."""
        if now < self.told_at + PERIODIC_SECONDS:
            return []
        self.told_at = now
        return list(self.uids)

    def where_to_look(self, changes: Changes, now: float) -> Collection[str] | None:
        """None for everywhere."""
        if (
            now >= self.due
            or changes.anything_else > self.tick
            or (self.minds_budgets and changes.budgets > self.tick)
        ):
            return None
        if changes.placements <= self.tick:
            return ()
        pod, plan = self.decision.preemptors[0].pod, self.decision.plan
        repelled = plan is not None and "podAntiAffinity" in plan.excluded
        if len(self.decision.preemptors) > 1 or pod.placement.depends_on_order or repelled:
            return None
        nodes = changes.nodes_since(self.tick)
        return None if len(nodes) > FEW_NODES else nodes


class Unschedulable:
    """Every group of alike pods with no plan, by namespace."""

    def __init__(self) -> None:
        self._by_namespace: OrderedDict[str, OrderedDict[bytes, Alike]] = OrderedDict()
        self._of: dict[str, Alike] = {}

    def __bool__(self) -> bool:
        return bool(self._of)

    def find(self, namespace: str, key: bytes) -> Alike | None:
        groups = self._by_namespace.get(namespace)
        return groups.get(key) if groups else None

    def add(self, uids: Iterable[str], key: bytes, decision: Decision) -> Alike:
        groups = self._by_namespace.setdefault(decision.preemptors[0].pod.namespace, OrderedDict())
        alike = groups.setdefault(key, Alike(key, decision, 0, math.inf))
        for uid in uids:
            alike.uids[uid], self._of[uid] = None, alike
        return alike

    def remove(self, uid: str) -> None:
        if (alike := self._of.pop(uid, None)) is not None:
            del alike.uids[uid]
            if not alike.uids:
                del self._by_namespace[alike.namespace][alike.key]
                if not self._by_namespace[alike.namespace]:
                    del self._by_namespace[alike.namespace]

    def in_turns(self) -> Iterator[Alike]:
        """Each once, a namespace at a time. A round that is cut short resumes where it stopped."""
        left = {namespace: len(groups) for namespace, groups in self._by_namespace.items()}
        while left:
            for namespace in list(left):
                left[namespace] -= 1
                if not left[namespace]:
                    del left[namespace]
                if groups := self._by_namespace.get(namespace):
                    key = next(iter(groups))
                    groups.move_to_end(key)
                    self._by_namespace.move_to_end(namespace)
                    yield groups[key]

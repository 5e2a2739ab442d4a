"""Which pods belong to which gang and which disruption budget, kept current as objects change."""

from collections.abc import Container, Iterable, Iterator

from webhook.model.budget import Budget
from webhook.model.group import GroupKey, PodGroup
from webhook.model.meta import Key
from webhook.model.pod import Pod
from webhook.preemption.judging.limits import BudgetLimit, Gang, Limit

Anchor = tuple[str, str] | None
"""One label that a selector requires, so that a pod is compared with few of its namespace's budgets."""


class Ledger:
    def __init__(self, promised: Container[str]) -> None:
        self._promised = promised
        self._gangs: dict[GroupKey, Gang] = {}
        self._budgets: dict[Key, BudgetLimit] = {}
        self._anchored: dict[str, dict[Anchor, list[BudgetLimit]]] = {}

    def gang(self, key: GroupKey) -> Gang:
        """A gang that the cluster does not have is empty."""
        return self._gangs.get(key) or Gang(key, self._promised)

    def gangs(self) -> Iterable[Gang]:
        return self._gangs.values()

    def budgets_of(self, pod: Pod) -> tuple[BudgetLimit, ...]:
        anchored = self._anchored.get(pod.namespace)
        if anchored is None:
            return ()
        covering = [
            limit
            for anchor in (None, *pod.labels.items())
            if anchor in anchored
            for limit in anchored[anchor]
            if _covers(limit.budget, pod)
        ]
        if len(covering) > 1:
            covering.sort(key=lambda limit: limit.budget.name)
        return tuple(covering)

    def add_pod(self, pod: Pod) -> None:
        if pod.membership is not None:
            self._gangs[pod.membership.group] = self.gang(pod.membership.group)
        for limit in self._limits_of(pod):
            limit.members[pod.uid] = pod
            limit.recount()

    def remove_pod(self, pod: Pod) -> None:
        for limit in self._limits_of(pod):
            limit.members.pop(pod.uid, None)
            limit.recount()
        if pod.membership is not None:
            self._drop_if_empty(pod.membership.group)

    def recount(self, pod: Pod) -> None:
        for limit in self._limits_of(pod):
            limit.recount()

    def set_group(self, key: GroupKey, group: PodGroup | None) -> Iterable[Pod]:
        """Returns the pods that the change affects."""
        self._gangs[key] = gang = self.gang(key)
        gang.group = group
        gang.recount()
        self._drop_if_empty(key)
        return gang.members.values()

    def set_budget(self, old: Budget | None, new: Budget | None, neighbours: Iterable[Pod]) -> Iterable[Pod]:
        """`neighbours` are the pods of its namespace. Returns those that it stops or starts covering."""
        if old is not None and new is not None and old.selector == new.selector:
            self._budgets[new.key].budget = new
            self._budgets[new.key].recount()
            return ()
        affected = list(self._remove_budget(old).members.values()) if old else []
        if new is not None:
            self._budgets[new.key] = limit = BudgetLimit(new, self._promised)
            self._anchored.setdefault(new.namespace, {}).setdefault(_anchor(new), []).append(limit)
            limit.members = {pod.uid: pod for pod in neighbours if _covers(new, pod)}
            affected += limit.members.values()
        return affected

    def _remove_budget(self, budget: Budget) -> BudgetLimit:
        limit, anchored = self._budgets.pop(budget.key), self._anchored[budget.namespace]
        anchored[_anchor(budget)].remove(limit)
        if not anchored[_anchor(budget)]:
            del anchored[_anchor(budget)]
        if not anchored:
            del self._anchored[budget.namespace]
        return limit

    def _limits_of(self, pod: Pod) -> Iterator[Limit]:
        if pod.membership is not None:
            yield self.gang(pod.membership.group)
        yield from self.budgets_of(pod)

    def _drop_if_empty(self, key: GroupKey) -> None:
        gang = self.gang(key)
        if gang.group is None and not gang.members:
            self._gangs.pop(key, None)


def _covers(budget: Budget, pod: Pod) -> bool:
    return budget.selector is not None and budget.selector.matches(pod.labels)


def _anchor(budget: Budget) -> Anchor:
    return budget.selector.pairs[-1] if budget.selector and budget.selector.pairs else None

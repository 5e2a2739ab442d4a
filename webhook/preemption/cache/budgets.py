"""PodDisruptionBudgets: which cover a pod, and how many of their pods may still go."""

from collections.abc import Hashable, Iterable, Iterator

from webhook.model.budget import MAX_SELECTOR_SIZE, Budget
from webhook.model.meta import Key
from webhook.model.names import INT32_MAX
from webhook.model.pod import Pod
from webhook.model.selector import anchors_in
from webhook.preemption.reasons import Reason
from webhook.preemption.victim import BudgetKey, Victim

READY, UNREADY = "ready", "unready"
"""The Eviction API treats the two differently."""
PREFERRED = "preferred"
"""Where a budget does not bind, it is counted as kube-scheduler does: ready or not, every pod counts."""
MAX_BUDGETS_PER_POD = 64
"""To be tried on one pod, with MAX_SELECTOR_SIZE among them. Tenants write both the pods and the budgets."""
TOO_MANY = "*"
"""The name of a budget that allows nothing, and covers a pod in place of more than can be tried."""


def budget_key(key: Key, pool: str) -> BudgetKey:
    return BudgetKey(Reason.DISRUPTION_BUDGET, *key, pool)


def eviction_pools(pod: Pod) -> tuple[str, ...]:
    """Where an unready pod does not go for free, it draws on the same allowance as the ready ones."""
    if pod.finished or pod.phase == "Pending":
        return ()  # the Eviction API asks no budget
    return (READY, UNREADY) if pod.ready else (UNREADY,)


class BudgetIndex:
    """Every PodDisruptionBudget, filed under a label that it requires, with a count of its pods."""

    def __init__(self) -> None:
        self._budgets: dict[Key, tuple[Budget, Iterable[Hashable]]] = {}
        self._anchored: dict[str, dict[Hashable, dict[BudgetKey, Budget]]] = {}
        self._staying: dict[tuple[Key, bool], int] = {}
        """The covered pods that are not going, by whether they are ready."""
        self._changed: set[Key] = set()
        self.crowded: dict[str, Budget] = {}
        """By namespace: one of the budgets that were too many for a pod."""

    def covering(self, pod: Pod) -> tuple[BudgetKey, ...]:
        anchored = self._anchored.get(pod.namespace)
        if anchored is None:
            return ()
        filed = list(filter(None, map(anchored.get, anchors_in(pod.labels))))
        if not filed:
            return ()
        if (
            sum(map(len, filed)) > MAX_BUDGETS_PER_POD
            or sum(budget.selector_size for budgets in filed for budget in budgets.values())
            > MAX_SELECTOR_SIZE
        ):
            self.crowded[pod.namespace] = next(iter(max(filed, key=len).values()))
            return (budget_key((pod.namespace, TOO_MANY), PREFERRED),)
        keys = [
            key
            for budgets in filed
            for key, budget in budgets.items()
            if budget.selector is not None and budget.selector.matches(pod.labels)
        ]
        return tuple(sorted(keys))

    def update(self, old: Budget | None, new: Budget | None) -> None:
        if old is not None and not (new and new.selector == old.selector):
            self.crowded.pop(old.namespace, None)
        if old is not None:
            anchored = self._anchored[old.namespace]
            for anchor in self._budgets.pop(old.key)[1]:
                del anchored[anchor][budget_key(old.key, PREFERRED)]
                if not anchored[anchor]:
                    del anchored[anchor]
            if not anchored:
                del self._anchored[old.namespace]
        if new is not None:
            anchored = self._anchored.setdefault(new.namespace, {})
            # The least used label: one that they all share would find them all for every pod.
            choices = new.selector.anchors() if new.selector else [(None,)]
            anchors = min(choices, key=lambda choice: sum(len(anchored.get(each, ())) for each in choice))
            self._budgets[new.key] = new, anchors
            for anchor in anchors:
                anchored.setdefault(anchor, {})[budget_key(new.key, PREFERRED)] = new
        self._changed.update(each.key for each in (old, new) if each)

    def count(self, victims: Iterable[Victim], change: int) -> None:
        for victim in victims:
            for covering in victim.budgets:
                key = covering.namespace, covering.name
                counted = key, victim.pod.ready
                self._staying[counted] = self._staying.get(counted, 0) + change
                if not self._staying[counted]:
                    del self._staying[counted]
                self._changed.add(key)

    def take_changes(self) -> Iterator[tuple[BudgetKey, int | None]]:
        """What is left of each budget that has changed. None for one that has been deleted."""
        changed, self._changed = self._changed, set()
        for key in changed:
            healthy, unready = (self._staying.get((key, ready), 0) for ready in (True, False))
            left = _left(self._budgets[key][0], healthy, unready) if key in self._budgets else {}
            for pool in (READY, UNREADY, PREFERRED):
                yield budget_key(key, pool), left.get(pool)


def _left(budget: Budget, healthy: int, unready: int) -> dict[str, int]:
    # The controller's figure trails a burst of evictions; our own count does not.
    ready = min(budget.disruptions_allowed, healthy - budget.desired_healthy)
    unready_is_free = budget.always_allows_unready or healthy >= budget.desired_healthy > 0
    return {
        READY: ready,
        UNREADY: INT32_MAX if unready_is_free else ready,
        PREFERRED: min(budget.disruptions_allowed, healthy + unready - budget.desired_healthy),
    }

"""Gangs and disruption budgets. Both say how many of some set of pods may still go."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Sequence

from webhook.model.budget import Budget
from webhook.model.group import GroupKey, PodGroup
from webhook.model.names import INT32_MAX
from webhook.model.pod import Pod
from webhook.preemption.judging.reasons import Reason


class Limit(ABC):
    reason: Reason

    def __init__(self, promised: Container[str]) -> None:
        self.members: dict[str, Pod] = {}
        self._promised = promised
        self._left: int | None = None

    @property
    def left(self) -> int:
        if self._left is None:
            self._left = self._count_left()
        return self._left

    @property
    def standing(self) -> int:
        """The members that count and are not on their way out."""
        return sum(map(self.costs, self.members.values()))

    def costs(self, pod: Pod) -> bool:
        return self._counts(pod) and not pod.terminating and pod.uid not in self._promised

    def recount(self) -> None:
        self._left = None

    @abstractmethod
    def _counts(self, pod: Pod) -> bool: ...

    @abstractmethod
    def _count_left(self) -> int: ...


class Gang(Limit):
    reason = Reason.GANG_MINIMUM

    def __init__(self, key: GroupKey, promised: Container[str]) -> None:
        super().__init__(promised)
        self.key = key
        self.group: PodGroup | None = None
        self._minimum: int | None = None

    @property
    def minimum(self) -> int:
        if self._minimum is None:
            stated = (pod.membership.minimum or 0 for pod in self.members.values() if pod.membership)
            self._minimum = max(self.group.minimum if self.group else 0, max(stated, default=0))
        return self._minimum

    def recount(self) -> None:
        super().recount()
        self._minimum = None

    def _counts(self, pod: Pod) -> bool:
        """As in Volcano, a member that has succeeded still counts."""
        return bool(pod.node) and pod.phase != "Failed"

    def _count_left(self) -> int:
        minimum = self.minimum
        return self.standing - minimum if minimum > 1 else INT32_MAX


class BudgetLimit(Limit):
    reason = Reason.DISRUPTION_BUDGET

    def __init__(self, budget: Budget, promised: Container[str]) -> None:
        super().__init__(promised)
        self.budget = budget

    def _counts(self, pod: Pod) -> bool:
        return pod.ready and not pod.finished

    def _count_left(self) -> int:
        """The controller's figure trails a burst of preemptions; our own count does not."""
        return min(self.budget.disruptions_allowed, self.standing - self.budget.desired_healthy)


class Spending:
    """What the victims chosen so far have used up. A limit is listed once for each pod it would lose."""

    def __init__(self) -> None:
        self._spent: dict[Limit, int] = {}

    def spent(self, limit: Limit) -> int:
        return self._spent.get(limit, 0)

    def exceeded(self, limits: Sequence[Limit]) -> Limit | None:
        """The first limit that cannot afford them."""
        wanted: dict[Limit, int] = {}
        for limit in limits:
            wanted[limit] = count = wanted.get(limit, 0) + 1
            if count + self._spent.get(limit, 0) > limit.left:
                return limit
        return None

    def spend(self, limits: Iterable[Limit], times: int = 1) -> None:
        for limit in limits:
            self._spent[limit] = self._spent.get(limit, 0) + times

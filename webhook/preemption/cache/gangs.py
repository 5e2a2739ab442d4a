"""Gangs: their members, their minimum, and how many pods they can spare."""

from collections.abc import Collection, Container

from webhook.model.group import GroupKey, PodGroup
from webhook.model.meta import Record
from webhook.model.names import INT32_MAX
from webhook.model.pod import Pod
from webhook.preemption.reasons import Reason
from webhook.preemption.victim import BudgetKey


class Gang(Record):
    """The pods that name one group, at one moment."""

    group: PodGroup
    """Made up from the members where there is no such object."""
    declared: bool
    """The PodGroup exists."""
    members: tuple[Pod, ...]
    minimum: int
    placed: int
    """The members that count towards the minimum: they have a node, and are not on their way out."""
    running: int
    """Those of them that would have to be evicted."""

    @property
    def key(self) -> GroupKey:
        return self.group.group_key

    @property
    def waiting(self) -> list[Pod]:
        return [pod for pod in self.members if pod.waits]

    @property
    def below_minimum(self) -> bool:
        """Its waiting pods then preempt together, or not at all."""
        return self.surplus < 0

    @property
    def surplus(self) -> int:
        return self.placed - self.minimum if self.minimum > 1 else INT32_MAX

    @property
    def budgets(self) -> dict[BudgetKey, int]:
        """A leader goes only with its workers."""
        alone = self.running <= 1
        return {gang_budget(self.key): self.surplus, gang_budget(self.key, leader=True): int(alone)}


def gang_budget(key: GroupKey, leader: bool = False) -> BudgetKey:
    dialect, namespace, name = key
    return BudgetKey(Reason.GANG_MINIMUM, namespace, name, f"{dialect} leader" if leader else dialect)


def counts_as_placed(pod: Pod) -> bool:
    """As in Volcano, a member that has succeeded still counts."""
    return bool(pod.node) and pod.phase != "Failed" and not pod.terminating


def count_gang(key: GroupKey, group: PodGroup | None, pods: Collection[Pod], evicted: Container[str]) -> Gang:
    """`evicted` are the UIDs of pods that are going, though the watch does not show it yet."""
    memberships = {pod.membership for pod in pods if pod.membership}
    staying = [pod for pod in pods if pod.uid not in evicted and not pod.terminating]
    minimum = max([group.minimum if group else 0, *(each.minimum or 0 for each in memberships)])
    placed = [pod for pod in staying if counts_as_placed(pod)]
    if (group and group.all_members) or any(each.all_members for each in memberships):
        minimum = max(minimum, sum(pod.waits or counts_as_placed(pod) for pod in staying))
    running = sum(not pod.finished for pod in placed)
    return Gang(group or PodGroup(*key, minimum), bool(group), tuple(pods), minimum, len(placed), running)

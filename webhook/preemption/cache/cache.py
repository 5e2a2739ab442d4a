"""Follows a store, and hands out snapshots. An event only marks what has to be worked out again."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from functools import partial
from typing import Any

from immutables import Map
from msgspec.structs import replace

from webhook.model import kinds
from webhook.model.budget import Budget
from webhook.model.group import GroupKey, PodGroup
from webhook.model.index import Index
from webhook.model.kinds import Keyed, Kind
from webhook.model.namespace import Namespace
from webhook.model.node import Node
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.model.storage import Attachment
from webhook.model.store import Store
from webhook.model.volume import PersistentVolume
from webhook.policy.ranker import Ranker
from webhook.policy.schema import Policy
from webhook.preemption.cache.assumed import Assumption, Assumptions
from webhook.preemption.cache.budgets import BudgetIndex
from webhook.preemption.cache.gangs import Gang, count_gang
from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.node_table import NodeTable
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.cache.victims import pod_victim, unused_part
from webhook.preemption.jobs import is_batch_scheduler, job_of
from webhook.preemption.preemptor import Preemptor, pod_preemptor, reservation_preemptor, reservation_priority
from webhook.preemption.steps import Steps
from webhook.preemption.victim import (
    BudgetKey,
    Subject,
    Victim,
    eviction_order,
    gang_victim,
    reservation_victim,
)

TABLE_RESOURCES = 8
"""The table has a column for the resources that most nodes offer. The filters check the rest."""
CATCH_UP_ROUNDS = 3
"""Events keep coming while a snapshot is taken, and one tenant's must not hold it up for ever."""

_ARRANGED = (
    *(kinds.PODS, kinds.NODES, kinds.BUDGETS, kinds.RESERVATIONS, kinds.PRIORITY_CLASSES, kinds.QUOTAS),
    *kinds.POD_GROUPS,
    kinds.ATTACHMENTS,
)
"""Every other kind goes into a snapshot as it is."""


class Cache:
    """The cluster as the watches show it, with the evictions that are assumed but not yet seen."""

    def __init__(
        self, store: Store, policy: Policy, own_namespace: str = "", preempt_for: Iterable[str] = ()
    ) -> None:
        self.store = store
        self.ranker = Ranker(store, policy, own_namespace, frozenset(preempt_for))
        self.assumptions = Assumptions()
        self.pods: dict[str, Pod] = {}
        """By UID."""
        self._on_node: dict[str, list[Pod]] = {}
        """Bound or nominated. Lists, because a small dictionary doubles in size as its pods come and go."""
        self._victims: dict[str, list[Victim]] = {}
        self._reservations: Index[Reservation] = Index()
        self._members: dict[GroupKey, dict[str, Pod]] = {}
        self._budgets = BudgetIndex()
        self._offered: Counter[str] = Counter()
        self._table = NodeTable()
        self._snapshot = Snapshot()
        self._next_expiry = math.inf
        self._dirty_nodes: dict[str, bool] = {}
        """True where even the pods that have not changed must be worked out again."""
        self._dirty_pods: dict[str, set[str]] = {}
        """By node: the UIDs of pods that must be, though they have not changed."""
        self._dirty_gangs: set[GroupKey] = set()
        self._dirty_namespaces: set[str] = set()
        self._dirty_columns = False

        store.priority_classes.subscribe(lambda _old, _new: self._invalidate_all())
        store.namespaces.subscribe(self._on_namespace)
        store.quotas.subscribe(self._on_namespaced)
        store.nodes.subscribe(self._on_node_change)
        store.budgets.subscribe(self._on_budget)
        store.reservations.subscribe(self._on_reservation)
        for table in store.group_tables:
            table.subscribe(self._on_group)
        store.volumes.subscribe(self._on_volume)
        store.attachments.subscribe(self._on_attachment)
        store.pods.subscribe(self._on_pod)
        for kind in kinds.ALL_KINDS:
            if kind not in _ARRANGED:
                store.table(kind).subscribe(partial(self._on_other, kind))

    def use(self, policy: Policy) -> None:
        self.ranker.use(policy)
        self._invalidate_all()

    def assume(self, key: Hashable, assumption: Assumption) -> None:
        """Replaces what was assumed under that key."""
        self.forget(key)
        self.assumptions.add(key, assumption)
        self._on_assumption(assumption)

    def forget(self, key: Hashable) -> None:
        if assumption := self.assumptions.pop(key):
            self._on_assumption(assumption)

    def drop_nomination(self, uid: str) -> None:
        """Only an assumed one. The evictions assumed with it stay."""
        self._invalidate([self.assumptions.drop_nominee(uid)], wholly=False)

    def refresh(self, at: float) -> Steps[None]:
        """Works out what has changed, so that the next snapshot need not."""
        for key in self.assumptions.expired(at):
            self.forget(key)
        if at >= self._next_expiry:
            self._next_expiry = math.inf
            self._invalidate(self._reservations.names())
        for _ in range(CATCH_UP_ROUNDS):
            for namespace in list(self._dirty_namespaces):
                self._dirty_namespaces.discard(namespace)
                self._invalidate(pod.node for pod in self.store.pods.in_namespace(namespace))
                yield
            for gang in list(self._dirty_gangs):
                self._count_gang(gang)
                yield
            if self._dirty_columns:
                self._choose_columns()
            for node in list(self._dirty_nodes):
                if node in self._dirty_nodes:
                    self._rebuild(node, self._dirty_nodes.pop(node), at)
                    yield
        self._set_budgets(self._budgets.take_changes())

    def snapshot(self, at: float) -> Steps[Snapshot]:
        """Nothing in it is older than this call."""
        yield from self.refresh(at)
        unknown = frozenset(kind for kind in kinds.ALL_KINDS if not self.store.table(kind).known)
        return replace(self._snapshot, table=self._table.share(), unknown_kinds=unknown)

    def pods_on(self, node: str) -> Iterable[Pod]:
        """Bound to it, not merely nominated."""
        return (pod for pod in self._on_node.get(node, ()) if pod.node)

    def crowded_budgets(self) -> list[Budget]:
        """One from each namespace where a pod has more than podrank evaluates."""
        return list(self._budgets.crowded.values())

    def gang(self, key: GroupKey) -> Gang:
        """A gang that the cluster does not have is empty."""
        if key in self._dirty_gangs:
            self._count_gang(key)
        return self._snapshot.gangs.get(key) or count_gang(key, None, (), ())

    def preemptor(self, subject: Pod | Reservation, group: PodGroup | None = None) -> Preemptor:
        """A batch scheduler's pod is in the job that it names, unless `group` stands in for that."""
        if isinstance(subject, Reservation):
            return reservation_preemptor(subject, self.ranker)
        scheduler = subject.ask.scheduler
        if not is_batch_scheduler(scheduler) or scheduler in self.ranker.preempt_for:
            group = None
        elif group is None and subject.membership is not None:
            gang = self.gang(subject.membership.group)
            group = gang.group if gang.declared else None
        return pod_preemptor(subject, self.ranker, job_of(group, self.ranker))

    def current(self, pod: Pod) -> Pod:
        """With the nomination that podrank has written, if the watch does not show that yet."""
        assumed = self.assumptions.nominees.get(pod.uid)
        if assumed is None or assumed.recorded_plan in (None, pod.recorded_plan):
            return pod
        return replace(pod, nominated_node=assumed.nominated_node, recorded_plan=assumed.recorded_plan)

    def victim(self, subject: Subject) -> Victim:
        """`subject` need not be in the cluster."""
        if isinstance(subject, Pod):
            holders = () if subject.finished else self._reservations.on(subject.node)
            holding = [each for each in holders if each.keeps_owners and each.is_owned_by(subject)]
            inside = min(holding, key=lambda each: each.name) if holding else None
            gang = self.gang(subject.membership.group) if subject.membership else None
            return pod_victim(subject, self.ranker, self._budgets, self.assumptions, gang, inside)
        if isinstance(subject, Reservation):
            neighbours = () if subject.terminating else self._on_node.get(subject.node, ())
            owners = [self.victim(pod) for pod in neighbours if pod.node and subject.is_owned_by(pod)]
            return reservation_victim(subject, reservation_priority(subject, self.ranker), owners)
        pods = self.gang(subject.group_key).members
        members = [self.victim(pod) for pod in pods if pod.node and not pod.finished]
        policy = self.ranker.namespace_policy(subject.namespace)
        return gang_victim(subject, members, policy, job_of(subject, self.ranker))

    def _rebuild(self, name: str, wholly: bool, at: float) -> None:
        old = self._victims.pop(name, [])
        outdated = self._dirty_pods.pop(name, ())
        known = {} if wholly else {id(each.subject): each for each in old if each.uid not in outdated}
        here = self._on_node.get(name, ())
        pods = [known.get(id(pod)) or self.victim(pod) for pod in here if pod.node]
        pods.sort(key=eviction_order)
        kept, had = set(map(id, pods)), set(map(id, old))
        self._budgets.count((each for each in old if id(each) not in kept), -1)
        self._budgets.count((each for each in pods if id(each) not in had), 1)
        if pods:
            self._victims[name] = pods
        if (node := self.store.nodes.get(name)) is None:
            self._snapshot = self._snapshot.with_node(name, None)
            self._table.drop(name)
            return
        holding = sorted(
            (each for each in self._reservations.on(name) if each.holds_capacity(at)),
            key=lambda each: each.name,
        )
        self._next_expiry = min([self._next_expiry, *(each.expires_at for each in holding)])
        reservations = [
            (unused_part(each, pods) if each.terminating else each, reservation_priority(each, self.ranker))
            for each in holding
        ]
        nominees = [pod for pod in here if not pod.node and pod.uid not in self.assumptions.nominees]
        nominees += self.assumptions.nominated.on(name)
        info = NodeInfo(node, pods, reservations, [self.victim(pod) for pod in nominees])
        self._snapshot = self._snapshot.with_node(name, info)
        self._table.put(info)

    def _count_gang(self, key: GroupKey) -> None:
        self._dirty_gangs.discard(key)
        dialect, namespace, name = key
        # Three APIs share one dialect; of namesakes, the one in the first table counts.
        namesakes = (table.get(name, namespace) for table in self.store.group_tables)
        group = next((each for each in namesakes if each and each.dialect is dialect), None)
        gangs = self._snapshot.gangs
        old = gangs.get(key)
        new = count_gang(key, group, self._members.get(key, {}).values(), self.assumptions.evicted)
        exists = new.declared or bool(new.members)
        if exists or old:
            self._snapshot = replace(
                self._snapshot, gangs=gangs.set(key, new) if exists else gangs.delete(key)
            )
            self._set_budgets((budget, left if exists else None) for budget, left in new.budgets.items())
        if old is None or (old.group, old.running, old.surplus < 1) != (
            new.group,
            new.running,
            new.surplus < 1,
        ):
            self._invalidate_pods(new.members)

    def _set_budgets(self, changes: Iterable[tuple[BudgetKey, int | None]]) -> None:
        with self._snapshot.budgets.mutate() as budgets:
            for key, left in changes:
                if left is None:
                    budgets.pop(key, None)
                else:
                    budgets[key] = left
            self._snapshot = replace(self._snapshot, budgets=budgets.finish())

    def _choose_columns(self) -> None:
        self._dirty_columns = False
        self._offered = +self._offered
        # A resource of a single node, among many, would only displace another such.
        floor = min(2, len(self.store.nodes))
        common = [name for name, nodes in self._offered.most_common(TABLE_RESOURCES) if nodes >= floor]
        if set(common) != set(self._table.columns):
            old, self._table = self._table, NodeTable(common)
            for info in old.nodes:
                self._table.put(info)

    def _invalidate(self, nodes: Iterable[str], wholly: bool = True) -> None:
        for node in nodes:
            if node and (wholly or node not in self._dirty_nodes):
                self._dirty_nodes[node] = wholly

    def _invalidate_pods(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            if pod.node and not self._dirty_nodes.setdefault(pod.node, False):
                self._dirty_pods.setdefault(pod.node, set()).add(pod.uid)

    def _invalidate_all(self) -> None:
        self._invalidate(self._victims)
        self._invalidate(self._snapshot.nodes)

    def _on_assumption(self, assumption: Assumption) -> None:
        pods = [self.pods[uid] for uid in (*assumption.evicted, *assumption.refused) if uid in self.pods]
        self._invalidate_pods(pods)
        nominees = [each for pod in assumption.nominees for each in (pod, self.pods.get(pod.uid, pod))]
        self._invalidate((pod.nominated_node for pod in nominees), wholly=False)
        self._dirty_gangs.update(pod.membership.group for pod in pods if pod.membership)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None:
            self.pods.pop(old.uid, None)
            if node := _node_held_by(old):
                self._invalidate([node], wholly=False)
                self._on_node[node].remove(old)
                if not self._on_node[node]:
                    del self._on_node[node]
            if old.membership is not None:
                members = self._members[old.membership.group]
                members.pop(old.uid, None)
                if not members:
                    del self._members[old.membership.group]
        if new is not None:
            self.pods[new.uid] = new
            if node := _node_held_by(new):
                self._invalidate([node], wholly=False)
                self._on_node.setdefault(node, []).append(new)
            if new.membership is not None:
                self._members.setdefault(new.membership.group, {})[new.uid] = new
        for pod in filter(None, (old, new)):
            if pod.membership is not None:
                self._dirty_gangs.add(pod.membership.group)
            if (assumed := self.assumptions.nominees.get(pod.uid)) and _supersedes(new, assumed):
                self.drop_nomination(pod.uid)

    def _on_node_change(self, old: Node | None, new: Node | None) -> None:
        for node, change in ((old, -1), (new, 1)):
            if node is not None:
                self._offered.update({name: change for name, amount in node.allocatable.items() if amount})
                self._invalidate([node.name], wholly=False)
        self._dirty_columns |= not (old and new and old.allocatable == new.allocatable)

    def _on_reservation(self, old: Reservation | None, new: Reservation | None) -> None:
        if old is not None:
            self._reservations.drop(old.node, old.name)
        if new is not None and new.node:
            self._reservations.put(new.node, new.name, new)
        self._invalidate(each.node for each in (old, new) if each)

    def _on_group(self, old: PodGroup | None, new: PodGroup | None) -> None:
        self._dirty_gangs.update(each.group_key for each in (old, new) if each)

    def _on_budget(self, old: Budget | None, new: Budget | None) -> None:
        self._budgets.update(old, new)
        if not (old and new and old.selector == new.selector):
            self._on_namespaced(old, new)

    def _on_namespace(self, old: Namespace | None, new: Namespace | None) -> None:
        self._dirty_namespaces.update(each.name for each in (old, new) if each)

    def _on_namespaced(self, old: Keyed | None, new: Keyed | None) -> None:
        self._dirty_namespaces.update(each.key[0] for each in (old, new) if each)

    def _on_volume(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        self._snapshot = self._snapshot.with_volume(old, new)

    def _on_attachment(self, old: Attachment | None, new: Attachment | None) -> None:
        self._snapshot = self._snapshot.with_attachment(old, new)

    def _on_other(self, kind: Kind[Any], old: Keyed | None, new: Keyed | None) -> None:
        records = self._snapshot.objects.get(kind, Map())
        if new is not None:
            records = records.set(new.key, new)
        elif old is not None:
            records = records.delete(old.key)
        self._snapshot = replace(self._snapshot, objects=self._snapshot.objects.set(kind, records))


def _supersedes(seen: Pod | None, assumed: Pod) -> bool:
    """The pod no longer waits for room, or the watch has caught up with what was written on it."""
    if seen is None or seen.uid != assumed.uid or not seen.waits:
        return True
    return (seen.nominated_node, seen.recorded_plan) == (assumed.nominated_node, assumed.recorded_plan)


def _node_held_by(pod: Pod) -> str:
    return "" if pod.finished else pod.node or (pod.nominated_node if pod.waits else "")

"""The cluster at one moment, as a value."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from immutables import Map
from msgspec import field
from msgspec.structs import replace

from webhook.model.group import GroupKey
from webhook.model.kinds import NAMESPACES, Kind, R
from webhook.model.meta import NO_LABELS, Key, Labels, Record
from webhook.model.storage import Attachment
from webhook.model.volume import PersistentVolume
from webhook.preemption.cache.gangs import Gang
from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.node_table import NodeTable
from webhook.preemption.cache.pod_index import PodIndex
from webhook.preemption.steps import Steps
from webhook.preemption.victim import BudgetKey, Victim

REMEMBERED_ANSWERS = 64
"""Each can be as large as the list of nodes."""

T = TypeVar("T")
_EMPTY: Map[Any, Any] = Map()


class Snapshot(Record):
    """It never changes, so a plan can pause while the cluster moves on. Successive ones share most parts."""

    nodes: Map[str, NodeInfo] = _EMPTY
    pods: PodIndex = PodIndex()
    nominations: Map[Key, Victim] = _EMPTY
    """The nominees, by namespace and name."""
    budgets: Map[BudgetKey, int] = _EMPTY
    """How many pods each may still lose."""
    gangs: Map[GroupKey, Gang] = _EMPTY
    objects: Map[Kind[Any], Map[Key, Any]] = _EMPTY
    """The records of the kinds that only filters read."""
    attachments: Map[str, Map[str, Attachment]] = _EMPTY
    """By node and name."""
    unbound_volumes: Map[str, PersistentVolume] = _EMPTY
    """The few that a claim could still take, by name."""
    unknown_kinds: frozenset[Kind[Any]] = frozenset()
    table: NodeTable = field(default_factory=NodeTable)
    """The nodes as the cache had them. `with_node` does not change it."""
    about_nodes: dict[Hashable, Any] = field(default_factory=dict)

    def get(self, kind: Kind[R], name: str, namespace: str = "") -> R | None:
        record: R | None = self.objects.get(kind, _EMPTY).get((namespace, name))
        return record

    def all(self, kind: Kind[R]) -> Iterable[R]:
        return self.objects.get(kind, _EMPTY).values()

    def attachments_on(self, node: str) -> Iterable[Attachment]:
        return self.attachments.get(node, _EMPTY).values()

    def knows(self, kind: Kind[Any]) -> bool:
        """False while the kind cannot be read: then a missing record proves nothing."""
        return kind not in self.unknown_kinds

    def namespace_labels(self, name: str) -> Labels:
        namespace = self.get(NAMESPACES, name)
        return namespace.labels if namespace else NO_LABELS

    def remembered(self, question: Hashable, answer: Callable[[], Steps[T]]) -> Steps[T]:
        """For what depends on the Node objects alone. Snapshots share it until one of those changes."""
        if question not in self.about_nodes:
            found = yield from answer()
            if len(self.about_nodes) >= REMEMBERED_ANSWERS:
                del self.about_nodes[next(iter(self.about_nodes))]
            self.about_nodes[question] = found
        known: T = self.about_nodes[question]
        return known

    def with_attachment(self, old: Attachment | None, new: Attachment | None) -> "Snapshot":
        by_node = self.attachments
        if old is not None:
            left = by_node[old.node].delete(old.name)
            by_node = by_node.set(old.node, left) if left else by_node.delete(old.node)
        if new is not None:
            by_node = by_node.set(new.node, by_node.get(new.node, _EMPTY).set(new.name, new))
        return replace(self, attachments=by_node)

    def with_volume(self, old: PersistentVolume | None, new: PersistentVolume | None) -> "Snapshot":
        unbound = self.unbound_volumes
        if old is not None and old.name in unbound:
            unbound = unbound.delete(old.name)
        if new is not None and (new.available or new.claim):
            unbound = unbound.set(new.name, new)
        return replace(self, unbound_volumes=unbound)

    def with_node(self, name: str, info: NodeInfo | None) -> "Snapshot":
        old = self.nodes.get(name)
        if old is info:
            return self
        before = {id(pod): pod for pod in (*old.pods, *old.nominees)} if old else {}
        after = {id(pod): pod for pod in (*info.pods, *info.nominees)} if info else {}
        nominations = self.nominations
        for nominee in old.nominees if old else ():
            if nominations.get(nominee.subject.key) is nominee:
                nominations = nominations.delete(nominee.subject.key)
        for nominee in info.nominees if info else ():
            nominations = nominations.set(nominee.subject.key, nominee)
        return replace(
            self,
            nodes=self.nodes.set(name, info) if info else self.nodes.delete(name),
            pods=self.pods.changed(
                (pod for key, pod in before.items() if key not in after),
                (pod for key, pod in after.items() if key not in before),
            ),
            nominations=nominations,
            about_nodes=self.about_nodes if old and info and old.node is info.node else {},
        )

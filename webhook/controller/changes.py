"""Counts the changes that could give a plan to a pod that had none."""

from typing import Any

from webhook.model import kinds
from webhook.model.node import Node
from webhook.model.pod import Pod
from webhook.model.store import Store


class Changes:
    """A clock that ticks at each change, and the tick at which each sort of thing last changed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.tick = 0
        self.anything_else = 0
        self.budgets = 0
        self.placements = 0
        """Any pod on any node. That matters only to a gang, or to a pod with a spread or an affinity."""
        self._nodes: dict[str, int] = {}
        """Oldest first."""
        store.pods.subscribe(self._on_pod)
        store.nodes.subscribe(self._on_node)
        store.budgets.subscribe(self._on_budget)
        for kind in kinds.ALL_KINDS:
            if kind not in (kinds.PODS, kinds.NODES, kinds.BUDGETS):
                store.table(kind).subscribe(self.note_anything)

    def nodes_since(self, tick: int) -> list[str]:
        """Those where room may have come free, or a victim have become available."""
        nodes = []
        for name in reversed(self._nodes):
            if self._nodes[name] <= tick:
                break
            nodes.append(name)
        return nodes

    def note_node(self, name: str) -> None:
        self.placements = self.tick = self.tick + 1
        self._nodes.pop(name, None)
        if self._store.nodes.get(name) is not None:  # its pods are deleted after it
            self._nodes[name] = self.tick

    def note_anything(self, _old: Any = None, _new: Any = None) -> None:
        self.anything_else = self.tick = self.tick + 1

    def _on_budget(self, _old: Any, _new: Any) -> None:
        self.budgets = self.tick = self.tick + 1

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if node := new or old:
            self.note_node(node.name)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if _counts_in_a_budget(old) or _counts_in_a_budget(new):
            self._on_budget(old, new)
        if old is not None and (node := old.node or old.nominated_node):
            self.note_node(node)
        elif new is not None and (new.node or new.nominated_node):
            self.placements = self.tick = self.tick + 1


def _counts_in_a_budget(pod: Pod | None) -> bool:
    return pod is not None and bool(pod.node) and (pod.ready or pod.membership is not None)

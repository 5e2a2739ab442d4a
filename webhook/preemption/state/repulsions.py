"""Running pods' required anti-affinity, and the nodes on which it may keep a new pod out."""

from collections import Counter

from webhook.model.meta import Labels
from webhook.model.node import Node
from webhook.model.placement import Repulsion
from webhook.model.pod import Pod
from webhook.model.store import Table


class Repulsions:
    def __init__(self, nodes: Table[Node]) -> None:
        self._nodes = nodes
        self._hosts: dict[str | None, dict[Repulsion, Counter[str]]] = {}
        """By the namespace that a term covers: the nodes of the pods that have it."""
        self._domains: dict[Repulsion, set[str | None]] = {}
        """Kept once worked out: one call can ask about hundreds of nodes, and a term can have thousands."""
        nodes.subscribe(lambda _old, _new: self._domains.clear())

    def count(self, pod: Pod, node: str, change: int) -> None:
        for repulsion in pod.repulsions:
            self._domains.pop(repulsion, None)
            terms = self._hosts.setdefault(repulsion.namespace, {})
            hosts = terms.setdefault(repulsion, Counter())
            hosts[node] += change
            if not hosts[node]:
                del hosts[node]
            if not hosts:
                del terms[repulsion]
            if not terms:
                del self._hosts[repulsion.namespace]

    def reach(self, namespace: str, labels: Labels, node: str | None) -> bool:
        """On that node, or with None on any. One tenant's term must not be in play all over the cluster."""
        return any(
            node is None or self._share_a_domain(node, hosts, repulsion)
            for where in (namespace, None)
            for repulsion, hosts in self._hosts.get(where, {}).items()
            if repulsion.selector.matches(labels)
        )

    def _share_a_domain(self, node: str, hosts: Counter[str], repulsion: Repulsion) -> bool:
        key = repulsion.topology_key
        if repulsion not in self._domains:
            self._domains[repulsion] = {self._label(host, key) for host in hosts} - {None}
        return self._label(node, key) in self._domains[repulsion]

    def _label(self, name: str, key: str) -> str | None:
        node = self._nodes.get(name)
        return node.labels.get(key) if node else None

"""NodeName and NodeAffinity: the nodes that a pod asks for."""

from collections.abc import Iterator

from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.framework import Finding, NodeFilter, Unresolvable
from webhook.preemption.preemptor import Preemptor


def node_name(preemptor: Preemptor, _snapshot: Snapshot) -> NodeFilter | None:
    wanted = preemptor.pod.placement.node_name

    def check(node: NodeInfo) -> Iterator[Finding]:
        if node.name != wanted:
            yield Unresolvable("nodeName")

    return check if wanted else None


def node_affinity(preemptor: Preemptor, _snapshot: Snapshot) -> NodeFilter | None:
    placement = preemptor.pod.placement

    def check(node: NodeInfo) -> Iterator[Finding]:
        if not placement.node_selector.matches(node.node.labels):
            yield Unresolvable("nodeSelector")
        elif not placement.selects(node.node):
            yield Unresolvable("nodeAffinity")

    return check if placement.node_selector.pairs or placement.node_terms is not None else None

"""NodeName and NodeAffinity: the nodes that a pod asks for."""

from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.framework import NodeRule, RuledOut, Unresolvable
from webhook.preemption.preemptor import Preemptor


def node_name(preemptor: Preemptor, _snapshot: Snapshot) -> NodeRule | None:
    wanted = preemptor.pod.placement.node_name

    def check(node: NodeInfo) -> RuledOut | None:
        if node.name != wanted:
            return Unresolvable("nodeName")
        return None

    return check if wanted else None


def node_affinity(preemptor: Preemptor, _snapshot: Snapshot) -> NodeRule | None:
    placement = preemptor.pod.placement

    def check(node: NodeInfo) -> RuledOut | None:
        if not placement.node_selector.matches(node.node.labels):
            return Unresolvable("nodeSelector")
        if not placement.selects(node.node):
            return Unresolvable("nodeAffinity")
        return None

    return check if placement.node_selector.pairs or placement.node_terms is not None else None

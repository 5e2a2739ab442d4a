"""TaintToleration and NodeUnschedulable."""

from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.framework import NodeRule, RuledOut, Unresolvable
from webhook.preemption.preemptor import Preemptor

_TAINTED = Unresolvable("taint")


def taints(preemptor: Preemptor, _snapshot: Snapshot) -> NodeRule:
    placement = preemptor.pod.placement

    def check(node: NodeInfo) -> RuledOut | None:
        return _TAINTED if node.node.taints and not placement.tolerates(node.node) else None

    return check

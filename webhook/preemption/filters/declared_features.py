"""NodeDeclaredFeatures: the node must declare each feature that the pod's spec relies on."""

from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.framework import NodeRule, RuledOut, Unresolvable
from webhook.preemption.preemptor import Preemptor


def declared_features(preemptor: Preemptor, _snapshot: Snapshot) -> NodeRule | None:
    needed = preemptor.pod.needed_features

    def check(node: NodeInfo) -> RuledOut | None:
        if not node.node.declared_features.issuperset(needed):
            return Unresolvable("declaredFeatures")
        return None

    return check if needed else None

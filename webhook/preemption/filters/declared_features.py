"""NodeDeclaredFeatures: the node must declare each feature that the pod's spec relies on."""

from collections.abc import Iterator

from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.framework import Finding, NodeFilter, Unresolvable
from webhook.preemption.preemptor import Preemptor


def declared_features(preemptor: Preemptor, _snapshot: Snapshot) -> NodeFilter | None:
    needed = preemptor.pod.needed_features

    def check(node: NodeInfo) -> Iterator[Finding]:
        if not node.node.declared_features.issuperset(needed):
            yield Unresolvable("declaredFeatures")

    return check if needed else None

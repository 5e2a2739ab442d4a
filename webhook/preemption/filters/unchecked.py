"""What podrank does not evaluate, or cannot read."""

from collections.abc import Iterator

from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.framework import Finding, NodeFilter, Unchecked, Unresolvable
from webhook.preemption.preemptor import Preemptor


def unchecked(preemptor: Preemptor, _snapshot: Snapshot) -> NodeFilter:
    causes = preemptor.pod.placement.unchecked

    def check(node: NodeInfo) -> Iterator[Finding]:
        if causes:
            yield Unchecked(causes[0])
        for victim in node.guarded:
            if victim.subject.parse_error:
                yield Unresolvable("unreadableObject")
        for held in node.reservations:
            if any(each.subject.parse_error for each in (held.victim, *held.owners)):
                yield Unresolvable("unreadableObject")

    return check

"""What podrank does not evaluate, or cannot read."""

from collections.abc import Iterator

from webhook.model.pod import Pod
from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.framework import Finding, NodeFilter, Unchecked, Unresolvable
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.victim import Victim


def unchecked(preemptor: Preemptor, _snapshot: Snapshot) -> NodeFilter:
    causes = preemptor.pod.placement.unchecked

    def check(node: NodeInfo) -> Iterator[Finding]:
        if causes:
            yield Unchecked(causes[0])
        for victim in node.guarded:
            if _hides_its_size(victim):
                yield Unresolvable("unreadableObject")
        for held in node.reservations:
            if any(map(_hides_its_size, (held.victim, *held.owners))):
                yield Unresolvable("unreadableObject")

    return check


def _hides_its_size(victim: Victim) -> bool:
    subject = victim.subject
    return bool(subject.parse_error) and not (isinstance(subject, Pod) and subject.requests)

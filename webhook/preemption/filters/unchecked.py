"""What podrank does not evaluate, or cannot read."""

from webhook.model.pod import Pod
from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.framework import (
    NodeRule,
    RuledOut,
    Unchecked,
    Unresolvable,
)
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.victim import Victim

_UNREADABLE = Unresolvable("unreadableObject")


def unchecked(preemptor: Preemptor, _snapshot: Snapshot) -> NodeRule:
    causes = preemptor.pod.placement.unchecked

    def check(node: NodeInfo) -> RuledOut | None:
        if causes:
            return Unchecked(causes[0])
        return _UNREADABLE if node.unreadable and any(map(_hides_its_size, node.unreadable)) else None

    return check


def _hides_its_size(victim: Victim) -> bool:
    return not (isinstance(victim.subject, Pod) and victim.subject.requests)

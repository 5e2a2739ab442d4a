"""NodePorts: no two pods on a node hold one host port."""

from collections.abc import Iterator

from webhook.model.requests import ports_collide
from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.framework import Finding, NodeFilter, must_go
from webhook.preemption.preemptor import Preemptor


def node_ports(preemptor: Preemptor, _snapshot: Snapshot) -> NodeFilter | None:
    wanted = preemptor.pod.ports

    def check(node: NodeInfo) -> Iterator[Finding]:
        ports = {each.uid: each.pod.ports for each in node.occupants(preemptor.stored)}
        ports |= {each.reservation.uid: each.reservation.ports for each in node.reservations}
        if holders := {uid for uid, held in ports.items() if ports_collide(wanted, held)}:
            yield must_go(holders)

    return check if wanted else None

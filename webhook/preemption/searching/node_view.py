"""One node as a plan sees it. A view never changes, so a plan can pause while the cluster moves on."""

from collections.abc import Container, Iterable, Sequence

from msgspec.structs import replace

from webhook.model.meta import Record
from webhook.model.node import Node
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.preemption.judging.occupant import Occupant, eviction_order, reservation_occupant, total_requests


class Held(Record):
    """A Reservation that holds capacity here."""

    reservation: Reservation
    owners: tuple[Occupant, ...]
    occupant: Occupant


class NodeView:
    __slots__ = ("flawed", "free", "held", "node", "nominees", "occupants", "pods")

    def __init__(
        self,
        node: Node,
        pods: Sequence[Occupant],
        reservations: Sequence[Reservation],
        nominees: Sequence[Pod],
    ) -> None:
        """`reservations` are those that hold capacity; `nominees` are pods waiting for room made here."""
        self.node, self.pods, self.nominees = node, pods, nominees
        self.held = [_held(reservation, pods) for reservation in reservations]
        owners = {owner.uid for held in self.held for owner in held.owners}
        occupants = [pod for pod in pods if pod.uid not in owners] + [held.occupant for held in self.held]
        self.occupants = sorted(occupants, key=eviction_order)
        """What can be evicted to free capacity for anyone, least important first."""
        self.flawed = any(each.parse_error for each in pods) or any(each.parse_error for each in reservations)

        used = total_requests(occupants)
        self.free = {
            name: node.allocatable.get(name, 0) - used.get(name, 0) for name in {*node.allocatable, *used}
        }

    def changed(
        self, without: Container[str] = (), adding: Iterable[Occupant] = (), closing: Container[str] = ()
    ) -> "NodeView":
        """The node after some occupants go and some pods come. `closing` Reservations take no more."""
        gone = {pod.uid for held in self.held if held.occupant.uid in without for pod in held.owners}
        pods = [pod for pod in self.pods if pod.uid not in without and pod.uid not in gone]
        reservations = [
            replace(held.reservation, takes_owners=False)
            if held.reservation.uid in closing
            else held.reservation
            for held in self.held
            if held.reservation.uid not in without
        ]
        return NodeView(self.node, [*pods, *adding], reservations, self.nominees)


def _held(reservation: Reservation, pods: Sequence[Occupant]) -> Held:
    owners = tuple(pod for pod in pods if pod.inside is not None and pod.inside.uid == reservation.uid)
    return Held(reservation, owners, reservation_occupant(reservation, owners))

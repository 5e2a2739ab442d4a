"""One node and what is on it."""

from bisect import insort
from collections.abc import Container, Iterable, Sequence

from msgspec.structs import replace

from webhook.model.meta import Record
from webhook.model.node import Node
from webhook.model.reservation import Reservation
from webhook.preemption.victim import Victim, eviction_order, reservation_victim, total_requests


class ReservationInfo(Record):
    """A Reservation that holds capacity on a node, and the pods that use it."""

    reservation: Reservation
    priority: int | None
    owners: tuple[Victim, ...]
    victim: Victim


class NodeInfo:
    """A node with its pods, Reservations and nominated pods. It never changes."""

    __slots__ = (
        "entered",
        "free",
        "guarded",
        "name",
        "node",
        "nominees",
        "pods",
        "priorities",
        "reservations",
        "unreadable",
        "victims",
    )

    def __init__(
        self,
        node: Node,
        pods: Sequence[Victim],
        reservations: Iterable[tuple[Reservation, int | None]] = (),
        nominees: Sequence[Victim] = (),
        entered: ReservationInfo | None = None,
    ) -> None:
        """`pods` are in eviction order, and `reservations` come with their priorities."""
        self.name, self.node, self.pods, self.nominees = node.name, node, pods, nominees
        self.entered = entered
        """The Reservation that the preemptor would use, whose capacity then counts as the node's."""
        self.reservations = tuple(_with_owners(*each, pods) for each in reservations)
        victims, owners = pods, set()
        if self.reservations:
            owners = {owner.uid for each in self.reservations for owner in each.owners}
            victims = [pod for pod in pods if pod.uid not in owners]
            victims = sorted([*victims, *(each.victim for each in self.reservations)], key=eviction_order)
        self.victims = victims
        """What could be evicted to free capacity for anyone, least important first."""
        self.priorities = [victim.effective for victim in self.victims if victim.leaves_at is None]
        """Of those that are not going, lowest first."""
        guarded = [pod for pod in pods if pod.permanent_guard]
        self.guarded = tuple(pod for pod in guarded if pod.uid not in owners)
        suspects = (*guarded, *(each.victim for each in self.reservations))
        self.unreadable = tuple(each for each in suspects if each.subject.parse_error)
        self.free = dict(node.allocatable)
        for name, amount in total_requests(victims).items():
            self.free[name] = self.free.get(name, 0) - amount

    def holding_room(self, priority: int) -> Sequence[Victim]:
        """The nominees that a pod must leave room for. Room made for a lower pod is there for the taking."""
        return self.nominees and [nominee for nominee in self.nominees if nominee.stored >= priority]

    def occupants(self, priority: int) -> Sequence[Victim]:
        """Those nominees, after the pods that are here."""
        return (*self.pods, *self.holding_room(priority))

    def through(self, entered: ReservationInfo) -> "NodeInfo":
        """The node as a pod that uses this Reservation sees it."""
        others = [(each.reservation, each.priority) for each in self.reservations if each is not entered]
        return NodeInfo(self.node, self.pods, others, self.nominees, entered)

    def changed(self, without: Container[str], adding: Sequence[Victim] = ()) -> "NodeInfo":
        """The node after some pods, Reservations or nominations go, by UID, and some pods come."""
        leaving = [each for each in self.reservations if each.reservation.uid in without]
        owners = {owner.uid for each in leaving for owner in each.owners}
        pods = [pod for pod in self.pods if pod.uid not in without and pod.uid not in owners]
        used_up = {pod.inside.uid for pod in adding if pod.inside and pod.inside.allocate_once}
        reservations = [
            (replace(held, takes_owners=False) if held.uid in used_up else held, each.priority)
            for each in self.reservations
            if (held := each.reservation).uid not in without
        ]
        nominees = [nominee for nominee in self.nominees if nominee.uid not in without]
        for pod in adding:
            insort(pods, pod, key=eviction_order)
        return NodeInfo(self.node, pods, reservations, nominees)


def _with_owners(reservation: Reservation, priority: int | None, pods: Sequence[Victim]) -> ReservationInfo:
    owners = tuple(pod for pod in pods if pod.inside is not None and pod.inside.uid == reservation.uid)
    return ReservationInfo(reservation, priority, owners, reservation_victim(reservation, priority, owners))

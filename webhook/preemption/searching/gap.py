"""What a preemptor lacks on a node, and how much of it each occupant's eviction would give."""

from collections.abc import Container, Iterator, Sequence
from operator import sub

from webhook.model.quantity import add_into
from webhook.model.requests import POD_SLOTS, ports_collide
from webhook.model.reservation import Reservation
from webhook.preemption.judging.occupant import Occupant, eviction_order, total_requests
from webhook.preemption.judging.preemptor import Preemptor
from webhook.preemption.searching.node_view import Held, NodeView

Amounts = Sequence[int]
"""One figure for each thing lacking: resources on the node, resources within a Reservation, host ports."""


class Gap:
    """One way onto a node: beside its Reservations, or through one of them."""

    def __init__(
        self, preemptor: Preemptor, view: NodeView, waiting: dict[str, int], via: Held | None
    ) -> None:
        requests = preemptor.subject.requests
        self.reservation: Reservation | None = via.reservation if via else None
        self.pool = view.occupants
        """Least important first."""
        self._ports = preemptor.subject.ports
        free = view.free
        within: dict[str, int] = {}
        if via is not None:
            others = [each for each in view.occupants if each is not via.occupant]
            self.pool = sorted([*others, *via.owners], key=eviction_order)
            owned = total_requests(via.owners)
            free = {
                name: free.get(name, 0) + via.occupant.frees.get(name, 0) - owned.get(name, 0)
                for name in requests
            }
            if via.reservation.restricted:
                within = {
                    name: requests[name] + owned.get(name, 0) - reserved
                    for name, reserved in via.reservation.requests.items()
                    if name in requests and name != POD_SLOTS
                }
        on_node = {
            name: amount + waiting.get(name, 0) - free.get(name, 0) for name, amount in requests.items()
        }
        self._on_node = [name for name, lack in on_node.items() if lack > 0]
        self._within = [name for name, lack in within.items() if lack > 0]
        self._owners = {owner.uid for owner in via.owners} if via else ()
        self.needs = [on_node[name] for name in self._on_node] + [within[name] for name in self._within]
        if self._ports:
            self.needs.append(sum(ports_collide(self._ports, each.ports) for each in self.pool))

    @property
    def closed(self) -> bool:
        return not any(self.needs)

    def gain(self, occupant: Occupant) -> Amounts:
        frees = occupant.frees
        amounts = [frees.get(name, 0) for name in self._on_node]
        if self._within:
            amounts += [frees.get(name, 0) * (occupant.uid in self._owners) for name in self._within]
        if self._ports:
            amounts.append(ports_collide(self._ports, occupant.ports))
        return amounts

    def fewest(self, candidates: Sequence[Occupant]) -> list[Occupant] | None:
        """kube-scheduler's reprieve: take them all, then put back in the order given each that still fits.

        None if all of them together are not enough. No victim that is left is needless.
        """
        gains = [self.gain(candidate) for candidate in candidates]
        slack = [sum(column) - need for need, *column in zip(self.needs, *gains, strict=True)]
        if any(spare < 0 for spare in slack):
            return None
        victims = []
        for candidate, gain in zip(candidates, gains, strict=True):
            after = list(map(sub, slack, gain))
            if min(after, default=0) < 0:
                victims.append(candidate)
            else:
                slack = after
        return victims


def gaps(preemptor: Preemptor, view: NodeView, allies: Container[str] = ()) -> Iterator[Gap]:
    """Reservations come first, being meant for the preemptor. `allies` are planned along with it."""
    waiting: dict[str, int] = {}
    for nominee in view.nominees:
        # Room that was made for a less important pod is there for the taking.
        if (
            (nominee.priority or 0) >= preemptor.stored
            and nominee.key != preemptor.subject.key
            and nominee.uid not in allies
        ):
            if ports_collide(preemptor.subject.ports, nominee.ports):
                return
            add_into(waiting, nominee.requests)
    for held in view.held:
        if preemptor.can_use(held.reservation):
            yield Gap(preemptor, view, waiting, held)
    yield Gap(preemptor, view, waiting, None)

"""One node as a plan sees it. A view never changes, so a plan can pause while the cluster moves on."""

from bisect import bisect_left
from collections.abc import Container, Iterable, Sequence
from itertools import accumulate

from msgspec.structs import replace

from webhook.model.meta import Record
from webhook.model.node import Node
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.preemption.judging.occupant import Occupant, eviction_order, reservation_occupant, total_requests
from webhook.preemption.searching.score import PRIORITY_OFFSET, Score, free_score


class Held(Record):
    """A Reservation that holds capacity here."""

    reservation: Reservation
    owners: tuple[Occupant, ...]
    occupant: Occupant


class NodeView:
    __slots__ = (
        "_ladder",
        "_rungs",
        "flawed",
        "free",
        "held",
        "node",
        "nominees",
        "occupants",
        "pods",
    )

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
        self.flawed = any(each.flaw for each in pods) or any(each.flaw for each in reservations)

        used = total_requests(occupants)
        self.free = {
            name: node.allocatable.get(name, 0) - used.get(name, 0) for name in {*node.allocatable, *used}
        }
        self._ladder = [each for each in self.occupants if not each.going]
        leaving = total_requests(self.occupants[: len(self.occupants) - len(self._ladder)])
        self._rungs = {
            name: _rungs(
                free + leaving.get(name, 0), [each.frees.get(name, 0) for each in self._ladder], self._ladder
            )
            if name in used
            else (free, (), ())
            for name, free in self.free.items()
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

    def floor(self, requests: Iterable[tuple[str, int]], below: float) -> Score | None:
        """A score that no victims here can beat, or None if those `below` a priority cannot make room.

        It ignores guards, ports and nominees, which only make things worse, and takes microseconds.
        """
        reach = -1
        lacking = []
        for name, amount in requests:
            free, totals, largest = self._rungs.get(name, _ABSENT)
            if amount > free:
                step = bisect_left(totals, amount - free)
                if step == len(totals):
                    return None
                if step > reach:
                    reach = step
                lacking.append((amount - free, largest))
        if reach < 0:
            return free_score(self.node.name)
        # Everything less important than this occupant is not enough, so a victim is at least as important.
        top = self._ladder[reach]
        if top.effective >= below:
            return None
        count = 1
        for shortfall, largest in lacking:
            if shortfall > count * largest[reach]:
                count = -(-shortfall // largest[reach])
        total = top.effective + PRIORITY_OFFSET + (count - 1) * (self._ladder[0].effective + PRIORITY_OFFSET)
        return (0, top.effective, total, count, -top.started_at, self.node.name)


Rungs = tuple[int, Sequence[int], Sequence[int]]
"""For one resource: what is free; and at each step up the ladder, the total so far and the largest occupant
of that priority or lower."""

_ABSENT: Rungs = (0, (), ())


def _rungs(free: int, amounts: list[int], ladder: Sequence[Occupant]) -> Rungs:
    largest = list(accumulate(amounts, max))
    for step in range(len(ladder) - 2, -1, -1):
        if ladder[step].effective == ladder[step + 1].effective:
            largest[step] = largest[step + 1]
    return free, list(accumulate(amounts)), largest


def _held(reservation: Reservation, pods: Sequence[Occupant]) -> Held:
    owners = tuple(pod for pod in pods if pod.inside is not None and pod.inside.uid == reservation.uid)
    return Held(reservation, owners, reservation_occupant(reservation, owners))

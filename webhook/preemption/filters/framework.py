"""The interface of a filter.

A filter is a function of a preemptor and a snapshot, like kube-scheduler's PreFilter. It returns None if
it has nothing to say about that preemptor, and otherwise a function that yields its findings on one node.
The preemptor fits where no filter finds anything but conditions that hold. A static filter's function
returns one finding or None, since it is asked about every node.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from webhook.model.kinds import Kind
from webhook.model.meta import Record
from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.steps import Steps
from webhook.preemption.victim import Victim


class Unresolvable(Record):
    """No eviction on the node would help."""

    cause: str


class Unchecked(Record):
    """podrank cannot tell, which rules out this node and no other."""

    cause: str


class Shortfall(Record):
    """The victims together must give at least `amount` of something."""

    amount: int
    gain: Callable[[Victim], int]


class Condition(Record):
    """Must be true of the victims as a set. For what does not add up, such as a pod that has to stay."""

    holds: Callable[[Sequence[Victim]], bool]


RuledOut = Unresolvable | Unchecked
Finding = RuledOut | Shortfall | Condition
NodeRule = Callable[[NodeInfo], RuledOut | None]
StaticFilter = Callable[[Preemptor, Snapshot], NodeRule | None]
NodeFilter = Callable[[NodeInfo], Iterable[Finding]]
Filter = Callable[[Preemptor, Snapshot], NodeFilter | None]
TopologyFilter = Callable[[Preemptor, Snapshot], Steps[NodeFilter | None]]
"""One that has to go through the pods of the whole cluster first."""


def everywhere(finding: RuledOut) -> NodeRule:
    return lambda _node: finding


def unknown_among(snapshot: Snapshot, *needed: Kind[Any]) -> Unchecked | None:
    """Names the first of these kinds that cannot be read."""
    return next((Unchecked(kind.resource) for kind in needed if not snapshot.knows(kind)), None)


def count_among(uids: Collection[str], victim: Victim) -> int:
    """How many of these pods or Reservations go with the victim."""
    return (victim.uid in uids) + sum(member.uid in uids for member in victim.members)


def must_go(uids: Collection[str], amount: int | None = None) -> Shortfall:
    """That many of these pods or Reservations; by default, all."""
    return Shortfall(len(uids) if amount is None else amount, lambda victim: count_among(uids, victim))


def holds_its_domain(other: Victim, preemptor: Preemptor) -> bool:
    """True for a pod that has its node, and for one that podrank made room for, unless that is lower.

    kube-scheduler counts a nominated pod on its node alone. Were podrank to count its own so, it would make
    room in one zone for several pods of which only one can run there.
    """
    return not other.nominated or (other.pod.recorded_plan is not None and other.stored >= preemptor.stored)

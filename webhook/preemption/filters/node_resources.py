"""NodeResourcesFit, with what Koordinator reserves or sets aside."""

from collections.abc import Iterator
from functools import partial

from webhook.model.quantity import Resources
from webhook.model.requests import POD_SLOTS
from webhook.model.reservation import KOORDINATOR_SCHEDULER
from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.framework import (
    Finding,
    NodeFilter,
    NodeRule,
    RuledOut,
    Shortfall,
    Unresolvable,
)
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.victim import Victim, total_requests

_TOO_SMALL = Unresolvable("tooSmall")


def node_size(preemptor: Preemptor, _snapshot: Snapshot) -> NodeRule:
    requests = list(preemptor.pod.requests.items())

    def check(node: NodeInfo) -> RuledOut | None:
        allocatable = node.node.allocatable
        for name, amount in requests:
            if amount > allocatable.get(name, 0):
                return _TOO_SMALL
        return None

    return check


def node_resources(preemptor: Preemptor, _snapshot: Snapshot) -> NodeFilter:
    requests = preemptor.pod.requests
    by_koordinator = preemptor.pod.ask.scheduler == KOORDINATOR_SCHEDULER

    def check(node: NodeInfo) -> Iterator[Finding]:
        nominated = total_requests(node.holding_room(preemptor.stored))
        set_aside = node.node.set_aside if by_koordinator else {}
        for name, amount in requests.items():
            lack = amount + nominated.get(name, 0) + set_aside.get(name, 0) - node.free.get(name, 0)
            if lack > 0:
                yield Shortfall(lack, partial(_frees, name))
        if node.entered is not None and node.entered.reservation.restricted:
            yield from _within_reservation(requests, node.entered.reservation.requests, node.entered.owners)

    return check


def _within_reservation(
    requests: Resources, reserved: Resources, owners: tuple[Victim, ...]
) -> Iterator[Shortfall]:
    used, uids = total_requests(owners), {owner.uid for owner in owners}
    for name in requests:
        if name in reserved and name != POD_SLOTS:
            lack = requests[name] + used.get(name, 0) - reserved[name]
            if lack > 0:
                yield Shortfall(lack, partial(_frees_among, uids, name))


def _frees(name: str, victim: Victim) -> int:
    return victim.frees.get(name, 0)


def _frees_among(uids: set[str], name: str, victim: Victim) -> int:
    return sum(_frees(name, pod) for pod in victim.pods if pod.uid in uids)

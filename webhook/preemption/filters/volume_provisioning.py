"""VolumeBinding, for claims that wait for their first consumer: each needs a free volume, or a new one.

The pods that are nominated to the node choose first, where kube-scheduler ignores them. Otherwise room would
be made for two pods on a node that has a local volume for one.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Generic, TypeVar

from webhook.model.kinds import CAPACITIES, CSI_DRIVERS, STORAGE_CLASSES
from webhook.model.meta import Labels
from webhook.model.selector import Anchor, Selector, anchors_in
from webhook.model.volume import Claim, PersistentVolume
from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.claims import claims_of
from webhook.preemption.filters.framework import (
    Finding,
    NodeFilter,
    Unchecked,
    Unresolvable,
    unknown_among,
)
from webhook.preemption.preemptor import Preemptor

MAX_UNBOUND_CLAIMS = 32
"""Each is compared with every free volume of its class, and tenants write them."""

T = TypeVar("T")


def volume_provisioning(preemptor: Preemptor, snapshot: Snapshot) -> NodeFilter | None:
    own = _unbound(claims_of(preemptor.pod, snapshot))
    if not own:
        return None
    if len(own) > MAX_UNBOUND_CLAIMS:
        return lambda _node: [Unchecked("volumes")]
    supply = _Supply({claim.wants.class_name for claim in own}, snapshot)

    def check(node: NodeInfo) -> Iterator[Finding]:
        labels = node.node.labels
        others = (each.pod for each in node.occupants(preemptor.stored) if not each.going)
        ahead = _unbound(claim for pod in others for claim in claims_of(pod, snapshot) if claim not in own)
        free = supply.free_volumes(labels)
        for claim in ahead[:MAX_UNBOUND_CLAIMS]:
            supply.take(claim, free, labels)
        for claim in own:
            if not supply.take(claim, free, labels) and (problem := supply.cannot_provision(claim, labels)):
                yield problem

    return check


def _unbound(claims: Iterable[Claim]) -> list[Claim]:
    """Smallest first, as kube-scheduler matches them."""
    by_key = {claim.key: claim for claim in claims if not claim.volume_name}
    return sorted(by_key.values(), key=lambda claim: claim.wants.size)


class _ByNodeLabel(Generic[T]):
    """Things that only some nodes reach. With one for each node, trying all on each would be quadratic."""

    def __init__(self) -> None:
        self._anchored: dict[Anchor, dict[Selector, list[T]]] = defaultdict(lambda: defaultdict(list))

    def add(self, selector: Selector, item: T) -> None:
        for anchor in selector.anchors()[0]:
            self._anchored[anchor][selector].append(item)

    def reached_from(self, labels: Labels) -> Iterator[T]:
        for anchor in anchors_in(labels):
            for selector, items in self._anchored.get(anchor, {}).items():
                if selector.matches(labels):
                    yield from items


class _Supply:
    """The volumes that some storage classes have to spare, and those that they could provision."""

    def __init__(self, class_names: set[str], snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._free: _ByNodeLabel[PersistentVolume] = _ByNodeLabel()
        self._kept: list[PersistentVolume] = []
        self._capacities = cache(self._capacities_of)
        for volume in snapshot.unbound_volumes.values():
            if volume.available and volume.offers.class_name in class_names:
                for selector in (Selector(),) if volume.node_affinity is None else volume.node_affinity:
                    self._free.add(selector, volume)
            elif volume.claim is not None and volume.offers.class_name in class_names:
                self._kept.append(volume)

    def free_volumes(self, labels: Labels) -> list[PersistentVolume]:
        """Smallest first."""
        by_name = {volume.name: volume for volume in self._free.reached_from(labels)}
        return sorted(by_name.values(), key=lambda volume: (volume.offers.size, volume.name))

    def take(self, claim: Claim, free: list[PersistentVolume], labels: Labels) -> bool:
        """Whether a volume exists for the claim. It is removed from `free`."""
        if claim.selected_node:
            return False
        if kept := next((each for each in self._kept if each.is_kept_for(claim) and each.holds(claim)), None):
            return kept.reaches(labels)
        if found := next((each for each in free if each.suits(claim)), None):
            free.remove(found)
        return found is not None

    def cannot_provision(self, claim: Claim, labels: Labels) -> Unresolvable | Unchecked | None:
        snapshot = self._snapshot
        storage_class = snapshot.get(STORAGE_CLASSES, claim.wants.class_name)
        if storage_class is None or not storage_class.provisions_for(labels):
            return Unresolvable("noVolumeAvailable")
        if unknown := unknown_among(snapshot, CSI_DRIVERS):
            return unknown
        driver = snapshot.get(CSI_DRIVERS, storage_class.provisioner)
        if driver is None or not driver.reports_capacity:
            return None
        if unknown := unknown_among(snapshot, CAPACITIES):
            return unknown
        sizes = self._capacities(storage_class.name).reached_from(labels)
        return None if any(size >= claim.wants.size for size in sizes) else Unresolvable("storageCapacity")

    def _capacities_of(self, class_name: str) -> _ByNodeLabel[int]:
        sizes: _ByNodeLabel[int] = _ByNodeLabel()
        for capacity in self._snapshot.all(CAPACITIES):
            if capacity.class_name == class_name and capacity.nodes is not None:
                sizes.add(capacity.nodes, capacity.largest)
        return sizes

"""NodeVolumeLimits: a node attaches only so many volumes of each CSI driver, counting a shared one once.

kube-scheduler also counts a VolumeAttachment whose pod it has taken away, so it never preempts for this
limit. podrank expects a victim's volumes to be detached, unless the node has yet to detach an earlier one.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from webhook.model.kinds import ATTACHMENTS, CSI_NODES, STORAGE_CLASSES, VOLUMES
from webhook.model.pod import Pod
from webhook.model.pod_volumes import CsiVolume
from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.claims import claims_of
from webhook.preemption.filters.framework import (
    Condition,
    Finding,
    NodeFilter,
    Shortfall,
    Unresolvable,
    unknown_among,
)
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.victim import Victim


def volume_limits(preemptor: Preemptor, snapshot: Snapshot) -> NodeFilter | None:
    wanted: dict[str, set[str]] = defaultdict(set)
    for driver, handle in _csi_volumes(preemptor.pod, snapshot):
        wanted[driver].add(handle)
    if not wanted:
        return None
    if unknown := unknown_among(snapshot, CSI_NODES):
        return lambda _node: [unknown]

    def check(node: NodeInfo) -> Iterator[Finding]:
        csi_node = snapshot.get(CSI_NODES, node.name)
        for driver, limit in csi_node.limits.items() if csi_node else ():
            if driver not in wanted:
                continue
            if unknown := unknown_among(snapshot, ATTACHMENTS):
                yield unknown
            users = _users(driver, node.occupants(preemptor.stored), snapshot)
            attached = _attached(driver, node.name, snapshot)
            # A nominated pod's own victims are being detached, and that is no reason to look for others.
            if attached <= users.keys() or preemptor.pod.nominated_node == node.name:
                attached = set()
            yield from _within(limit, wanted[driver], users, attached)

    return check


def _within(limit: int, wanted: set[str], users: dict[str, set[str]], staying: set[str]) -> Iterator[Finding]:
    """`users` are the UIDs of each volume's pods. The volumes in `staying` count whoever goes."""

    def excess(gone: set[str]) -> int:
        in_use = {handle for handle, uids in users.items() if not uids <= gone}
        new = wanted - in_use
        return len(in_use | staying) + len(new) - limit if new else 0

    def holds(victims: Sequence[Victim]) -> bool:
        return excess({pod.uid for victim in victims for pod in victim.pods}) <= 0

    detachable = [uids for handle, uids in users.items() if handle not in staying and handle not in wanted]

    def frees_at_most(victim: Victim) -> int:
        return sum(any(pod.uid in uids for pod in victim.pods) for uids in detachable)

    lack = excess(set())
    if lack > len(detachable):
        yield Unresolvable("volumeLimit")
    elif lack > 0:
        yield Shortfall(lack, frees_at_most)
    # A shared volume goes only with the last of its pods.
    if not wanted.isdisjoint(users) or (lack > 0 and any(len(uids) > 1 for uids in detachable)):
        yield Condition(holds)


def _csi_volumes(pod: Pod, snapshot: Snapshot) -> Iterator[CsiVolume]:
    yield from pod.volumes.migrated if pod.volumes else ()
    for claim in claims_of(pod, snapshot):
        if volume := snapshot.get(VOLUMES, claim.volume_name):
            if volume.csi:
                yield volume.csi
        elif storage_class := snapshot.get(STORAGE_CLASSES, claim.wants.class_name):
            yield (storage_class.driver, f"to be made for {claim.namespace}/{claim.name}")


def _users(driver: str, pods: Sequence[Victim], snapshot: Snapshot) -> dict[str, set[str]]:
    users: dict[str, set[str]] = defaultdict(set)
    for other in pods:
        if other.pod.volumes is not None:
            for its_driver, handle in _csi_volumes(other.pod, snapshot):
                if its_driver == driver:
                    users[handle].add(other.uid)
    return users


def _attached(driver: str, node: str, snapshot: Snapshot) -> set[str]:
    volumes = (snapshot.get(VOLUMES, each.volume_name) for each in snapshot.attachments_on(node))
    return {volume.csi[1] for volume in volumes if volume and volume.csi and volume.csi[0] == driver}

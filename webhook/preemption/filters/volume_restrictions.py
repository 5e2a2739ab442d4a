"""VolumeRestrictions: disks that two pods on a node cannot share, and claims that no two pods can."""

from collections.abc import Iterator

from webhook.model.pod import Pod
from webhook.model.selector import Selector
from webhook.model.volume import READ_WRITE_ONCE_POD
from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.claims import claims_of
from webhook.preemption.filters.framework import Finding, NodeFilter, Unresolvable, must_go
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.steps import Steps


def disk_conflicts(preemptor: Preemptor, _snapshot: Snapshot) -> NodeFilter | None:
    disks = preemptor.pod.volumes.disks if preemptor.pod.volumes else ()
    used = {disk.identity for disk in disks}
    written = {disk.identity for disk in disks if not disk.read_only}

    def conflicts(other: Pod) -> bool:
        theirs = other.volumes.disks if other.volumes else ()
        return any(disk.identity in (written if disk.read_only else used) for disk in theirs)

    def check(node: NodeInfo) -> Iterator[Finding]:
        others = node.occupants(preemptor.stored)
        if holders := {other.uid for other in others if conflicts(other.pod)}:
            yield must_go(holders)

    return check if disks else None


def read_write_once_pod(preemptor: Preemptor, snapshot: Snapshot) -> Steps[NodeFilter | None]:
    pod = preemptor.pod
    if pod.volumes is None:
        return None
    claims = (claim for claim in claims_of(pod, snapshot) if READ_WRITE_ONCE_POD in claim.wants.access_modes)
    exclusive = {claim.name for claim in claims}.intersection(pod.volumes.claims)
    if not exclusive:
        return None
    neighbours = yield from snapshot.pods.matching(pod.namespace, Selector())
    users = {
        other.uid: other.node
        for other in neighbours
        if other.pod.volumes
        and not exclusive.isdisjoint(other.pod.volumes.claims)
        and (other.pod.node or other.stored >= preemptor.stored)
    }
    nodes = set(users.values())

    def check(node: NodeInfo) -> Iterator[Finding]:
        if users:
            yield must_go(users) if nodes == {node.name} else Unresolvable("readWriteOncePod")

    return check

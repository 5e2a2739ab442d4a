"""VolumeBinding, for what is settled: every claim is usable, and its volume can be reached from the node."""

from webhook.model.kinds import CLAIMS, STORAGE_CLASSES, VOLUMES
from webhook.model.pod import Pod
from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.claims import claims_of, volumes_of
from webhook.preemption.filters.framework import (
    NodeRule,
    RuledOut,
    Unchecked,
    Unresolvable,
    everywhere,
    unknown_among,
)
from webhook.preemption.preemptor import Preemptor


def volume_binding(preemptor: Preemptor, snapshot: Snapshot) -> NodeRule | None:
    pod = preemptor.pod
    if pod.volumes is None or not pod.volumes.all_claims:
        return None
    if problem := unknown_among(snapshot, CLAIMS, VOLUMES):
        return everywhere(problem)
    for name in pod.volumes.all_claims:
        if problem_with_claim := _problem(pod, name, name in pod.volumes.ephemeral_claims, snapshot):
            return everywhere(problem_with_claim)
    selected = {claim.selected_node for claim in claims_of(pod, snapshot) if not claim.bound} - {""}
    # One volume for each distinct affinity: those of a pod are mostly in one zone.
    volumes = {
        each.node_affinity: each for each in volumes_of(pod, snapshot) if each.node_affinity is not None
    }.values()

    def check(node: NodeInfo) -> RuledOut | None:
        if selected - {node.name} or not all(volume.reaches(node.node.labels) for volume in volumes):
            return Unresolvable("volumeNodeAffinity")
        return None

    return check if selected or volumes else None


def _problem(pod: Pod, name: str, ephemeral: bool, snapshot: Snapshot) -> RuledOut | None:
    """What keeps the pod off every node."""
    claim = snapshot.get(CLAIMS, name, pod.namespace)
    if claim is not None and claim.parse_error:
        return Unchecked(CLAIMS.resource)
    if claim is None or not claim.usable or (ephemeral and claim.owner_uid != pod.uid):
        return Unresolvable("volumeClaimMissing")
    if claim.bound:
        return None if snapshot.get(VOLUMES, claim.volume_name) else Unresolvable("volumeMissing")
    if unknown := unknown_among(snapshot, STORAGE_CLASSES):
        return unknown
    storage_class = snapshot.get(STORAGE_CLASSES, claim.wants.class_name)
    # Any other claim is the volume controller's to bind, and the scheduler waits for that.
    waits_for_a_node = (
        storage_class is not None and storage_class.waits_for_consumer and not claim.volume_name
    )
    return None if waits_for_a_node else Unresolvable("volumeClaimUnbound")

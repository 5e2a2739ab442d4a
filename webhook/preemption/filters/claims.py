"""What the volume filters have in common: a pod's claims, and the volumes that they are bound to."""

from collections.abc import Iterator

from webhook.model.kinds import CLAIMS, VOLUMES
from webhook.model.pod import Pod
from webhook.model.volume import Claim, PersistentVolume
from webhook.preemption.cache.snapshot import Snapshot


def claims_of(pod: Pod, snapshot: Snapshot) -> Iterator[Claim]:
    """Those that exist. `volume_binding` rules out every node for a preemptor that lacks one."""
    for name in pod.volumes.all_claims if pod.volumes else ():
        if claim := snapshot.get(CLAIMS, name, pod.namespace):
            yield claim


def volumes_of(pod: Pod, snapshot: Snapshot) -> Iterator[PersistentVolume]:
    for claim in claims_of(pod, snapshot):
        if volume := snapshot.get(VOLUMES, claim.volume_name):
            yield volume

"""Writes to a pod's status: its nomination, and podrank's conditions."""

import time

from webhook.cluster.errors import ClusterError
from webhook.cluster.paths import object_path
from webhook.controller.client import Client, Outdated, read
from webhook.model.kinds import PODS
from webhook.model.meta import rfc3339
from webhook.model.pod import PLAN_CONDITION, Pod


class PodGone(Outdated):
    """The pod has been deleted, or another has taken its name."""


def condition(kind: str, holds: bool, reason: str, message: str, at: float | None = None) -> dict[str, str]:
    return {
        "type": kind,
        "status": str(holds),
        "reason": reason,
        "message": message,
        "lastTransitionTime": rfc3339(time.time() if at is None else at),
    }


async def patch_status(client: Client, pod: Pod, status: dict[str, object]) -> bytes:
    try:
        async with client.writing() as api:
            patch = {"metadata": {"uid": pod.uid}, "status": status}
            return await api.strategic_patch(object_path(PODS, pod.namespace, pod.name, "status"), patch)
    except ClusterError as error:
        # A 422 on these fields: the UID is another's, or the pod has been bound and takes no nomination.
        if error.status == 404 or any(
            field in str(error) for field in ("metadata.uid", "status.nominatedNodeName")
        ):
            raise PodGone(str(error)) from error
        raise


async def nominate(client: Client, pod: Pod) -> None:
    """Raises `Outdated` if the pod turns out to need no room, so that nobody is evicted for it."""
    nominated = bool(pod.nominated_node)
    record = condition(
        PLAN_CONDITION, nominated, "Planned" if nominated else "Ended", pod.recorded_plan or ""
    )
    reply = await patch_status(
        client, pod, {"nominatedNodeName": pod.nominated_node or None, "conditions": [record]}
    )
    if nominated and not (await read(PODS, reply)).waits:
        raise Outdated(f"{pod.ref} no longer waits for a node")

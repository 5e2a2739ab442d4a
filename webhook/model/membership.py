"""How a pod says that it belongs to a gang, in the dialect of each scheduler and operator."""

from collections.abc import Callable

from msgspec.structs import replace

from webhook.model.group import UNKNOWN_MINIMUM, Dialect, Membership
from webhook.model.meta import Labels, parse_int32
from webhook.model.pod_json import NO_ANNOTATIONS, PodAnnotations, PodJson


def read_membership(pod: PodJson, namespace: str, labels: Labels) -> Membership | None:
    """A pod is in one gang: the one that its scheduler enforces, else the one that it states most plainly."""
    native = pod.spec.scheduling_group
    if native is not None and native.pod_group_name:
        membership: Membership | None = Membership((Dialect.KUBERNETES, namespace, native.pod_group_name))
    else:
        membership = _from_metadata(namespace, labels, pod.metadata.annotations or NO_ANNOTATIONS)
    if membership is None:
        return None
    leads = labels.get("spark-role") == "driver" or labels.get("ray.io/node-type") == "head"
    return replace(membership, leader=True) if leads else membership


def _from_metadata(namespace: str, labels: Labels, annotations: PodAnnotations) -> Membership | None:
    for read in _DIALECTS:
        if membership := read(namespace, labels, annotations):
            return membership
    return None


def _batch(namespace: str, _labels: Labels, annotations: PodAnnotations) -> Membership | None:
    name = annotations.batch_group
    return Membership((Dialect.BATCH, namespace, name)) if name else None


def _plugins(namespace: str, labels: Labels, _annotations: PodAnnotations) -> Membership | None:
    name = labels.get("scheduling.x-k8s.io/pod-group")
    return Membership((Dialect.PLUGINS, namespace, name)) if name else None


def _koordinator(namespace: str, labels: Labels, annotations: PodAnnotations) -> Membership | None:
    name = (
        labels.get("pod-group.scheduling.sigs.k8s.io")
        or labels.get("pod-group.scheduling.sigs.k8s.io/name")
        or annotations.gang
    )
    if not name:
        return None
    stated = annotations.gang_minimum or labels.get("pod-group.scheduling.sigs.k8s.io/min-available")
    minimum = _count(stated)
    if stated and minimum is None:
        minimum = UNKNOWN_MINIMUM
    return Membership((Dialect.KOORDINATOR, namespace, name), minimum)


def _podrank(namespace: str, labels: Labels, annotations: PodAnnotations) -> Membership | None:
    if not (name := labels.get("podrank.io/gang")):
        return None
    minimum = _count(annotations.podrank_gang_minimum)
    return Membership((Dialect.PODRANK, namespace, name), minimum, all_members=minimum is None)


def _leader_worker_set(namespace: str, labels: Labels, annotations: PodAnnotations) -> Membership | None:
    owner = labels.get("leaderworkerset.sigs.k8s.io/name")
    index = labels.get("leaderworkerset.sigs.k8s.io/group-index")
    name = f"{owner}-{index}" if owner and index else labels.get("leaderworkerset.sigs.k8s.io/group-key")
    if not name:
        return None
    # Workers may be created only once the first pod is scheduled or ready, so it must not wait for them.
    is_first = labels.get("leaderworkerset.sigs.k8s.io/worker-index") == "0"
    size = None if is_first else _count(annotations.leader_worker_set_size)
    return Membership((Dialect.LEADER_WORKER_SET, namespace, name), size, all_members=True)


def _kueue(namespace: str, labels: Labels, annotations: PodAnnotations) -> Membership | None:
    if not (name := labels.get("kueue.x-k8s.io/pod-group-name") or annotations.kueue_group):
        return None
    # Kueue admits a StatefulSet on its first pod, and the next is created only when that one is ready.
    total = None if annotations.kueue_fast_admission == "true" else _count(annotations.kueue_total)
    return Membership((Dialect.KUEUE, namespace, name), total, all_members=True)


def _job_set(namespace: str, labels: Labels, _annotations: PodAnnotations) -> Membership | None:
    name = labels.get("jobset.sigs.k8s.io/jobset-name")
    return Membership((Dialect.JOB_SET, namespace, name), all_members=True) if name else None


def _spark(namespace: str, labels: Labels, _annotations: PodAnnotations) -> Membership | None:
    name = labels.get("spark-app-selector")
    return Membership((Dialect.SPARK, namespace, name), minimum=0) if name else None


def _ray(namespace: str, labels: Labels, _annotations: PodAnnotations) -> Membership | None:
    name = labels.get("ray.io/cluster")
    return Membership((Dialect.RAY, namespace, name), minimum=0) if name else None


_DIALECTS: tuple[Callable[[str, Labels, PodAnnotations], Membership | None], ...] = (
    _batch,
    _plugins,
    _koordinator,
    _podrank,
    _leader_worker_set,
    _kueue,
    _job_set,
    _spark,
    _ray,
)


def _count(text: str | None) -> int | None:
    number = parse_int32(text)
    return number if number is not None and number >= 0 else None

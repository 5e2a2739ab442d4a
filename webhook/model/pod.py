"""What the sidecar keeps of a pod. A cluster may have 150,000, so replicas share their equal parts."""

import math

from msgspec import Raw
from msgspec.structs import replace

from webhook.model import names
from webhook.model.affinity import AffinityTerm, read_terms
from webhook.model.constraint_limits import BEYOND_LIMITS, too_many_constraints
from webhook.model.device import read_device_claims
from webhook.model.features import needed_features
from webhook.model.group import Membership
from webhook.model.membership import read_membership
from webhook.model.meta import NO_LABELS, Condition, Key, Labels, OwnerReference, Record, Ref, epoch
from webhook.model.placement import Placement, read_affinity, read_placement
from webhook.model.pod_json import NO_ANNOTATIONS, NO_STATUS, Container, PodJson
from webhook.model.pod_volumes import Volumes, read_volumes
from webhook.model.priority_request import PriorityRequest, read_priority_request
from webhook.model.quantity import Resources
from webhook.model.requests import RESIZE_CONDITION, HostPort, effective_requests, host_ports
from webhook.model.sharing import remembered_by_content, shared, shared_map

PLAN_CONDITION = "podrank.io/Preempting"
"""The type of the condition that records the plan behind a pod's nomination."""
GANG_CONDITION = "podrank.io/GangPreempted"
"""On a member of a gang that is being evicted whole. Its time is when the last victim had been scheduled."""
DEFAULT_GRACE_SECONDS = 30

_GO_TRUE = frozenset({"1", "t", "T", "true", "True", "TRUE"})
_UNREAD = Raw()
_NO_CONDITION = Condition()
_VOLCANO_EVICTS = "Evict"


class Pod(Record):
    """A pod, as far as ranking and preemption depend on it."""

    namespace: str
    name: str
    uid: str
    requests: Resources
    labels: Labels = NO_LABELS
    ask: PriorityRequest = PriorityRequest()
    priority: int | None = None
    """As stored. None in a manifest that no API server has seen."""
    preemption_policy: names.PreemptionPolicy | None = None
    node: str = ""
    nominated_node: str = ""
    phase: str = ""
    ready: bool = False
    leaves_at: float | None = None
    """Its `deletionTimestamp`, which is the end of its grace period."""
    grace_seconds: int = DEFAULT_GRACE_SECONDS
    mirror: bool = False
    unschedulable: bool = False
    """The scheduler tried to place it, and could not."""
    recorded_plan: str | None = None
    gang_evicted_up_to: float | None = None
    preempted_by_scheduler: bool = False
    started_at: float = math.inf
    """A pod that has not started counts as the newest."""
    scheduled_at: float | None = None
    """Until then, when it was created."""
    protection: str = ""
    """The label or annotation that protects it."""
    controller: OwnerReference | None = None
    membership: Membership | None = None
    ports: tuple[HostPort, ...] = ()
    anti_affinity: tuple[AffinityTerm, ...] = ()
    placement: Placement = Placement()
    """Read only while the pod has no node."""
    volumes: Volumes | None = None
    device_claims: tuple[str, ...] = ()
    """The names of its ResourceClaims."""
    needed_features: tuple[str, ...] = ()
    """What its node must declare. Read only while the pod has no node."""
    parse_error: str = ""
    """Why it could not be read. It is never a victim, and without its requests its node is ruled out."""
    over_limit: str = ""
    """Which size limit it is past. Some of its fields are then missing."""

    @property
    def key(self) -> Key:
        return (self.namespace, self.name)

    @property
    def ref(self) -> Ref:
        return Ref("Pod", self.namespace, self.name)

    @property
    def terminating(self) -> bool:
        return self.leaves_at is not None

    @property
    def waits(self) -> bool:
        """For a node."""
        return not (self.node or self.terminating or self.finished)

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


def read_protection(labels: Labels, volcano_annotation: str | None = None) -> str:
    if labels.get(names.PREEMPTIBLE) == "false":
        return names.PREEMPTIBLE
    if labels.get(names.DISABLE_PREEMPTIBLE) == "true":
        return names.DISABLE_PREEMPTIBLE
    if labels.get(names.QUOTA_PREEMPTIBLE) == "false":
        return names.QUOTA_PREEMPTIBLE
    volcano = labels.get(names.VOLCANO_PREEMPTABLE) if volcano_annotation is None else volcano_annotation
    return "" if volcano is None or volcano in _GO_TRUE else names.VOLCANO_PREEMPTABLE


def read_pod(pod: PodJson) -> Pod:
    metadata, spec, status = pod.metadata, pod.spec, pod.status or NO_STATUS
    conditions = {each.type: each for each in status.conditions or ()}
    scheduled, plan = conditions.get("PodScheduled", _NO_CONDITION), conditions.get(PLAN_CONDITION)
    ready, disruption = (
        conditions.get("Ready", _NO_CONDITION),
        conditions.get("DisruptionTarget", _NO_CONDITION),
    )
    marked = conditions.get(GANG_CONDITION, _NO_CONDITION)
    common = _read_common_part(_without_identity(pod, conditions.get(RESIZE_CONDITION)))
    name, started_at = metadata.name or metadata.generate_name, epoch(status.start_time)
    record = replace(
        common,
        name=name,
        uid=metadata.uid or f"{common.namespace}/{name}",
        node=shared(spec.node_name or ""),
        nominated_node=status.nominated_node_name,
        phase=shared(status.phase),
        ready=ready.status == "True",
        leaves_at=epoch(metadata.deletion_timestamp),
        unschedulable=scheduled.reason == "Unschedulable",
        recorded_plan=plan.message if plan and not spec.node_name else None,
        gang_evicted_up_to=epoch(marked.last_transition_time) if marked.status == "True" else None,
        preempted_by_scheduler=(disruption.status == "True" and disruption.reason == "PreemptionByScheduler")
        or ready.reason == _VOLCANO_EVICTS,
        started_at=started_at or math.inf,
        scheduled_at=epoch(
            (scheduled.last_transition_time if scheduled.status == "True" else None)
            or status.start_time
            or metadata.creation_timestamp
        ),
        volumes=read_volumes(spec, name),
        device_claims=read_device_claims(spec, status),
    )
    return record if spec.node_name else _with_placement(record, pod)


def _with_placement(record: Pod, pod: PodJson) -> Pod:
    placement = read_placement(pod)
    record = replace(record, needed_features=needed_features(pod.spec))
    if over_limit := too_many_constraints(placement, record.anti_affinity, record.volumes):
        return replace(record, placement=BEYOND_LIMITS, anti_affinity=(), volumes=None, over_limit=over_limit)
    return replace(record, placement=shared(placement))


def _without_identity(pod: PodJson, resize: Condition | None) -> PodJson:
    """Equal for the replicas of a workload, and for one pod through most of its updates."""
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    return PodJson(
        replace(
            spec,
            node_name=None,
            volumes=_UNREAD,
            tolerations=_UNREAD,
            containers=_without_mounts(spec.containers),
            init_containers=_without_mounts(spec.init_containers),
        ),
        replace(metadata, name="", uid="", creation_timestamp=None, deletion_timestamp=None),
        status and replace(status, start_time=None, conditions=resize and (resize,)),
    )


def _without_mounts(containers: tuple[Container, ...] | None) -> tuple[Container, ...] | None:
    """Each pod mounts its service account's token under a name of its own."""
    return containers and tuple([replace(each, volume_mounts=_UNREAD) for each in containers])


@remembered_by_content
def _read_common_part(pod: PodJson) -> Pod:
    metadata, spec = pod.metadata, pod.spec
    namespace = shared(metadata.namespace_or_default)
    labels = shared_map(metadata.labels) if metadata.labels else NO_LABELS
    annotations, grace = metadata.annotations or NO_ANNOTATIONS, spec.termination_grace_period_seconds
    controller = next((owner for owner in metadata.owner_references or () if owner.controller), None)
    membership = read_membership(pod, namespace, labels)
    anti_affinity = read_terms(read_affinity(spec).pod_anti_affinity, namespace, labels)
    return Pod(
        namespace=namespace,
        name="",
        uid="",
        requests=shared_map(effective_requests(spec, pod.status or NO_STATUS)),
        labels=labels,
        ask=shared(read_priority_request(pod)),
        priority=spec.priority,
        preemption_policy=spec.preemption_policy,
        grace_seconds=DEFAULT_GRACE_SECONDS if grace is None else grace,
        mirror=annotations.mirror is not None,
        protection=read_protection(labels, annotations.preemptable),
        controller=controller and shared(controller),
        membership=membership and shared(membership),
        ports=host_ports(spec),
        anti_affinity=anti_affinity and shared(anti_affinity),
    )

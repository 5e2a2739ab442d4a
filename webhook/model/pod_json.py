"""A pod as the API server writes it."""

from datetime import datetime

from msgspec import Raw, field

from webhook.model.meta import Condition, Int32, Metadata, Wire
from webhook.model.names import REASON, VOLCANO_PREEMPTABLE, PreemptionPolicy
from webhook.model.quantity import Quantity


class PodAnnotations(Wire):
    reason: str | None = field(default=None, name=REASON)
    mirror: str | None = field(default=None, name="kubernetes.io/config.mirror")
    preemptable: str | None = field(default=None, name=VOLCANO_PREEMPTABLE)
    batch_group: str | None = field(default=None, name="scheduling.k8s.io/group-name")
    gang: str | None = field(default=None, name="gang.scheduling.koordinator.sh/name")
    gang_minimum: str | None = field(default=None, name="gang.scheduling.koordinator.sh/min-available")
    podrank_gang_minimum: str | None = field(default=None, name="podrank.io/gang-minimum")
    kueue_group: str | None = field(default=None, name="kueue.x-k8s.io/pod-group-name")
    kueue_total: str | None = field(default=None, name="kueue.x-k8s.io/pod-group-total-count")
    kueue_fast_admission: str | None = field(default=None, name="kueue.x-k8s.io/pod-group-fast-admission")
    leader_worker_set_size: str | None = field(default=None, name="leaderworkerset.sigs.k8s.io/size")
    reservation_affinity: str | None = field(
        default=None, name="scheduling.koordinator.sh/reservation-affinity"
    )


class Requirements(Wire):
    requests: dict[str, Quantity] | None = None
    limits: dict[str, Quantity] | None = None


class Port(Wire):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = ""


class Container(Wire):
    name: str = ""
    resources: Requirements | None = None
    ports: tuple[Port, ...] | None = None
    restart_policy: str | None = None
    restart_policy_rules: Raw = Raw()
    volume_mounts: Raw = Raw()

    @property
    def is_sidecar(self) -> bool:
        """Meaningful for an init container only."""
        return self.restart_policy == "Always"


class SchedulingGroup(Wire):
    pod_group_name: str | None = None


class PodSpec(Wire):
    priority_class_name: str | None = None
    priority: Int32 | None = None
    preemption_policy: PreemptionPolicy | None = None
    containers: tuple[Container, ...] | None = None
    init_containers: tuple[Container, ...] | None = None
    resources: Requirements | None = None
    overhead: dict[str, Quantity] | None = None
    node_name: str | None = None
    scheduler_name: str | None = None
    host_network: bool | None = None
    host_users: bool | None = None
    termination_grace_period_seconds: int | None = None
    active_deadline_seconds: int | None = None
    scheduling_group: SchedulingGroup | None = None
    # Left unparsed: most of these matter only for a pod that still needs a node.
    node_selector: Raw = Raw()
    affinity: Raw = Raw()
    tolerations: Raw = Raw()
    topology_spread_constraints: Raw = Raw()
    volumes: Raw = Raw()
    resource_claims: Raw = Raw()
    scheduling_gates: Raw = Raw()


class ContainerStatus(Wire):
    name: str = ""
    resources: Requirements | None = None
    allocated_resources: dict[str, Quantity] | None = None


class PodStatus(Wire):
    phase: str = ""
    qos_class: str = ""
    nominated_node_name: str = ""
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] | None = None
    container_statuses: tuple[ContainerStatus, ...] | None = None
    init_container_statuses: tuple[ContainerStatus, ...] | None = None
    resources: Requirements | None = None
    allocated_resources: dict[str, Quantity] | None = None
    resource_claim_statuses: Raw = Raw()


NO_METADATA: Metadata[PodAnnotations] = Metadata()
NO_ANNOTATIONS = PodAnnotations()
NO_STATUS = PodStatus()


class PodJson(Wire):
    """Also a pod template."""

    spec: PodSpec
    metadata: Metadata[PodAnnotations] = NO_METADATA
    status: PodStatus | None = None

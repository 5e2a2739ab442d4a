"""Gangs, and the PodGroup objects of the schedulers that have them."""

from enum import StrEnum

from webhook.model.meta import Int32, Metadata, NoAnnotations, Record, Ref, Wire
from webhook.model.names import INT32_MAX, PreemptionPolicy

UNKNOWN_MINIMUM = INT32_MAX
"""A minimum that cannot be read leaves the gang nothing to spare."""


class Dialect(StrEnum):
    """Whose way of naming a gang. Equal names in two dialects are two gangs."""

    BATCH = "batch"
    """kube-batch and Volcano, whose groups alone have a job priority and a queue."""
    PLUGINS = "scheduler-plugins"
    KOORDINATOR = "koordinator"
    KUBERNETES = "kubernetes"
    PODRANK = "podrank"
    KUEUE = "kueue"
    LEADER_WORKER_SET = "leaderworkerset"
    JOB_SET = "jobset"
    SPARK = "spark"
    RAY = "ray"


GroupKey = tuple[Dialect, str, str]
"""Dialect, namespace and name."""


class Membership(Record):
    """What a pod says of its gang."""

    group: GroupKey
    minimum: int | None = None
    """None if the pod states none: its PodGroup or another member may."""
    all_members: bool = False
    """The minimum is all of the gang's live pods, so it has no surplus."""
    leader: bool = False
    """A Spark driver or a Ray head: a victim only together with the other members."""


class GroupSpec(Wire):
    min_member: Int32 | None = None
    queue: str | None = None
    priority_class_name: str | None = None


class PodGroupJson(Wire):
    metadata: Metadata[NoAnnotations]
    spec: GroupSpec | None = None


class GangPolicy(Wire):
    min_count: Int32 = 0


class SchedulingPolicy(Wire):
    gang: GangPolicy | None = None
    """Absent under the policy `basic`, which is no gang."""


class AllPods(Wire):
    pass


class DisruptionMode(Wire):
    all: AllPods | None = None


class NativeGroupSpec(Wire):
    scheduling_policy: SchedulingPolicy | None = None
    disruption_mode: DisruptionMode | str | None = None
    """A string in v1alpha2, and an object since."""
    priority_class_name: str | None = None
    priority: Int32 | None = None
    preemption_policy: PreemptionPolicy | None = None


class NativeGroupJson(Wire):
    """Kubernetes' own PodGroup, in any of its versions."""

    metadata: Metadata[NoAnnotations]
    spec: NativeGroupSpec | None = None


class PodGroup(Record):
    dialect: Dialect
    namespace: str
    name: str
    minimum: int
    queue: str = ""
    class_name: str = ""
    parse_error: str = ""
    all_members: bool = False
    """Its pods may be disrupted only all together, so it has no surplus."""
    priority: int | None = None
    """As stored. Only Kubernetes' own PodGroup has this, and a preemption policy."""
    preemption_policy: PreemptionPolicy | None = None
    uid: str = ""

    @property
    def key(self) -> tuple[str, str]:
        return (self.namespace, self.name)

    @property
    def group_key(self) -> GroupKey:
        return (self.dialect, self.namespace, self.name)

    @property
    def ref(self) -> Ref:
        return Ref("PodGroup", self.namespace, self.name)


def read_group(dialect: Dialect, group: PodGroupJson) -> PodGroup:
    spec = group.spec or GroupSpec()
    return PodGroup(
        dialect,
        group.metadata.namespace_or_default,
        group.metadata.name,
        minimum=spec.min_member or 0,
        queue=spec.queue or "default",
        class_name=spec.priority_class_name or "",
        uid=group.metadata.uid,
    )


def read_native_group(group: NativeGroupJson) -> PodGroup:
    spec = group.spec or NativeGroupSpec()
    gang = spec.scheduling_policy.gang if spec.scheduling_policy else None
    mode = spec.disruption_mode
    return PodGroup(
        Dialect.KUBERNETES,
        group.metadata.namespace_or_default,
        group.metadata.name,
        minimum=gang.min_count if gang else 0,
        class_name=spec.priority_class_name or "",
        all_members=mode.all is not None if isinstance(mode, DisruptionMode) else mode == "PodGroup",
        priority=spec.priority,
        preemption_policy=spec.preemption_policy,
        uid=group.metadata.uid,
    )

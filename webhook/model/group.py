"""PodGroups, in the dialects of four schedulers, and how a pod says that it belongs to one."""

from enum import StrEnum

from webhook.model.meta import Int32, Labels, Metadata, NoAnnotations, Record, Ref, Wire, parse_int32
from webhook.model.names import INT32_MAX
from webhook.model.pod_json import PodAnnotations

UNKNOWN_MINIMUM = INT32_MAX
"""A minimum that cannot be read leaves the gang nothing to spare."""


class Dialect(StrEnum):
    BATCH = "batch"
    """kube-batch and Volcano, whose groups alone have a priority and a queue."""
    PLUGINS = "scheduler-plugins"
    KOORDINATOR = "koordinator"


GroupKey = tuple[Dialect, str, str]
"""Dialect, namespace and name."""


class Membership(Record):
    group: GroupKey
    minimum: int | None = None
    """Koordinator lets a pod state its gang's minimum, with no PodGroup."""


class GroupSpec(Wire):
    min_member: Int32 | None = None
    queue: str | None = None
    priority_class_name: str | None = None


class PodGroupJson(Wire):
    metadata: Metadata[NoAnnotations]
    spec: GroupSpec | None = None


class PodGroup(Record):
    dialect: Dialect
    namespace: str
    name: str
    minimum: int
    queue: str = ""
    class_name: str = ""
    flaw: str = ""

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
    )


def read_membership(namespace: str, labels: Labels, annotations: PodAnnotations) -> Membership | None:
    if annotations.batch_group:
        return Membership((Dialect.BATCH, namespace, annotations.batch_group))
    if name := labels.get("scheduling.x-k8s.io/pod-group"):
        return Membership((Dialect.PLUGINS, namespace, name))
    name = (
        labels.get("pod-group.scheduling.sigs.k8s.io")
        or labels.get("pod-group.scheduling.sigs.k8s.io/name")
        or annotations.gang
    )
    if not name:
        return None
    stated = annotations.gang_minimum or labels.get("pod-group.scheduling.sigs.k8s.io/min-available")
    minimum = parse_int32(stated)
    if stated and (minimum is None or minimum < 0):
        minimum = UNKNOWN_MINIMUM
    return Membership((Dialect.KOORDINATOR, namespace, name), minimum)

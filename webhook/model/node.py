"""Nodes."""

from webhook.model.meta import NO_LABELS, Key, Labels, Metadata, NoAnnotations, Record, Wire
from webhook.model.quantity import Quantity, Resources, parse_resources
from webhook.model.sharing import shared


class Taint(Wire):
    key: str = ""
    value: str = ""
    effect: str = ""


class NodeSpec(Wire):
    unschedulable: bool | None = None
    taints: tuple[Taint, ...] | None = None


class NodeStatus(Wire):
    allocatable: dict[str, Quantity] | None = None
    capacity: dict[str, Quantity] | None = None
    declared_features: frozenset[str] | None = None


class NodeJson(Wire):
    metadata: Metadata[NoAnnotations]
    spec: NodeSpec | None = None
    status: NodeStatus | None = None


class Node(Record):
    name: str
    allocatable: Resources
    labels: Labels = NO_LABELS
    taints: tuple[Taint, ...] = ()
    """Only those that keep pods off. A cordon is one of them, since a toleration overrides it too."""
    declared_features: frozenset[str] = frozenset()

    @property
    def key(self) -> Key:
        return ("", self.name)


_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


def read_node(node: NodeJson) -> Node:
    spec, status = node.spec or NodeSpec(), node.status or NodeStatus()
    taints = [taint for taint in spec.taints or () if taint.effect in ("NoSchedule", "NoExecute")]
    return Node(
        name=node.metadata.name,
        allocatable=parse_resources(status.allocatable or status.capacity),
        labels=node.metadata.labels or NO_LABELS,
        taints=(*taints, _CORDON) if spec.unschedulable else tuple(taints),
        declared_features=shared(status.declared_features or frozenset()),
    )

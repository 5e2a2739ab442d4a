"""Nodes."""

import msgspec

from webhook.model.meta import NO_LABELS, Key, Labels, Metadata, Record, Wire
from webhook.model.quantity import UNIT, Quantity, Resources, parse_resources
from webhook.model.sharing import shared

HELD_TAINT = "podrank.io/held"
"""Keeps room that podrank makes for a Reservation from everyone else. Its value is the preemptor's UID."""

_NOTHING: Resources = {}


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


class NodeAnnotations(Wire):
    set_aside: str | None = msgspec.field(default=None, name="node.koordinator.sh/reservation")


class SetAside(Wire):
    resources: dict[str, Quantity] | None = None
    reserved_cpus: str = msgspec.field(default="", name="reservedCPUs")
    apply_policy: str = ""


class NodeJson(Wire):
    metadata: Metadata[NodeAnnotations]
    spec: NodeSpec | None = None
    status: NodeStatus | None = None


class Node(Record):
    name: str
    allocatable: Resources
    labels: Labels = NO_LABELS
    taints: tuple[Taint, ...] = ()
    """Only those that keep pods off. A cordon is one of them, since a toleration overrides it too."""
    declared_features: frozenset[str] = frozenset()
    set_aside: Resources = _NOTHING
    """What koord-scheduler keeps free of pods."""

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
        set_aside=_read_set_aside((node.metadata.annotations or NodeAnnotations()).set_aside),
        declared_features=shared(status.declared_features or frozenset()),
    )


def _read_set_aside(annotation: str | None) -> Resources:
    """As in Koordinator, a list of CPUs comes before an amount, and junk sets nothing aside."""
    if not annotation:
        return _NOTHING
    try:
        stated = msgspec.json.decode(annotation, type=SetAside)
        amounts = parse_resources(stated.resources)
        if stated.reserved_cpus:
            ranges = [each.split("-") for each in stated.reserved_cpus.split(",")]
            amounts["cpu"] = UNIT * sum(int(each[-1]) - int(each[0]) + 1 for each in ranges)
    except (ValueError, RecursionError):
        return _NOTHING
    return amounts if stated.apply_policy in ("", "Default") else _NOTHING

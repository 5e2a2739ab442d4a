"""Where a pod may go, resources aside."""

from typing import Any, TypeVar

import msgspec
from msgspec import Raw, field

from webhook.model.errors import Unreadable
from webhook.model.meta import Record, Wire
from webhook.model.node import Node, Taint
from webhook.model.pod_json import NO_ANNOTATIONS, PodJson, PodSpec
from webhook.model.selector import Requirement, Selector, SelectorJson, read_selector

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_VOLUMES_THAT_GO_ANYWHERE = {
    "name",
    "configMap",
    "secret",
    "emptyDir",
    "projected",
    "downwardAPI",
    "hostPath",
    "nfs",
    "image",
}
_LISTED_NAMESPACES = 16
"""Each one repeats its term's selector, so a longer list is taken for every namespace."""


class Toleration(Wire):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


class NodeTerm(Wire):
    match_expressions: tuple[Requirement, ...] | None = None
    match_fields: tuple[Requirement, ...] | None = None

    def matches(self, node: Node) -> bool:
        expressions, fields = self.match_expressions or (), self.match_fields or ()
        return (
            bool(expressions or fields)
            and all(term.accepts(node.labels.get(term.key)) for term in expressions)
            and all(term.key == "metadata.name" and term.accepts(node.name) for term in fields)
        )


class NodeTerms(Wire):
    node_selector_terms: tuple[NodeTerm, ...] | None = None


class NodeAffinity(Wire):
    required: NodeTerms | None = field(default=None, name=_REQUIRED)


class PodTerm(Wire):
    label_selector: SelectorJson | None = None
    namespaces: tuple[str, ...] | None = None
    namespace_selector: SelectorJson | None = None
    topology_key: str = ""


class WeightedPodTerm(Wire):
    pod_affinity_term: PodTerm = PodTerm()


class PodAffinity(Wire):
    required: tuple[PodTerm, ...] | None = field(default=None, name=_REQUIRED)
    preferred: tuple[WeightedPodTerm, ...] | None = field(
        default=None, name="preferredDuringSchedulingIgnoredDuringExecution"
    )


class Affinity(Wire):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class Spread(Wire):
    when_unsatisfiable: str = ""


class Placement(Record):
    pinned_to: str = ""
    node_selector: Selector = Selector()
    node_terms: tuple[NodeTerm, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()
    unchecked: tuple[str, ...] = ()
    """Hard constraints that the pod has and podrank does not evaluate."""

    def obstacle(self, node: Node) -> str | None:
        """What keeps the pod off this node however empty it is."""
        if self.pinned_to and self.pinned_to != node.name:
            return "nodeName"
        for taint in node.taints:
            if not any(toleration.tolerates(taint) for toleration in self.tolerations):
                return "taint"
        if not self.node_selector.matches(node.labels):
            return "nodeSelector"
        if self.node_terms is not None and not any(term.matches(node) for term in self.node_terms):
            return "nodeAffinity"
        return None


class Repulsion(Record):
    """A running pod's required anti-affinity, which also binds the pods that come after it."""

    namespace: str | None
    """None for any namespace."""
    selector: Selector
    topology_key: str


T = TypeVar("T")


def _parse(name: str, raw: Raw, shape: type[T]) -> T | None:
    if not raw or bytes(raw) == b"null":
        return None
    try:
        return msgspec.json.decode(raw, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Unreadable(f"spec.{name}: {error}") from None


_NO_AFFINITY = Affinity()


def read_affinity(spec: PodSpec) -> Affinity:
    return _parse("affinity", spec.affinity, Affinity) or _NO_AFFINITY


def read_placement(pod: PodJson) -> Placement:
    spec, affinity = pod.spec, read_affinity(pod.spec)
    spreads = _parse("topologySpreadConstraints", spec.topology_spread_constraints, list[Spread]) or ()
    volumes = _parse("volumes", spec.volumes, list[dict[str, Raw]]) or ()
    in_play = {
        "podAffinity": affinity.pod_affinity and affinity.pod_affinity.required,
        "podAntiAffinity": affinity.pod_anti_affinity and affinity.pod_anti_affinity.required,
        "topologySpreadConstraints": any(spread.when_unsatisfiable != "ScheduleAnyway" for spread in spreads),
        "volumes": any(volume.keys() - _VOLUMES_THAT_GO_ANYWHERE for volume in volumes),
        "resourceClaims": _parse("resourceClaims", spec.resource_claims, list[Any]),
        "schedulingGates": _parse("schedulingGates", spec.scheduling_gates, list[Any]),
        "reservationAffinity": (pod.metadata.annotations or NO_ANNOTATIONS).reservation_affinity,
    }
    required = affinity.node_affinity.required if affinity.node_affinity else None
    return Placement(
        pinned_to=spec.node_name or "",
        node_selector=read_selector(SelectorJson(_parse("nodeSelector", spec.node_selector, dict[str, str]))),
        node_terms=None if required is None else required.node_selector_terms or (),
        tolerations=tuple(_parse("tolerations", spec.tolerations, list[Toleration]) or ()),
        unchecked=tuple(name for name, present in in_play.items() if present),
    )


def read_repulsions(spec: PodSpec, namespace: str) -> tuple[Repulsion, ...]:
    anti_affinity = read_affinity(spec).pod_anti_affinity
    if anti_affinity is None:
        return ()
    repulsions: list[Repulsion] = []
    for term in anti_affinity.required or ():
        if term.label_selector is not None:
            selector, listed = read_selector(term.label_selector), term.namespaces or (namespace,)
            anywhere = term.namespace_selector is not None or len(listed) > _LISTED_NAMESPACES
            repulsions += (
                Repulsion(where, selector, term.topology_key) for where in ((None,) if anywhere else listed)
            )
    return tuple(repulsions)

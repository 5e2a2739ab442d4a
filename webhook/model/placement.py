"""Where a pod may go, resources and volumes aside."""

from msgspec import Raw, field

from webhook.model.affinity import (
    REQUIRED,
    AffinityTerm,
    PodAffinity,
    SpreadConstraint,
    read_spread,
    read_terms,
)
from webhook.model.meta import NO_LABELS, Record, Wire, decode_part
from webhook.model.node import Node, Taint
from webhook.model.pod_json import NO_ANNOTATIONS, PodJson, PodSpec
from webhook.model.selector import Requirement, Selector, SelectorJson, read_selector


class Toleration(Wire):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            return Requirement(self.key, self.operator, (self.value,)).accepts(taint.value)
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
    required: NodeTerms | None = field(default=None, name=REQUIRED)


class Affinity(Wire):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class Placement(Record):
    """The constraints that matter only until a pod has a node."""

    node_name: str = ""
    node_selector: Selector = Selector()
    node_terms: tuple[NodeTerm, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()
    affinity: tuple[AffinityTerm, ...] = ()
    spread: tuple[SpreadConstraint, ...] = ()
    unchecked: tuple[str, ...] = ()
    """Hard constraints that the pod has and podrank does not evaluate."""

    @property
    def depends_on_order(self) -> bool:
        """With an affinity or a spread, placing another pod can open a node to this one."""
        return bool(self.affinity or self.spread)

    def selects(self, node: Node) -> bool:
        return self.node_selector.matches(node.labels) and (
            self.node_terms is None or any(term.matches(node) for term in self.node_terms)
        )

    def tolerates(self, node: Node) -> bool:
        return all(any(each.tolerates(taint) for each in self.tolerations) for taint in node.taints)


_NO_AFFINITY = Affinity()


def read_affinity(spec: PodSpec) -> Affinity:
    return decode_part("spec.affinity", spec.affinity, Affinity) or _NO_AFFINITY


def read_placement(pod: PodJson) -> Placement:
    spec, affinity, labels = pod.spec, read_affinity(pod.spec), pod.metadata.labels or NO_LABELS
    in_play = {
        "schedulingGates": decode_part("spec.schedulingGates", spec.scheduling_gates, list[Raw]),
        "reservationAffinity": (pod.metadata.annotations or NO_ANNOTATIONS).reservation_affinity,
    }
    required = affinity.node_affinity.required if affinity.node_affinity else None
    node_selector = decode_part("spec.nodeSelector", spec.node_selector, dict[str, str])
    return Placement(
        node_name=spec.node_name or "",
        node_selector=read_selector(SelectorJson(node_selector)),
        node_terms=None if required is None else required.node_selector_terms or (),
        tolerations=decode_part("spec.tolerations", spec.tolerations, tuple[Toleration, ...]) or (),
        affinity=read_terms(affinity.pod_affinity, pod.metadata.namespace_or_default, labels),
        spread=read_spread(spec, labels),
        unchecked=tuple(name for name, present in in_play.items() if present),
    )

"""What a pod requires of other pods: affinity, anti-affinity and topology spread."""

from collections.abc import Iterable

from msgspec import field

from webhook.model.meta import Labels, Record, Wire, decode_part
from webhook.model.pod_json import PodSpec
from webhook.model.selector import Requirement, Selector, SelectorJson, read_selector

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class PodTerm(Wire):
    label_selector: SelectorJson | None = None
    namespaces: tuple[str, ...] | None = None
    namespace_selector: SelectorJson | None = None
    topology_key: str = ""
    match_label_keys: tuple[str, ...] | None = None
    mismatch_label_keys: tuple[str, ...] | None = None


class WeightedPodTerm(Wire):
    pod_affinity_term: PodTerm = PodTerm()


class PodAffinity(Wire):
    required: tuple[PodTerm, ...] | None = field(default=None, name=REQUIRED)
    preferred: tuple[WeightedPodTerm, ...] | None = field(
        default=None, name="preferredDuringSchedulingIgnoredDuringExecution"
    )


class SpreadJson(Wire):
    max_skew: int = 1
    topology_key: str = ""
    when_unsatisfiable: str = ""
    label_selector: SelectorJson | None = None
    min_domains: int | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None
    match_label_keys: tuple[str, ...] | None = None


class AffinityTerm(Record, cache_hash=True):
    """A required term: some pods, and the node label within whose values they attract or repel."""

    selector: Selector
    topology_key: str
    namespaces: frozenset[str]
    namespace_selector: Selector | None = None

    def covers(self, namespace: str, namespace_labels: Labels) -> bool:
        by_labels = self.namespace_selector
        return namespace in self.namespaces or (by_labels is not None and by_labels.matches(namespace_labels))

    def matches(self, namespace: str, labels: Labels, namespace_labels: Labels) -> bool:
        return self.covers(namespace, namespace_labels) and self.selector.matches(labels)


class SpreadConstraint(Record):
    """A topology spread constraint with `DoNotSchedule`."""

    topology_key: str
    max_skew: int
    selector: Selector | None
    min_domains: int
    honors_affinity: bool
    honors_taints: bool


def read_terms(side: PodAffinity | None, namespace: str, labels: Labels) -> tuple[AffinityTerm, ...]:
    return tuple(_read_term(term, namespace, labels) for term in side.required or ()) if side else ()


def _read_term(term: PodTerm, namespace: str, labels: Labels) -> AffinityTerm:
    if term.label_selector is None:
        return AffinityTerm(Selector(), term.topology_key, frozenset())  # it matches no pod
    selector = read_selector(term.label_selector)
    # The API server has added these to a stored pod's selector, from the labels that the pod had then.
    stated = {requirement.key for requirement in selector.requirements}
    for operator, keys in (("In", term.match_label_keys), ("NotIn", term.mismatch_label_keys)):
        selector = _with_own_labels(
            selector, operator, [key for key in keys or () if key not in stated], labels
        )
    if term.namespace_selector is None:
        return AffinityTerm(selector, term.topology_key, frozenset(term.namespaces or (namespace,)))
    by_labels = read_selector(term.namespace_selector)
    return AffinityTerm(selector, term.topology_key, frozenset(term.namespaces or ()), by_labels)


def read_spread(spec: PodSpec, labels: Labels) -> tuple[SpreadConstraint, ...]:
    constraints = decode_part(
        "spec.topologySpreadConstraints", spec.topology_spread_constraints, list[SpreadJson]
    )
    return tuple(
        SpreadConstraint(
            each.topology_key,
            each.max_skew,
            None
            if each.label_selector is None
            else _with_own_labels(
                read_selector(each.label_selector), "In", each.match_label_keys or (), labels
            ),
            each.min_domains or 1,
            honors_affinity=each.node_affinity_policy != "Ignore",
            honors_taints=each.node_taints_policy == "Honor",
        )
        for each in constraints or ()
        if each.when_unsatisfiable != "ScheduleAnyway"
    )


def _with_own_labels(selector: Selector, operator: str, keys: Iterable[str], labels: Labels) -> Selector:
    more = tuple(Requirement(key, operator, (labels[key],)) for key in keys if key in labels)
    return Selector(selector.pairs, selector.requirements + more) if more else selector

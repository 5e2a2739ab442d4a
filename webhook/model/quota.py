"""ResourceQuotas, as far as their scopes decide which pods they count."""

from webhook.model.meta import Key, Metadata, NoAnnotations, Record, Wire
from webhook.model.placement import read_affinity
from webhook.model.pod_json import PodSpec
from webhook.model.requests import is_best_effort
from webhook.model.selector import Requirement


class ScopeTerm(Wire):
    scope_name: str
    operator: str
    values: tuple[str, ...] | None = None


class ScopeSelector(Wire):
    match_expressions: tuple[ScopeTerm, ...] | None = None


class QuotaSpec(Wire):
    scopes: tuple[str, ...] | None = None
    scope_selector: ScopeSelector | None = None


class QuotaJson(Wire):
    metadata: Metadata[NoAnnotations]
    spec: QuotaSpec | None = None


class Quota(Record):
    """A ResourceQuota's scopes: its terms on PriorityClass, and the names of the others."""

    namespace: str
    name: str
    class_terms: tuple[Requirement, ...] = ()
    other_scopes: frozenset[str] = frozenset()

    @property
    def key(self) -> Key:
        return (self.namespace, self.name)

    def counts_class(self, class_name: str) -> bool:
        return all(term.accepts(class_name or None) for term in self.class_terms)


def read_quota(quota: QuotaJson) -> Quota:
    spec = quota.spec or QuotaSpec()
    terms = [ScopeTerm(scope, "Exists") for scope in spec.scopes or ()]
    terms += (spec.scope_selector.match_expressions or ()) if spec.scope_selector else ()
    return Quota(
        quota.metadata.namespace_or_default,
        quota.metadata.name,
        tuple(
            Requirement("", term.operator, term.values)
            for term in terms
            if term.scope_name == "PriorityClass"
        ),
        frozenset(term.scope_name for term in terms) - {"PriorityClass"},
    )


def scopes_of(spec: PodSpec) -> set[str]:
    """The quota scopes that a pod is in, PriorityClass aside."""
    scopes = {
        "NotTerminating" if spec.active_deadline_seconds is None else "Terminating",
        "BestEffort" if is_best_effort(spec) else "NotBestEffort",
    }
    affinity = read_affinity(spec)
    for side in filter(None, (affinity.pod_affinity, affinity.pod_anti_affinity)):
        terms = (*(side.required or ()), *(weighted.pod_affinity_term for weighted in side.preferred or ()))
        if any(term.namespaces or term.namespace_selector is not None for term in terms):
            scopes.add("CrossNamespacePodAffinity")
    return scopes

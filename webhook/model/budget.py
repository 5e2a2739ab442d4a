"""PodDisruptionBudgets."""

from webhook.model.errors import Unreadable
from webhook.model.meta import Key, Metadata, NoAnnotations, Record, Wire
from webhook.model.selector import Selector, SelectorJson, read_selector

MAX_SELECTOR_SIZE = 1000
"""Terms and values. A selector is tried on every pod of its namespace, and tenants write it."""


class BudgetSpec(Wire):
    selector: SelectorJson | None = None
    unhealthy_pod_eviction_policy: str | None = None


class BudgetStatus(Wire):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    desired_healthy: int = 0


class BudgetJson(Wire):
    metadata: Metadata[NoAnnotations]
    spec: BudgetSpec | None = None
    status: BudgetStatus | None = None


class Budget(Record):
    namespace: str
    name: str
    selector: Selector | None
    """None covers no pod; an empty selector covers the whole namespace."""
    disruptions_allowed: int = 0
    desired_healthy: int = 0
    always_allows_unready: bool = False
    selector_size: int = 0
    """Terms and values."""
    uid: str = ""
    parse_error: str = ""

    @property
    def key(self) -> Key:
        return (self.namespace, self.name)


def read_budget(budget: BudgetJson) -> Budget:
    selector = budget.spec.selector if budget.spec else None
    size = 0 if selector is None else _size(selector)
    if size > MAX_SELECTOR_SIZE:
        raise Unreadable(f"spec.selector has more than {MAX_SELECTOR_SIZE} terms and values")
    status = budget.status or BudgetStatus()
    # The Eviction API, too, allows nothing until the controller has caught up with a changed spec.
    outdated = 0 < status.observed_generation < budget.metadata.generation
    return Budget(
        budget.metadata.namespace_or_default,
        budget.metadata.name,
        selector=None if selector is None else read_selector(selector),
        disruptions_allowed=0 if outdated else status.disruptions_allowed,
        desired_healthy=status.desired_healthy,
        selector_size=size,
        uid=budget.metadata.uid,
        always_allows_unready=bool(
            budget.spec and budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        ),
    )


def _size(selector: SelectorJson) -> int:
    terms = selector.match_expressions or ()
    return len(selector.match_labels or ()) + sum(1 + len(term.values or ()) for term in terms)

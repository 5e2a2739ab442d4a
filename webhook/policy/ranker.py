"""The policy applied to a cluster: which rule and quotas govern a namespace, and the rank they give."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from typing import Any, TypeVar

from webhook.model import names
from webhook.model.duration import parse_duration
from webhook.model.group import PodGroup
from webhook.model.meta import Record
from webhook.model.namespace import Namespace
from webhook.model.pod import Pod
from webhook.model.pod_json import PodSpec
from webhook.model.priority_request import PriorityRequest
from webhook.model.quota import Quota, scopes_of
from webhook.model.selector import Requirement, Selector, SelectorJson, read_selector
from webhook.model.store import Store
from webhook.policy.catalog import Catalog
from webhook.policy.rank import GroupRank, Rank, Refusal, rank
from webhook.policy.schema import BudgetMode, GangMode, NamespaceSelector, Policy, Rule

REMEMBERED_RANKS = 20_000
"""Tenants choose the labels that a rank is remembered by, so the memory starts afresh at this size."""

NO_RULE = Rule()

T = TypeVar("T")


class NamespacePolicy(Record):
    """What governs one opted-in namespace."""

    rule: Rule
    rule_number: int
    min_runtime: float
    disruption_budgets: BudgetMode
    gangs: GangMode
    """These two are already Prefer and Ignore where the rule allows no protection."""
    quotas: tuple[Quota, ...]
    """Only those scoped by PriorityClass."""


def compile_selector(selector: NamespaceSelector) -> Selector:
    terms = tuple(Requirement(term.key, term.operator, term.values) for term in selector.match_expressions)
    return read_selector(SelectorJson(selector.match_labels, terms))


def rank_of_group(group: PodGroup | None) -> GroupRank | None:
    return GroupRank(group.class_name, group.preemption_policy) if group else None


class Ranker:
    """Follows a store, and remembers each answer until something that it rests on changes."""

    def __init__(
        self, store: Store, policy: Policy, own_namespace: str = "", preempt_for: Collection[str] = ()
    ) -> None:
        self.preempt_for = frozenset(preempt_for)
        self.store = store
        self.exempt_namespaces = frozenset({names.SYSTEM_NAMESPACE, own_namespace})
        self._catalog: Catalog | None = None
        self._namespace_policies: dict[str, NamespacePolicy | None] = {}
        self._answers: dict[Hashable, Any] = {}
        self._quotas: defaultdict[str, dict[str, Quota]] = defaultdict(dict)
        self.use(policy)
        store.priority_classes.subscribe(lambda _old, _new: self._forget_ranks())
        store.namespaces.subscribe(self._on_namespace)
        store.quotas.subscribe(self._on_quota)

    def use(self, policy: Policy) -> None:
        self.policy = policy
        self._selectors = [compile_selector(rule.namespace_selector) for rule in policy.rules]
        self._namespace_policies.clear()
        self._forget_ranks()

    @property
    def catalog(self) -> Catalog:
        if self._catalog is None:
            self._catalog = Catalog(self.policy, self.store.priority_classes, self.preempt_for)
        return self._catalog

    def namespace_policy(self, namespace: str) -> NamespacePolicy | None:
        """None for a namespace that is unknown, exempt or not opted in."""
        if namespace not in self._namespace_policies:
            known = self.store.namespaces.get(namespace)
            if known is None:
                return None
            self._namespace_policies[namespace] = self.policy_for(known)
        return self._namespace_policies[namespace]

    def policy_for(self, namespace: Namespace) -> NamespacePolicy | None:
        """The same, for a namespace that the store may not hold."""
        if namespace.name in self.exempt_namespaces or namespace.labels.get(names.OPT_IN) != "true":
            return None
        number = next(
            (n for n, selector in enumerate(self._selectors) if selector.matches(namespace.labels)), -1
        )
        rule = self.policy.rules[number] if number >= 0 else NO_RULE
        victims, quotas = self.policy.victims, self._quotas.get(namespace.name, {})
        return NamespacePolicy(
            rule,
            number,
            parse_duration(rule.min_runtime or victims.min_runtime),
            (rule.disruption_budgets or victims.disruption_budgets) if rule.allow_protection else "Prefer",
            (rule.gangs or victims.gangs) if rule.allow_protection else "Ignore",
            tuple(quotas[name] for name in sorted(quotas)),
        )

    def rank(
        self,
        ask: PriorityRequest,
        governing: NamespacePolicy,
        spec: PodSpec | None = None,
        group: GroupRank | None = None,
    ) -> Rank | Refusal:
        """Without `spec`, a quota with further scopes, such as BestEffort, is taken to count the pod."""
        quotas = governing.quotas
        if quotas and spec is not None and any(quota.other_scopes for quota in quotas):
            scopes = scopes_of(spec)
            quotas = tuple(quota for quota in quotas if quota.other_scopes <= scopes)
        question = (governing.rule_number, group)
        return self.remembered(
            ask, quotas, question, lambda: rank(ask, governing.rule, self.catalog, quotas, group)
        )

    def group_rank(self, pod: Pod) -> GroupRank | None:
        """None unless the pod is in one of Kubernetes' own PodGroups, and the store holds that."""
        if not pod.ask.in_pod_group or pod.membership is None:
            return None
        return rank_of_group(self.store.native_groups.get(pod.membership.group[2], pod.namespace))

    def remembered(
        self, ask: PriorityRequest, quotas: tuple[Quota, ...], question: Hashable, answer: Callable[[], T]
    ) -> T:
        """`answer()`, which may rest on nothing but the other arguments and the catalog."""
        key = (ask, quotas, question)
        known: T | None = self._answers.get(key)
        if known is None:
            known = answer()
            if len(self._answers) >= REMEMBERED_RANKS:
                self._answers.clear()
            # A key keeps its quotas alive, and only those in the store are heard of when they go.
            if ask.is_valid and all(self.store.quotas.get(q.name, q.namespace) is q for q in quotas):
                self._answers[key] = known
        return known

    def _forget_ranks(self) -> None:
        self._catalog = None
        self._answers.clear()

    def _on_namespace(self, old: Namespace | None, new: Namespace | None) -> None:
        for namespace in filter(None, (old, new)):
            self._namespace_policies.pop(namespace.name, None)

    def _on_quota(self, old: Quota | None, new: Quota | None) -> None:
        if old is not None and old.class_terms:
            self._answers.clear()
            del self._quotas[old.namespace][old.name]
            if not self._quotas[old.namespace]:
                del self._quotas[old.namespace]
        if new is not None and new.class_terms:
            self._quotas[new.namespace][new.name] = new
        for quota in filter(None, (old, new)):
            self._namespace_policies.pop(quota.namespace, None)

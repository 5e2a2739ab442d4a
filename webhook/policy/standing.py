"""The rank that an existing pod is judged by. Its stored fields cannot change, and may predate podrank."""

from webhook.model.meta import Record
from webhook.model.names import NEVER, PREEMPT, SYSTEM_CLASS_PREFIX, PreemptionPolicy
from webhook.model.pod import Pod
from webhook.policy.catalog import Catalog
from webhook.policy.managed import base_in
from webhook.policy.rank import Rank, choose_policy
from webhook.policy.ranker import Ranker, Terms


class Standing(Record):
    stored: int
    effective: int
    preemption_policy: PreemptionPolicy
    from_tier: bool
    """Its priority is podrank's doing, so it counts only against pods that opted in too."""
    reason: str


def standing(pod: Pod, ranker: Ranker) -> Standing:
    catalog, terms = ranker.catalog, ranker.terms(pod.namespace)
    named = catalog.classes.get(pod.ask.class_name) or catalog.unnamed
    stored = named.value if pod.priority is None else pod.priority
    stored_policy = pod.preemption_policy or named.preemption_policy
    if terms is None:
        from_tier = base_in(pod.ask.class_name) is not None and is_tier(pod.ask.class_name, catalog)
        return Standing(stored, stored, stored_policy, from_tier, "its namespace has not opted in")

    today = ranker.rank(pod.ask, terms)
    unadmitted = pod.priority is None and not pod.node
    if (_has_own_priority(pod, stored, catalog) and not unadmitted) or not isinstance(today, Rank):
        policy, why = _policy_today(pod, stored_policy, terms, catalog)
        from_tier = is_tier(pod.ask.class_name, catalog)
        return Standing(stored, stored, policy, from_tier, f"it keeps its stored priority; {why}")
    effective = today.fields.priority
    from_tier = is_tier(today.fields.class_name, catalog)
    policy = today.wanted_policy
    if pod.preemption_policy == NEVER and not pod.ask.class_name:
        # With no class to have come from, this Never is the pod's own, and is what Keep keeps.
        policy, _ = _policy_today(pod, NEVER, terms, catalog)
    return Standing(effective if unadmitted else stored, effective, policy, from_tier, today.reason)


def is_tier(class_name: str, catalog: Catalog) -> bool:
    base = catalog.base(class_name)
    if base is None:
        # Its pods outlive a tier that has been taken out of the policy.
        return base_in(class_name) is not None
    return base is not catalog.global_default and base.name in catalog.tiers


def _has_own_priority(pod: Pod, stored: int, catalog: Catalog) -> bool:
    """A global default of 0 is no choice at all. Any other value can only have come from a class."""
    default = catalog.global_default
    return stored != 0 or pod.ask.class_name not in ("", default and default.name)


def _policy_today(
    pod: Pod, stored: PreemptionPolicy, terms: Terms, catalog: Catalog
) -> tuple[PreemptionPolicy, str]:
    if pod.ask.class_name.startswith(SYSTEM_CLASS_PREFIX):
        return (PREEMPT if terms.rule.allow_preemption else NEVER), "it has a system class"
    base = catalog.base(pod.ask.class_name)
    return choose_policy(pod.ask, terms.rule, catalog, base.preemption_policy if base else stored, [])

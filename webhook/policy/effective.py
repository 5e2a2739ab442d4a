"""The rank that an existing pod is judged by. Its stored fields cannot change, and may predate podrank."""

from msgspec.structs import replace

from webhook.model.meta import Record
from webhook.model.names import NEVER, PREEMPT, PreemptionPolicy
from webhook.model.pod import Pod
from webhook.policy.catalog import UNCLASSED, BaseClass, Catalog
from webhook.policy.managed import base_in
from webhook.policy.rank import PolicyChoice, Rank, choose_policy
from webhook.policy.ranker import Ranker


class EffectivePriority(Record):
    """A stored pod's rank under today's policy."""

    stored: int
    effective: int
    preemption_policy: PreemptionPolicy
    """Whether it may preempt, whatever is stored."""
    from_tier: bool
    """Its priority is podrank's doing, so it counts only against pods that opted in too."""
    reason: str
    never_by_default: bool = False
    """Its Never is only podrank's guess, so it may still preempt pods of negative priority."""
    ranked_by_qos: bool = False
    """Its tier is only podrank's guess."""
    names_own_class: bool = False
    """It names a PriorityClass above 0 that is no tier."""
    base_class: str = ""


def effective_priority(pod: Pod, ranker: Ranker) -> EffectivePriority:
    ask, catalog, governing = pod.ask, ranker.catalog, ranker.namespace_policy(pod.namespace)
    named = catalog.classes.get(ask.class_name) or catalog.unnamed
    stored = named.value if pod.priority is None else pod.priority
    stored_policy = pod.preemption_policy or named.preemption_policy
    base = _stored_base(pod, stored, stored_policy, catalog)
    from_tier = is_tier(ask.class_name, catalog)
    own_class = stored > 0 and bool(ask.class_name) and not from_tier
    if governing is None:
        from_tier = from_tier and base_in(ask.class_name) is not None
        reason = "its namespace has not opted in"
        return EffectivePriority(
            stored, stored, stored_policy, from_tier, reason, False, False, own_class, _name(base)
        )

    effective, reason = stored, ""
    unadmitted = pod.priority is None and not pod.node
    if unadmitted or (stored == 0 and base.name == catalog.unnamed.name):
        today = ranker.rank(ask, governing)
        if isinstance(today, Rank):
            effective, reason = today.fields.priority, today.reason
            stored = effective if unadmitted else stored
            from_tier = is_tier(today.fields.class_name, catalog)
            own_class = effective > 0 and bool(today.fields.class_name) and not from_tier
            base = (
                today.base
                if ask.class_name
                else replace(today.base, preemption_policy=base.preemption_policy)
            )
    if base.is_system:
        choice = PolicyChoice(PREEMPT if governing.rule.allow_preemption else NEVER, "it has a system class")
    else:
        choice = choose_policy(ask, governing.rule, catalog, base, [])
    by_qos = from_tier and ask.tier_label is None and not governing.rule.default_class
    return EffectivePriority(
        stored,
        effective,
        choice.policy,
        from_tier,
        reason or f"it keeps its stored priority; {choice.reason}",
        choice.guessed,
        by_qos,
        own_class,
        _name(base),
    )


def is_tier(class_name: str, catalog: Catalog) -> bool:
    base = catalog.base(class_name)
    if base is None:
        # Its pods outlive a tier that has been taken out of the policy.
        return base_in(class_name) not in (None, UNCLASSED)
    return base is not catalog.global_default and base.name in catalog.tiers


def _stored_base(pod: Pod, stored: int, stored_policy: PreemptionPolicy, catalog: Catalog) -> BaseClass:
    name = pod.ask.class_name
    if not name and pod.priority is None:
        return replace(catalog.unnamed, preemption_policy=stored_policy)
    if not name or base_in(name) == UNCLASSED:
        return catalog.unnamed
    return catalog.base(name) or BaseClass(base_in(name) or name, stored, stored_policy, None)


def _name(base: BaseClass) -> str:
    return "" if base.stock is not None and not base.stock.class_name else base.name

"""The rank that an existing pod is judged by. Its stored fields cannot change, and may predate podrank."""

from msgspec.structs import replace

from webhook.model.meta import Record
from webhook.model.names import DEFAULT_SCHEDULER, PreemptionPolicy
from webhook.model.pod import Pod
from webhook.policy.catalog import UNCLASSED, BaseClass, Catalog
from webhook.policy.guesses import is_guess, other_ranker
from webhook.policy.managed import base_in
from webhook.policy.preemption_policy import choose_policy
from webhook.policy.rank import GroupRank, Rank
from webhook.policy.ranker import NamespacePolicy, Ranker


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
    governing = ranker.namespace_policy(pod.namespace)
    group = ranker.group_rank(pod) if pod.ask.in_pod_group else None
    question = (pod.priority, pod.preemption_policy, not pod.node, governing and governing.rule_number, group)
    quotas = governing.quotas if governing else ()
    return ranker.remembered(pod.ask, quotas, question, lambda: _work_out(pod, ranker, governing, group))


def is_tier(class_name: str, catalog: Catalog) -> bool:
    base = catalog.base(class_name)
    if base is None:
        # Its pods outlive a tier that has been taken out of the policy.
        return base_in(class_name) not in (None, UNCLASSED)
    return base is not catalog.global_default and base.name in catalog.tiers


def _work_out(
    pod: Pod, ranker: Ranker, governing: NamespacePolicy | None, group: GroupRank | None
) -> EffectivePriority:
    ask, catalog = pod.ask, ranker.catalog
    named = catalog.classes.get(ask.class_name) or catalog.unnamed
    stored = named.value if pod.priority is None else pod.priority
    stored_policy = pod.preemption_policy or named.preemption_policy
    base = _stored_base(pod, stored, stored_policy, catalog)
    from_tier = is_tier(ask.class_name, catalog)
    if governing is None:
        return EffectivePriority(
            stored,
            stored,
            stored_policy,
            from_tier and base_in(ask.class_name) is not None,
            "its namespace has not opted in",
            names_own_class=stored > 0 and bool(ask.class_name) and not from_tier,
            base_class=_name(base),
        )

    effective, class_name, reason = stored, ask.class_name, ""
    unadmitted = pod.priority is None and not pod.node
    # A global default of 0 is no choice at all. Any other value can only have come from a class.
    chose_nothing = stored == 0 and (not ask.class_name or base is catalog.unnamed)
    if (unadmitted or chose_nothing) and isinstance(today := ranker.rank(ask, governing, group=group), Rank):
        effective, class_name, reason = today.fields.priority, today.fields.class_name, today.reason
        stored, from_tier = effective if unadmitted else stored, is_tier(class_name, catalog)
        if today.base.stock is None or today.base is catalog.unnamed:
            # With no class to take a policy from, it keeps the one that it had.
            base = replace(today.base, preemption_policy=base.preemption_policy)
        else:
            base = today.base
    if chose_nothing and effective == 0 and other_ranker(ask, catalog):
        # It is spared the guess, but must not fall below its neighbours, who are not.
        plain = replace(ask, scheduler=DEFAULT_SCHEDULER, of_kueue=False, in_pod_group=False)
        if isinstance(guess := ranker.rank(plain, governing), Rank):
            effective = max(effective, guess.fields.priority)
    choice = choose_policy(ask, governing.rule, catalog, base)
    return EffectivePriority(
        stored,
        effective,
        choice.policy,
        from_tier,
        reason or f"it keeps its stored priority; {choice.reason}",
        never_by_default=choice.guessed,
        ranked_by_qos=from_tier and is_guess(base, ask, governing.rule, catalog),
        names_own_class=stored > 0 and bool(class_name) and not from_tier,
        base_class=_name(base),
    )


def _stored_base(pod: Pod, stored: int, stored_policy: PreemptionPolicy, catalog: Catalog) -> BaseClass:
    name = pod.ask.class_name
    if not name and pod.priority is None:
        # No API server has seen it, so a Never is its author's and not podrank's.
        return replace(catalog.unnamed, preemption_policy=stored_policy)
    if not name or base_in(name) == UNCLASSED:
        return catalog.unnamed
    return catalog.base(name) or BaseClass(base_in(name) or name, stored, stored_policy, None)


def _name(base: BaseClass) -> str:
    return "" if base.stock is not None and not base.stock.class_name else base.name

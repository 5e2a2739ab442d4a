"""A pod's rank: class, priority and preemption policy. Admission, the sidecar and the CLI all ask here."""

from collections.abc import Sequence

from msgspec.structs import replace

from webhook.model import names
from webhook.model.meta import Record
from webhook.model.names import NEVER, PREEMPT, PreemptionPolicy
from webhook.model.priority_request import PriorityRequest
from webhook.model.quota import Quota
from webhook.policy.catalog import BaseClass, Catalog, PrioritySpec
from webhook.policy.schema import Rule

QUOTED_CHARACTERS = 63
"""The longest valid label value. Admission sees labels before the API server has checked them."""


class Rank(Record):
    fields: PrioritySpec
    base: BaseClass
    wanted_policy: PreemptionPolicy
    """Whether it may preempt. The stored field says Never where podrank preempts for it."""
    reason: str
    warnings: tuple[str, ...] = ()
    lowered: bool = False


class PolicyChoice(Record):
    """Whether a pod may preempt, and why."""

    policy: PreemptionPolicy
    reason: str
    guessed: bool = False
    """Nobody asked for this Never: without podrank the pod would preempt."""


class Refusal(Record):
    message: str


def rank(ask: PriorityRequest, rule: Rule, catalog: Catalog, quotas: Sequence[Quota] = ()) -> Rank | Refusal:
    """`quotas` are those that would count the pod if its class were in their scope."""
    warnings: list[str] = []
    base, reason = _choose_base(ask, rule, catalog, warnings)
    excess = _excess(base, rule, catalog)
    if excess is not None:
        lower = catalog.base(rule.default_class or "") if rule.on_excess == "Lower" else None
        if lower is None or _excess(lower, rule, catalog) is not None:
            return Refusal(f"{excess} ({reason}); {_way_out(rule)}")
        base, reason = lower, f"lowered to {lower.name}, since {excess}"
        warnings.append(reason)
    if base.is_system:
        return Rank(
            base.fields(base.preemption_policy), base, base.preemption_policy, reason, tuple(warnings)
        )

    choice = choose_policy(ask, rule, catalog, base, warnings)
    fields, reason = base.fields(choice.policy), f"{reason}; {choice.reason}"
    if choice.policy == PREEMPT and ask.scheduler in catalog.preempt_for:
        fields, reason = base.fields(NEVER), f"{reason}, through podrank"
    ranked = Rank(fields, base, choice.policy, reason, tuple(warnings), excess is not None)
    blocking = [quota for quota in quotas if _counts_differently(quota, ranked, catalog)]
    return _held_back(ranked, blocking, ask, rule, catalog, quotas) if blocking else ranked


def stock_fields(base: BaseClass | None, catalog: Catalog) -> PrioritySpec:
    """What a pod gets by asking the API server alone for `base`. It knows no tiers."""
    if base is not None and base.stock is not None:
        return base.stock
    return catalog.unnamed.fields(catalog.unnamed.preemption_policy)


def _choose_base(
    ask: PriorityRequest, rule: Rule, catalog: Catalog, warnings: list[str]
) -> tuple[BaseClass, str]:
    # The API server has already filled in the global default, so a pod that names it has chosen nothing.
    named = catalog.base(ask.class_name)
    if named is not None and named is not catalog.global_default:
        return named, f"the pod names {named.name}"
    if not catalog.policy.priority.enabled:
        return catalog.unnamed, "the priority transformer is off"
    if ask.tier_label is not None:
        labelled = catalog.base(ask.tier_label)
        if labelled is not None and not labelled.is_system:
            return labelled, f"label {names.TIER} asks for {labelled.name}"
        warnings.append(_passed_over(names.TIER, ask.tier_label, sorted(catalog.tiers)))
    if rule.default_class:
        if default := catalog.base(rule.default_class):
            return default, f"{default.name} is the default of {describe(rule)}"
        # Going on to the QoS tier could lift the pod far above what the rule meant.
        warnings.append(f"{describe(rule)} defaults to {rule.default_class}, which does not exist")
        return catalog.unnamed, f"the default class of {describe(rule)} is missing"
    if catalog.unnamed.value != 0:
        return catalog.unnamed, f"{catalog.unnamed.name} is the global default class"
    tier = "koord-batch" if ask.best_effort else "koord-prod"
    qos = "best-effort pods" if ask.best_effort else "pods that are not best-effort"
    return catalog.base(tier) or catalog.unnamed, f"{tier} is the tier for {qos}"


def _excess(base: BaseClass, rule: Rule, catalog: Catalog) -> str | None:
    has_class = base is not catalog.unnamed or catalog.global_default is not None
    if rule.max_priority is not None and base.value > rule.max_priority:
        subject = base.name if has_class else "a pod with no class"
        return f"{subject} has priority {base.value} and {describe(rule)} allows at most {rule.max_priority}"
    if has_class and rule.allowed_classes is not None and base.name not in rule.allowed_classes:
        return f"{describe(rule)} does not allow {base.name}"
    if base.is_system and not rule.allow_preemption:
        # Only the API server's own classes may be this high, so no variant can be made that never preempts.
        return f"{base.name} always preempts and {describe(rule)} forbids preemption"
    return None


def _way_out(rule: Rule) -> str:
    choice = f"one of {', '.join(sorted(rule.allowed_classes))}" if rule.allowed_classes else "a lower class"
    return f"choose {choice} with priorityClassName or the label {names.TIER}"


def choose_policy(
    ask: PriorityRequest, rule: Rule, catalog: Catalog, base: BaseClass, warnings: list[str]
) -> PolicyChoice:
    settings, kept = catalog.policy.preemption_policy, base.preemption_policy
    if not rule.allow_preemption:
        return PolicyChoice(NEVER, f"{describe(rule)} forbids preemption")
    if not settings.enabled:
        return PolicyChoice(kept, "the preemption policy transformer is off")
    for policy in (NEVER, PREEMPT):
        if ask.policy_label == policy:
            return PolicyChoice(policy, f"{policy} by label")
    if ask.policy_label is not None:
        warnings.append(_passed_over(names.PREEMPTION_POLICY, ask.policy_label, [NEVER, PREEMPT]))
    if rule.preemption_policy is not None:
        policy = kept if rule.preemption_policy == "Keep" else rule.preemption_policy
        return PolicyChoice(policy, f"{policy} by {describe(rule)}")
    if base.name in settings.preempting:
        return PolicyChoice(PREEMPT, f"{PREEMPT} as {base.name} is listed as preempting")
    if settings.default == "Keep":
        return PolicyChoice(kept, f"{kept} is kept")
    return PolicyChoice(
        settings.default, f"{settings.default} by default", (settings.default, kept) == (NEVER, PREEMPT)
    )


def _counts_differently(quota: Quota, ranked: Rank, catalog: Catalog) -> bool:
    stock = stock_fields(ranked.base, catalog)
    if ranked.fields == stock:
        return False
    counted = quota.counts_class(ranked.fields.class_name)
    asked_as = stock.class_name if ranked.base.stock is not None else ranked.base.name
    # A tier also lifts the pod out of the quotas for pods with no class, or with the global default.
    return counted != quota.counts_class(asked_as) or (not counted and quota.counts_class(stock.class_name))


def _held_back(
    ranked: Rank,
    blocking: list[Quota],
    ask: PriorityRequest,
    rule: Rule,
    catalog: Catalog,
    quotas: Sequence[Quota],
) -> Rank | Refusal:
    """Leaves the pod on the class that the quotas were written for."""
    advice = tuple(_quota_advice(quota, ranked) for quota in blocking)
    if ranked.base.stock is None:
        if catalog.base(ask.class_name) not in (None, catalog.global_default):
            # It loses the class it named, so it must end where a second call, seeing none, would put it.
            unnamed = rank(replace(ask, class_name=""), rule, catalog, quotas)
            if isinstance(unnamed, Refusal):
                return unnamed
            return replace(unnamed, warnings=tuple(dict.fromkeys((*advice, *unnamed.warnings))))
        if excess := _excess(catalog.unnamed, rule, catalog):
            return Refusal(f"{advice[0]}. The pod cannot keep the default priority either: {excess}")
    held = ", ".join(quota.name for quota in blocking)
    return replace(
        ranked,
        fields=stock_fields(ranked.base, catalog),
        reason=f"{ranked.reason}; held back by ResourceQuota {held}",
        warnings=(*ranked.warnings, *advice),
    )


def _quota_advice(quota: Quota, ranked: Rank) -> str:
    managed = ranked.fields.class_name
    problem = f"ResourceQuota {quota.name} keeps this pod from class {managed}"
    for term in quota.class_terms:
        if term.values and (
            missing := [name for name in (ranked.base.name, managed) if name not in term.values]
        ):
            return f"{problem}: add {' and '.join(missing)} to its PriorityClass scope"
    return f"{problem}: change its PriorityClass scope to count that class"


def _passed_over(label: str, value: str, valid: Sequence[str]) -> str:
    return f"label {label}={value[:QUOTED_CHARACTERS]!r} is ignored; use one of {', '.join(valid)}"


def describe(rule: Rule) -> str:
    return f"rule {rule.name}" if rule.name else "this namespace's rule"

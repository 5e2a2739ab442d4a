"""A pod's rank: class, priority and preemption policy. Admission, the sidecar and the CLI all ask here."""

from collections.abc import Sequence

from msgspec.structs import replace

from webhook.model import names
from webhook.model.meta import Record
from webhook.model.names import NEVER, PREEMPT, PreemptionPolicy
from webhook.model.priority_request import TIER_GUESS, PriorityRequest
from webhook.model.quota import Quota
from webhook.policy.catalog import BaseClass, Catalog, PrioritySpec
from webhook.policy.guesses import BEST_EFFORT_TIER, USUAL_TIER, other_ranker
from webhook.policy.koordinator import koordinator_objection
from webhook.policy.preemption_policy import PolicyChoice, choose_policy
from webhook.policy.schema import Rule

QUOTED_CHARACTERS = 63
"""The longest valid label value. Admission sees labels before the API server has checked them."""
THROUGH_PODRANK = "through podrank"
NAMED_QUOTAS = 3
"""In one pod's reason and warnings. A tenant may have thousands."""


class GroupRank(Record):
    """What one of Kubernetes' own PodGroups stores. From 1.37 no member is scheduled unless all agree."""

    class_name: str
    preemption_policy: PreemptionPolicy | None
    """Set only where the scheduler compares it too."""


class Rank(Record):
    """What a pod is given, and why."""

    fields: PrioritySpec
    base: BaseClass
    wanted_policy: PreemptionPolicy
    """Whether it may preempt. The stored field says Never where podrank preempts for it."""
    reason: str
    warnings: tuple[str, ...] = ()
    lowered: bool = False
    unlike_its_class: bool = False
    """A quota keeps it on a class that preempts, and it must be stored as Never all the same."""


class Refusal(Record):
    """Why a pod may not be created."""

    message: str


def rank(
    ask: PriorityRequest,
    rule: Rule,
    catalog: Catalog,
    quotas: Sequence[Quota] = (),
    group: GroupRank | None = None,
) -> Rank | Refusal:
    """`quotas` are those that would count the pod if its class were in their scope."""
    warnings: list[str] = []
    base, reason = _choose_base(ask, rule, catalog, group, warnings)
    if excess := _excess(base, ask, rule, catalog):
        may_lower = rule.on_excess == "Lower" and not ask.in_pod_group
        lower = catalog.base(rule.default_class or "") if may_lower else None
        if lower is None or _excess(lower, ask, rule, catalog):
            return Refusal(f"{excess} ({reason}); {_way_out(ask, rule)}")
        base, reason = lower, f"lowered to {lower.name}, since {excess}"
        warnings.append(reason)
    if base.value != (catalog.base(ask.class_name) or catalog.unnamed).value:
        label = base.name if excess and ask.koordinator_tier is not None else ask.koordinator_tier
        if objection := koordinator_objection(ask.koordinator_qos, label, base.value):
            return Refusal(f"{objection} ({reason})")
    if base.is_system:
        policy = base.preemption_policy
        return Rank(base.fields(policy), base, policy, reason, tuple(warnings))

    if ask.policy_label not in (None, NEVER, PREEMPT) and catalog.policy.preemption_policy.enabled:
        warnings.append(_passed_over(ask.policy_key, ask.policy_label or "", [NEVER, PREEMPT]))
    choice = choose_policy(ask, rule, catalog, base)
    stored = choice.policy
    if group is not None and (stored_by_group := group.preemption_policy):
        if stored_by_group == PREEMPT and not rule.allow_preemption:
            return Refusal(f"its PodGroup preempts and {choice.reason}; give the group a class with {NEVER}")
        choice, stored = PolicyChoice(stored_by_group, f"{stored_by_group} by its PodGroup"), stored_by_group
    elif stored == PREEMPT and ask.scheduler in catalog.preempt_for:
        choice, stored = PolicyChoice(PREEMPT, f"{choice.reason}, {THROUGH_PODRANK}"), NEVER
    reason = f"{reason}; {choice.reason}"
    ranked = Rank(base.fields(stored), base, choice.policy, reason, tuple(warnings), bool(excess))

    blocking = [quota for quota in quotas if _counts_differently(quota, ranked, catalog)]
    if not blocking:
        return ranked
    advice = tuple(_quota_advice(quota, ranked) for quota in blocking[:NAMED_QUOTAS])
    if base.stock is None:
        if group is None and catalog.base(ask.class_name) not in (None, catalog.global_default):
            # It loses the class it named, so it must end where a second call, seeing none, would put it.
            unnamed = rank(replace(ask, class_name=""), rule, catalog, quotas)
            if isinstance(unnamed, Refusal):
                return unnamed
            return replace(unnamed, warnings=tuple(dict.fromkeys((*advice, *unnamed.warnings))))
        if excess := _excess(catalog.unnamed, ask, rule, catalog):
            return Refusal(f"{advice[0]}. The pod cannot keep the default priority either: {excess}")
    return _held_back(ranked, blocking[:NAMED_QUOTAS], advice, catalog)


def stock_fields(base: BaseClass | None, catalog: Catalog) -> PrioritySpec:
    """What a pod gets by asking the API server alone for `base`. It knows no tiers."""
    if base is not None and base.stock is not None:
        return base.stock
    return catalog.unnamed.fields(catalog.unnamed.preemption_policy)


def _choose_base(
    ask: PriorityRequest, rule: Rule, catalog: Catalog, group: GroupRank | None, warnings: list[str]
) -> tuple[BaseClass, str]:
    if group is not None:
        of_group = catalog.base(group.class_name)
        return of_group or catalog.unnamed, f"its PodGroup has {of_group.name if of_group else 'no class'}"
    # The API server has already filled in the global default, so a pod that names it has chosen nothing.
    named = catalog.base(ask.class_name)
    if named is not None and named is not catalog.global_default:
        return named, f"the pod names {named.name}"
    if ask.in_pod_group:
        return catalog.unnamed, "its PodGroup does not exist yet"
    if not catalog.policy.priority.enabled:
        return catalog.unnamed, "the priority transformer is off"
    if ask.tier_label is not None:
        labelled = catalog.base(ask.tier_label)
        if labelled is not None and not labelled.is_system:
            return labelled, f"label {ask.tier_key} asks for {labelled.name}"
        warnings.append(_passed_over(ask.tier_key, ask.tier_label, sorted(catalog.tiers)))
    if rule.default_class:
        if default := catalog.base(rule.default_class):
            return default, f"{default.name} is the default of {rule.title}"
        # Going on to the QoS tier could lift the pod far above what the rule meant.
        warnings.append(f"{rule.title} defaults to {rule.default_class}, which does not exist")
        return catalog.unnamed, f"the default class of {rule.title} is missing"
    if catalog.unnamed.value != 0:
        return catalog.unnamed, f"{catalog.unnamed.name} is the global default class"
    if other := other_ranker(ask, catalog):
        return catalog.unnamed, f"its priority is left to {other}"
    return _guess_tier(ask, rule, catalog)


def _guess_tier(ask: PriorityRequest, rule: Rule, catalog: Catalog) -> tuple[BaseClass, str]:
    usual = catalog.base(USUAL_TIER) or catalog.unnamed
    if not ask.best_effort:
        return usual, f"{USUAL_TIER} {TIER_GUESS} pods that are not best-effort"
    # Node agents often request nothing. Where the rule allows only the lower tier, that beats a refusal.
    if ask.of_daemon_set and not ask.koordinator_qos and not _excess(usual, ask, rule, catalog):
        return usual, f"{USUAL_TIER} {TIER_GUESS} DaemonSets"
    lower = catalog.base(BEST_EFFORT_TIER) or catalog.unnamed
    return lower, f"{BEST_EFFORT_TIER} {TIER_GUESS} best-effort pods"


def _excess(base: BaseClass, ask: PriorityRequest, rule: Rule, catalog: Catalog) -> str:
    """Which of the rule's limits `base` is past, or ""."""
    has_class = base is not catalog.unnamed or catalog.global_default is not None
    subject = base.name if has_class else "a pod with no class"
    if rule.max_priority is not None and base.value > rule.max_priority:
        return f"{subject} has priority {base.value} and {rule.title} allows at most {rule.max_priority}"
    if rule.allowed_classes is not None and base.name not in rule.allowed_classes:
        if has_class:
            return f"{rule.title} does not allow {base.name}"
        # Claiming to be ranked by another system must not lift a pod above every class that it may have.
        allowed = filter(None, map(catalog.base, rule.allowed_classes))
        claims = catalog.policy.priority.enabled and other_ranker(ask, catalog)
        if claims and all(each.value < base.value for each in allowed):
            return f"{subject} has priority {base.value}, above every class that {rule.title} allows"
    if base.is_system and not rule.allow_preemption:
        # Only the API server's own classes may be this high, so no variant can be made that never preempts.
        return f"{base.name} always preempts and {rule.title} forbids preemption"
    return ""


def _way_out(ask: PriorityRequest, rule: Rule) -> str:
    choice = f"one of {', '.join(sorted(rule.allowed_classes))}" if rule.allowed_classes else "a lower class"
    if ask.in_pod_group:
        return f"choose {choice} with the PodGroup's priorityClassName"
    return f"choose {choice} with priorityClassName or the label {names.TIER}"


def _counts_differently(quota: Quota, ranked: Rank, catalog: Catalog) -> bool:
    stock = stock_fields(ranked.base, catalog)
    if ranked.fields == stock:
        return False
    counted = quota.counts_class(ranked.fields.class_name)
    asked_as = stock.class_name if ranked.base.stock is not None else ranked.base.name
    # A tier also lifts the pod out of the quotas for pods with no class, or with the global default.
    return counted != quota.counts_class(asked_as) or (not counted and quota.counts_class(stock.class_name))


def _held_back(ranked: Rank, blocking: Sequence[Quota], advice: tuple[str, ...], catalog: Catalog) -> Rank:
    """Leaves the pod on the class that the quotas were written for."""
    stock = stock_fields(ranked.base, catalog)
    unlike = (ranked.fields.preemption_policy, stock.preemption_policy) == (NEVER, PREEMPT)
    return replace(
        ranked,
        fields=replace(stock, preemption_policy=NEVER) if unlike else stock,
        reason=f"{ranked.reason}; held back by ResourceQuota {', '.join(quota.name for quota in blocking)}",
        warnings=(*ranked.warnings, *advice),
        unlike_its_class=unlike,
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

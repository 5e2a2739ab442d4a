"""podrank guesses twice: a tier from a pod's QoS, and that it should not preempt. Some pods get neither.

Any tenant can claim an exemption, so one lifts only these guesses and never a limit.
"""

from webhook.model.names import DEFAULT_SCHEDULER
from webhook.model.priority_request import PriorityRequest
from webhook.policy.catalog import BaseClass, Catalog
from webhook.policy.schema import Rule

USUAL_TIER, BEST_EFFORT_TIER = "koord-prod", "koord-batch"

_RANK_BY_POD_PRIORITY = frozenset({DEFAULT_SCHEDULER, "koord-scheduler", "podrank-scheduler"})


def other_ranker(ask: PriorityRequest, catalog: Catalog) -> str:
    """The other system that decides what this pod's priority means, or ""."""
    if ask.in_pod_group:
        return "its PodGroup"
    if ask.of_kueue:
        return "Kueue"
    if ask.scheduler in _RANK_BY_POD_PRIORITY or ask.scheduler in catalog.preempt_for:
        return ""
    return "its own scheduler"


def is_guess(base: BaseClass, ask: PriorityRequest, rule: Rule, catalog: Catalog) -> bool:
    """Whether the pod has `base` only for its QoS. The answer stays the same once the pod is stored."""
    if base.name not in (USUAL_TIER, BEST_EFFORT_TIER) or base is catalog.global_default:
        return False
    if rule.default_class or catalog.base(ask.tier_label or "") is not None:
        return False
    # A PriorityClass may have a tier's name. Only the reason then tells a pod that named it from a guess.
    return base.stock is None or ask.tier_was_guessed or catalog.base(ask.class_name) is not base

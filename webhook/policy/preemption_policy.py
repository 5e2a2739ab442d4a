"""Whether a pod may preempt."""

from webhook.model.meta import Record
from webhook.model.names import NEVER, PREEMPT, PreemptionPolicy
from webhook.model.priority_request import PriorityRequest
from webhook.policy.catalog import BaseClass, Catalog
from webhook.policy.guesses import is_guess, other_ranker
from webhook.policy.schema import Rule

BY_DEFAULT = f"{NEVER} by default"


class PolicyChoice(Record):
    """Whether a pod may preempt, and why."""

    policy: PreemptionPolicy
    reason: str
    guessed: bool = False
    """Nobody asked for this Never: without podrank the pod would preempt."""


def choose_policy(ask: PriorityRequest, rule: Rule, catalog: Catalog, base: BaseClass) -> PolicyChoice:
    settings, kept = catalog.policy.preemption_policy, base.preemption_policy
    if not rule.allow_preemption:
        return PolicyChoice(NEVER, f"{rule.title} forbids preemption")
    if base.is_system:
        return PolicyChoice(kept, "it has a system class")
    if not settings.enabled:
        return PolicyChoice(kept, "the preemption policy transformer is off")
    for policy in (NEVER, PREEMPT):
        if ask.policy_label == policy:
            return PolicyChoice(policy, f"{policy} by label")
    if rule.preemption_policy is not None:
        policy = kept if rule.preemption_policy == "Keep" else rule.preemption_policy
        return PolicyChoice(policy, f"{policy} by {rule.title}")
    if base.name in settings.preempting:
        return PolicyChoice(PREEMPT, f"{PREEMPT} as {base.name} is listed as preempting")
    if settings.default == "Keep":
        return PolicyChoice(kept, f"{kept} is kept")
    if settings.default == PREEMPT:
        return PolicyChoice(PREEMPT, f"{PREEMPT} by default")
    if other := other_ranker(ask, catalog):
        return PolicyChoice(kept, f"{kept} is kept for {other}")
    # With a guessed tier it would evict pods that it cannot evict on a stock cluster.
    if ask.of_daemon_set and not is_guess(base, ask, rule, catalog):
        return PolicyChoice(kept, f"{kept} is kept for a DaemonSet")
    if kept == NEVER:
        return PolicyChoice(NEVER, f"{NEVER} by its class")
    return PolicyChoice(NEVER, BY_DEFAULT, guessed=True)

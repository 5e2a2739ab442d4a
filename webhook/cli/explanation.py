"""Why a pod, Reservation or PodGroup ranks as it does, what guards it, and how it could get room."""

import math
from collections.abc import Iterator

from webhook.model import names
from webhook.model.group import UNKNOWN_MINIMUM, PodGroup
from webhook.model.meta import Ref, Wire
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.policy.effective import effective_priority
from webhook.preemption import (
    Cache,
    Judgement,
    MinRuntime,
    Reason,
    Subject,
    Victim,
    finish,
    judge,
    permanent_guard,
    plan,
)
from webhook.server.decide.queries import plan_reply
from webhook.server.decide.wire import PlanReply, VerdictBody


class StoredRank(Wire):
    priority_class_name: str | None
    priority: int | None
    preemption_policy: str | None = None
    reason: str | None = None
    """What admission wrote on the pod."""


class EffectiveRank(Wire):
    priority: int
    may_preempt: bool
    reason: str


class Guard(Wire):
    reason: Reason
    message: str


class Explanation(Wire):
    subject: Ref
    policy: str
    state: str
    stored: StoredRank
    effective: EffectiveRank
    guards: list[Guard]
    plan: PlanReply | None


def explain(subject: Subject, cache: Cache, at: float, policy: str, written: str | None) -> Explanation:
    """`written` is a pod's reason annotation."""
    judgement = finish(judge(subject, [], cache, at))
    victim = cache.victim(subject)
    priority = victim.effective
    if isinstance(subject, Pod):
        stored = StoredRank(
            subject.ask.class_name or None, subject.priority, subject.preemption_policy, written
        )
        reason = effective_priority(subject, cache.ranker).reason
        waiting = not (subject.node or subject.finished or subject.terminating)
    elif isinstance(subject, Reservation):
        stored = StoredRank(None, subject.priority)
        source = (
            f"its template's priority, else the label {names.RESERVATION_PRIORITY}, else its class or tier"
        )
        reason = "it has no priority, so it ranks highest" if not victim.has_priority else source
        waiting = not (subject.node or subject.terminating) and subject.phase in ("", "Pending")
    else:
        named = cache.ranker.catalog.classes.get(subject.class_name)
        stored = StoredRank(subject.class_name or None, named.value if named else None)
        priority = victim.job.priority if victim.job else priority
        reason = _group_reason(subject, victim, stored.priority)
        waiting = any(not (pod.node or pod.finished) for pod in cache.gang(subject.group_key).members)
    if (terms := cache.ranker.namespace_policy(subject.ref.namespace)) and terms.rule_number >= 0:
        policy += f", {terms.rule.title}"
    return Explanation(
        subject.ref,
        policy + (", in Audit mode" if cache.ranker.policy.audits else ""),
        _state(subject, cache),
        stored,
        EffectiveRank(priority, judgement.preemptor.may_preempt, reason),
        [Guard(*guard) for guard in _guards(victim, judgement, cache)],
        plan_reply(finish(plan(subject, cache, at))) if waiting else None,
    )


def verdict_on(victim: Subject, by: Subject, cache: Cache, at: float) -> VerdictBody:
    judgement = finish(judge(by, [victim], cache, at))
    (verdict,) = judgement.verdicts
    return VerdictBody(victim.ref, verdict.reason.allows, verdict.reason, judgement.explain(verdict))


def _group_reason(group: PodGroup, victim: Victim, class_value: int | None) -> str:
    if victim.job is None:
        return "this kind of PodGroup has no priority, so it ranks as its highest running pod"
    if class_value is None:
        return "it names no class that exists, so it has the cluster's default, within its namespace's rule"
    capped = ", capped by its namespace's rule" if victim.job.priority < class_value else ""
    return f"the value of {group.class_name}{capped}"


def _state(subject: Subject, cache: Cache) -> str:
    if isinstance(subject, PodGroup):
        placed = cache.gang(subject.group_key).placed
        return f"{placed} of {len(cache.gang(subject.group_key).members)} pods placed"
    phase = "Terminating" if subject.terminating else subject.phase or "Pending"
    return f"{phase} on {subject.node}" if subject.node else phase


def _guards(victim: Victim, judgement: Judgement, cache: Cache) -> Iterator[tuple[Reason, str]]:
    """All of them, where a verdict gives only the first."""
    subject, at, budgets = victim.subject, judgement.at, judgement.snapshot.budgets
    everyone = (victim, *victim.members)
    if error := next((each.subject.parse_error for each in everyone if each.subject.parse_error), ""):
        yield Reason.PROTECTED, f"it cannot be read: {error}"
    if isinstance(subject, Reservation):
        if not victim.has_priority:
            yield Reason.RESERVATION_HAS_NO_PRIORITY, "nothing outranks it"
        if cache.ranker.policy.reservations.require_mark and not subject.marked:
            yield Reason.RESERVATION_NOT_MARKED, f'it lacks the label {names.PREEMPTIBLE}: "true"'
    elif victim.policy is None:
        yield Reason.NOT_OPTED_IN, "from pods whose priority comes from a tier"
    if victim.inside is not None and victim.inside.holds_capacity(at):
        yield Reason.FREES_NOTHING, f"from pods that cannot use {victim.inside.ref}, which it runs in"
    permanent = {permanent_guard(each) for each in everyone}
    if Reason.FREES_NOTHING in permanent:
        yield Reason.FREES_NOTHING, "it mirrors a static pod"
    if Reason.SYSTEM_CRITICAL in permanent:
        yield (
            Reason.SYSTEM_CRITICAL,
            f"it, or a pod of it, is in {names.SYSTEM_NAMESPACE} or has a system class",
        )
    elif Reason.PROTECTED in permanent and not error:
        labels = {each.subject.protection for each in everyone if not isinstance(each.subject, PodGroup)} - {
            ""
        }
        yield Reason.PROTECTED, f"by {', '.join(sorted(labels))}"
    if at < (until := max(map(MinRuntime().lapses_at, everyone))):
        left = "no timestamp" if math.isinf(until) else f"{math.ceil(until - at)}s"
        yield Reason.MIN_RUNTIME, f"its minimum runtime is not over: {left} to go"
    bound = (pod for pod in victim.pods if any(key.reason is Reason.GANG_MINIMUM for key in pod.disruptions))
    for key, whole in {pod.pod.membership.group: pod.gang for pod in bound if pod.pod.membership}.items():
        if (gang := cache.gang(key)).minimum > 1:
            minimum = "that cannot be read" if gang.minimum == UNKNOWN_MINIMUM else f"of {gang.minimum}"
            spare = f"it can spare {max(gang.surplus, 0)}{', and past that goes only whole' * bool(whole)}"
            yield Reason.GANG_MINIMUM, f"gang {gang.group.name} has a minimum {minimum}; {spare}"
    binding = {key.name: key for key in victim.disruptions if key.reason is Reason.DISRUPTION_BUDGET}
    for budget in dict.fromkeys(each for pod in victim.pods for each in pod.budgets):
        allows, binds = budgets.get(budget, 0), "" if budget.name in binding else ", but does not bind here"
        yield budget.reason, f"{budget.name} allows {max(allows, 0)} more{binds}"

"""Why a pod, Reservation or PodGroup ranks as it does, what guards it, and how it could get room."""

import math
from collections.abc import Iterator

from webhook.model import names
from webhook.model.group import UNKNOWN_MINIMUM, PodGroup
from webhook.model.meta import Ref, Wire
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.policy.effective import effective_priority
from webhook.preemption.judging.limits import Gang
from webhook.preemption.judging.messages import message
from webhook.preemption.judging.occupant import Occupant
from webhook.preemption.judging.reasons import Reason
from webhook.preemption.plan import plan
from webhook.preemption.questions import verdicts_on
from webhook.preemption.searching.search import finish
from webhook.preemption.state.cluster import Cluster, Subject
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


def explain(subject: Subject, cluster: Cluster, at: float, policy: str, written: str | None) -> Explanation:
    """`written` is a pod's reason annotation."""
    preemptor, _ = verdicts_on(subject, [], cluster, at)
    occupant = cluster.occupant(subject)
    priority = occupant.effective
    if isinstance(subject, Pod):
        stored = StoredRank(
            subject.ask.class_name or None, subject.priority, subject.preemption_policy, written
        )
        reason = effective_priority(subject, cluster.ranker).reason
        waiting = not (subject.node or subject.finished or subject.terminating)
    elif isinstance(subject, Reservation):
        stored = StoredRank(None, subject.priority)
        source = f"its template's priority, else the label {names.RESERVATION_PRIORITY}"
        reason = "it has no priority, so it ranks highest" if subject.priority is None else source
        waiting = not (subject.node or subject.terminating) and subject.phase in ("", "Pending")
    else:
        named = cluster.ranker.catalog.classes.get(subject.class_name)
        stored = StoredRank(subject.class_name or None, named.value if named else None)
        priority = occupant.job.priority if occupant.job else priority
        reason = _group_reason(subject, occupant, stored.priority)
        waiting = any(not (pod.node or pod.finished) for pod in cluster.members(subject))
    if (terms := cluster.ranker.namespace_policy(subject.ref.namespace)) and terms.rule_number >= 0:
        policy += f", {terms.rule.title}"
    return Explanation(
        subject.ref,
        policy + (", in Audit mode" if cluster.ranker.policy.audits else ""),
        _state(subject, cluster),
        stored,
        EffectiveRank(priority, preemptor.may_preempt, reason),
        [Guard(*guard) for guard in _guards(occupant, cluster, at)],
        plan_reply(finish(plan(subject, cluster, at))) if waiting else None,
    )


def verdict_on(victim: Subject, by: Subject, cluster: Cluster, at: float) -> VerdictBody:
    preemptor, (verdict,) = verdicts_on(by, [victim], cluster, at)
    return VerdictBody(victim.ref, verdict.reason.allows, verdict.reason, message(preemptor, verdict, at))


def _group_reason(group: PodGroup, occupant: Occupant, class_value: int | None) -> str:
    if occupant.job is None:
        return "this kind of PodGroup has no priority, so it ranks as its highest running pod"
    if class_value is None:
        return "it names no class that exists, so it has the cluster's default, within its namespace's rule"
    capped = ", capped by its namespace's rule" if occupant.job.priority < class_value else ""
    return f"the value of {group.class_name}{capped}"


def _state(subject: Subject, cluster: Cluster) -> str:
    if isinstance(subject, PodGroup):
        placed = cluster.ledger.gang(subject.group_key).standing
        return f"{placed} of {len(cluster.members(subject))} pods placed"
    phase = "Terminating" if subject.terminating else subject.phase or "Pending"
    return f"{phase} on {subject.node}" if subject.node else phase


def _guards(occupant: Occupant, cluster: Cluster, at: float) -> Iterator[tuple[Reason, str]]:
    """All of them, where a verdict gives only the first."""
    subject = occupant.subject
    if occupant.parse_error:
        yield Reason.PROTECTED, f"it cannot be read: {occupant.parse_error}"
    if isinstance(subject, Reservation):
        if subject.priority is None:
            yield Reason.RESERVATION_HAS_NO_PRIORITY, "nothing outranks it"
        if cluster.ranker.policy.reservations.require_mark and not subject.marked:
            yield Reason.RESERVATION_NOT_MARKED, f'it lacks the label {names.PREEMPTIBLE}: "true"'
    if occupant.inside is not None and occupant.inside.holds_capacity(at):
        yield Reason.FREES_NOTHING, f"from pods that cannot use {occupant.inside.ref}, which it runs in"
    if not occupant.opted_in:
        yield Reason.NOT_OPTED_IN, "from pods whose priority comes from a tier"
    if occupant.guard is Reason.SYSTEM_CRITICAL:
        yield occupant.guard, f"it, or a pod of it, is in {names.SYSTEM_NAMESPACE} or has a system class"
    elif occupant.guard is not None:
        holders = (each.subject for each in (occupant, *occupant.pods))
        labels = {each.protection for each in holders if not isinstance(each, PodGroup)} - {""}
        yield occupant.guard, f"by {', '.join(sorted(labels))}"
    if at < occupant.safe_until:
        left = (
            "no timestamp" if math.isinf(occupant.safe_until) else f"{math.ceil(occupant.safe_until - at)}s"
        )
        yield Reason.MIN_RUNTIME, f"its minimum runtime is not over: {left} to go"
    for limit in dict.fromkeys(occupant.limits):
        if isinstance(limit, Gang) and limit.minimum > 1:
            minimum = "that cannot be read" if limit.minimum == UNKNOWN_MINIMUM else f"of {limit.minimum}"
            yield (
                limit.reason,
                f"gang {limit.key[2]} has a minimum {minimum}; it can spare {max(limit.left, 0)}",
            )
    for budget in dict.fromkeys(each for pod in (occupant, *occupant.pods) for each in pod.budgets):
        binds = "" if budget in occupant.limits else ", but does not bind here"
        yield budget.reason, f"{budget.budget.name} allows {max(budget.left, 0)} more{binds}"

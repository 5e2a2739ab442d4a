"""Why a pod, Reservation or PodGroup ranks as it does, what guards it, and how it could get room."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime

from webhook.cli.events import Event
from webhook.cli.explain.enforcement import who_evicts, whom_guards_bind
from webhook.cli.explain.guards import guards_of
from webhook.cli.history import Preemption
from webhook.cli.source import Source
from webhook.model import names
from webhook.model.group import PodGroup
from webhook.model.meta import Ref, Wire
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.policy.effective import effective_priority
from webhook.preemption import (
    Cache,
    Reason,
    Subject,
    Victim,
    finish,
    judge,
    plan,
)
from webhook.server.decide.queries import plan_reply
from webhook.server.decide.wire import PlanReply, VerdictBody

_PARTLY_SEEN = "as far as can be told from what could be seen"
_RESERVATION_RANK = (
    f"its template's priority, else the label {names.RESERVATION_PRIORITY}, else its class or tier"
)


class StoredRank(Wire):
    """The rank in the object's own fields, which is what a scheduler goes by."""

    priority_class_name: str | None
    priority: int | None
    preemption_policy: str | None = None
    reason: str | None = None
    """What admission wrote on the pod."""


class EffectiveRank(Wire):
    """The rank that podrank judges it by, under today's policy."""

    priority: int
    may_preempt: bool
    reason: str


class Guard(Wire):
    """One thing that keeps it from being evicted."""

    reason: Reason
    message: str


class LatestEvent(Wire):
    """The last that podrank or the scheduler said of it, for one reason."""

    at: datetime
    reason: str
    message: str


class Explanation(Wire):
    """All that `explain` says of one pod, Reservation or PodGroup."""

    subject: Ref
    policy: str
    state: str
    stored: StoredRank
    effective: EffectiveRank
    evicts_for_it: str
    guards: list[Guard]
    guards_bind: str
    plan: PlanReply | None
    events: list[LatestEvent]
    preempted: Sequence[Preemption] = ()
    not_seen: Sequence[str] = ()


class Explainer:
    """Explains the objects of one cluster at one moment. `reasons` has the pods' reason annotations."""

    def __init__(self, cache: Cache, source: Source, reasons: Mapping[Ref, str], at: float) -> None:
        self._cache, self._source, self._reasons, self._at = cache, source, reasons, at
        self._snapshot = finish(cache.snapshot(at))
        self._events: defaultdict[Ref, list[Event]] = defaultdict(list)
        for event in sorted(source.events.found.values(), key=lambda event: event.last):
            self._events[event.about].append(event)

    def explain(self, subject: Subject, with_plan: bool = True) -> Explanation:
        cache, source, at = self._cache, self._source, self._at
        if isinstance(subject, PodGroup):
            preemptor = finish(judge(subject, [], cache, at)).preemptor
        else:
            preemptor = cache.preemptor(subject)
        victim, waiting = cache.victim(subject), _is_waiting(subject, cache)
        stored, priority, reason = self._ranks(subject, victim)
        # A plan for part of a cluster, or under another policy, would only mislead.
        planning = waiting and with_plan and source.complete
        return Explanation(
            subject.ref,
            self._policy_of(subject),
            _state(subject, cache),
            stored,
            EffectiveRank(priority, preemptor.may_preempt, reason if source.complete else _PARTLY_SEEN),
            who_evicts(preemptor, source, self._reasons.get(preemptor.subject.ref)),
            [Guard(*guard) for guard in guards_of(victim, self._snapshot, cache, at)],
            whom_guards_bind(source),
            plan_reply(finish(plan(subject, cache, at))) if planning else None,
            self._latest_events(preemptor.subject) if waiting else [],
        )

    def _ranks(self, subject: Subject, victim: Victim) -> tuple[StoredRank, int, str]:
        """The stored rank, the effective priority, and the reason for that."""
        ranker = self._cache.ranker
        if isinstance(subject, Pod):
            class_name, written = subject.ask.class_name or None, self._reasons.get(subject.ref)
            stored = StoredRank(class_name, subject.priority, subject.preemption_policy, written)
            return stored, victim.effective, effective_priority(subject, ranker).reason
        if isinstance(subject, Reservation):
            reason = _RESERVATION_RANK if victim.has_priority else "it has no priority, so it ranks highest"
            return StoredRank(None, subject.priority), victim.effective, reason
        named = ranker.catalog.classes.get(subject.class_name)
        stored = StoredRank(subject.class_name or None, named.value if named else None)
        priority = victim.job.priority if victim.job else victim.effective
        return stored, priority, _group_reason(subject, victim, stored.priority)

    def _policy_of(self, subject: Subject) -> str:
        governing = self._cache.ranker.namespace_policy(subject.ref.namespace)
        rule = f", {governing.rule.title}" if governing and governing.rule_number >= 0 else ""
        return self._source.policy_name + rule + (", in Audit mode" if self._source.policy.audits else "")

    def _latest_events(self, subject: Pod | Reservation) -> list[LatestEvent]:
        """Not those of an earlier object of the same name."""
        own = (each for each in self._events.get(subject.ref, ()) if each.uid == subject.uid)
        latest = {each.reason: LatestEvent(each.last, each.reason, each.message) for each in own}
        return sorted(latest.values(), key=lambda each: each.at)


def _is_waiting(subject: Subject, cache: Cache) -> bool:
    if isinstance(subject, PodGroup):
        return any(not (pod.node or pod.finished) for pod in cache.gang(subject.group_key).members)
    return not (subject.node or subject.terminating) and subject.phase in ("", "Pending")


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

"""What people hear of preemption: Events, log lines and metrics."""

import hashlib
from collections import Counter as Tally
from collections.abc import Callable, Iterable, Sequence

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge

from webhook.cluster.errors import ClusterError
from webhook.cluster.events import Events, ObjectRef, object_ref
from webhook.controller.messages import Message, about_preemptor, why_chosen
from webhook.controller.outcome import Outcome
from webhook.model import event_names
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.preemption import (
    Action,
    Decision,
    Delete,
    DryRun,
    Evict,
    Hold,
    Label,
    Nominate,
    Reason,
    RecordPlan,
    State,
    Tolerate,
    Victim,
    pods_to_evict,
)

_RESERVATION_ACTIONS = ("record", "label", "unlabel", "evict", "delete", "hold", "release", "tolerate")

log = structlog.get_logger()


class Reports:
    """Tells of each decision, action and eviction. The log alone names both sides."""

    def __init__(self, events: Events, registry: CollectorRegistry, now: Callable[[], float]) -> None:
        self._events, self._now = events, now
        by = ["rule", "base_class"]
        self._evictions = Counter("podrank_evictions", "Pods that podrank evicted.", by, registry=registry)
        self._runtime = Counter(
            "podrank_evicted_runtime_seconds", "How long evicted pods had run.", by, registry=registry
        )
        self.fruitless = Counter(
            "podrank_fruitless_plans", "Plans whose victims went for nothing.", registry=registry
        )
        self._bypassed = Counter(
            "podrank_guards_bypassed",
            "Evictions by a scheduler that a guard would have stopped.",
            ["reason"],
            registry=registry,
        )
        self._pods = Gauge(
            "podrank_preemptors_waiting",
            "Unschedulable pods that the leader serves.",
            ["state"],
            registry=registry,
        )
        self._reservations = Gauge(
            "podrank_reservations_waiting",
            "Unschedulable Reservations that may preempt. Only the leader counts them.",
            ["state"],
            registry=registry,
        )
        self._actions = Counter(
            "podrank_reservation_actions",
            "Writes made to preempt Reservations.",
            ["action", "outcome"],
            registry=registry,
        )
        self._states: dict[str, State] = {}
        for action in _RESERVATION_ACTIONS:
            for outcome in Outcome:
                self._actions.labels(action, outcome)
        for reason in (each for each in Reason if not each.allows):
            self._bypassed.labels(reason)
        for state in State:
            self._pods.labels(state)
        self.reservations_decided(())

    def pods_decided(self, decision: Decision) -> None:
        """A plan is told of once it has been written, or when a new leader takes it over."""
        pods = [each.pod for each in decision.preemptors]
        taken_over = not decision.actions and pods[0].uid not in self._states
        for pod in pods:
            self._set_state(pod.uid, decision.state)
        if decision.state not in (State.PREEMPTING, State.CANCELLED) or (
            taken_over and decision.state is State.PREEMPTING
        ):
            self._tell(decision)

    def give_way(self) -> None:
        self._events.give_way()

    def pod_left(self, uid: str) -> None:
        self._set_state(uid, None)

    def reservations_decided(self, decisions: Sequence[Decision]) -> None:
        """`decisions` are all that there are."""
        states = Tally(each.state for each in decisions)
        for state in State:
            self._reservations.labels(state).set(states[state])
        for decision in decisions:
            if decision.state is not State.PREEMPTING or (decision.plan and decision.plan.evictions):
                self._tell(decision)

    def repeat(self, subjects: Iterable[Pod | Reservation], message: Message) -> None:
        for subject in subjects:
            self._events.emit(object_ref(subject), *message)

    def acted(self, decision: Decision, action: Action, outcome: Outcome, cause: Exception | None) -> None:
        """The API server's words may name a tenant's pod, so they go to the log alone."""
        name, subjects = _name(action), [each.subject for each in decision.preemptors]
        for_pods = isinstance(action, Nominate) or (
            isinstance(action, DryRun | Evict) and not any(isinstance(each, Reservation) for each in subjects)
        )
        if not for_pods and not (outcome is Outcome.DONE and isinstance(action, DryRun | Evict)):
            self._actions.labels(name, outcome).inc()
        preemptor = str(subjects[0].ref) if subjects else None
        if cause is not None:
            (log.info if outcome is Outcome.OUTDATED else log.warning)(
                f"action_{outcome}", action=name, preemptor=preemptor, cause=str(cause)
            )
        elif not for_pods:
            log.info("reservation_action", action=name, preemptor=preemptor, subject=_target(action))
        if outcome is Outcome.REFUSED:
            text = "The API server refused to evict a victim; podrank's log has the cause."
            members = [
                pod.pod for each in getattr(action, "victims", ()) if not subjects for pod in each.pods
            ]
            self.repeat(subjects, Message(event_names.PREEMPTION_BLOCKED, text))
            text = "Its gang was preempted, and its own eviction was refused. podrank keeps trying."
            self.repeat(members, Message(event_names.PREEMPTION_BLOCKED, text))
        elif isinstance(cause, ClusterError):
            hint = "its ServiceAccount may lack the right" if cause.status == 403 else "its log has the cause"
            self.repeat(
                subjects,
                Message("PreemptionFailed", f"podrank's step '{name}' failed and will be retried; {hint}."),
            )
        elif cause is None and isinstance(action, Nominate):
            self._tell(decision)
        elif cause is None and isinstance(action, Label):
            marked = Message(event_names.PREEMPTED, "Something more important needs its room.", "Normal")
            unmarked = Message(
                event_names.PREEMPTION_CANCELLED, "podrank no longer wants its room.", "Normal"
            )
            self.repeat([action.subject], marked if action.marking else unmarked)

    def evicted(self, decision: Decision, victim: Victim, base_class: str) -> None:
        pod, why, subjects = (
            victim.pod,
            why_chosen(victim, decision),
            [each.subject for each in decision.preemptors],
        )
        ran = max(0, round(self._now() - min(pod.started_at, pod.scheduled_at or self._now())))
        labels = (victim.policy.rule.name if victim.policy else "", base_class)
        self._evictions.labels(*labels).inc()
        self._runtime.labels(*labels).inc(ran)
        if any(isinstance(each, Reservation) for each in subjects):
            self._actions.labels("evict", Outcome.DONE).inc()
        log.info(
            "evicted",
            victim=str(pod.ref),
            node=pod.node,
            preemptor=str(subjects[0].ref) if subjects else None,
            ran_seconds=ran,
        )
        annotations = {
            event_names.NODE: pod.node,
            event_names.RAN_SECONDS: str(ran),
            event_names.WHY: why,
        } | _plan_id(decision)
        if owner := pod.controller:
            annotations[event_names.WORKLOAD] = f"{owner.kind}/{owner.name}"
            controller = ObjectRef(owner.api_version, owner.kind, pod.namespace, owner.name, owner.uid)
            self._events.emit(
                controller,
                event_names.POD_PREEMPTED,
                f"Pod {pod.name} was evicted from node {pod.node}. {why}",
                "Normal",
            )
        self._events.emit(
            object_ref(pod),
            event_names.PREEMPTED,
            f"Evicted from node {pod.node}. {why}",
            "Normal",
            annotations,
        )

    def bypassed(self, pod: Pod, guard: Reason, mode: str) -> None:
        self._bypassed.labels(guard).inc()
        log.warning("guard_bypassed", victim=str(pod.ref), node=pod.node, guard=guard, mode=mode)
        text = f"The scheduler evicted this pod by itself. podrank would have kept it: {guard}."
        self.repeat([pod], Message(event_names.GUARD_BYPASSED, text))

    def _tell(self, decision: Decision) -> None:
        if (message := about_preemptor(decision)) is None:
            return
        annotations = _plan_id(decision) if decision.state is State.PREEMPTING else None
        news = [
            self._events.emit(object_ref(each.subject), *message, annotations) for each in decision.preemptors
        ]
        subject, victims = decision.preemptors[0].subject, decision.plan.evictions if decision.plan else ()
        if news[0] and decision.state is not State.NOT_ALLOWED:
            log.info(
                "reservation_decided" if isinstance(subject, Reservation) else "preemption_decided",
                preemptor=str(subject.ref),
                state=decision.state,
                message=message.text,
                victims=[str(each.subject.ref) for each in victims],
                pods=[
                    str(each.subject.ref)
                    for each in pods_to_evict([each for each in victims if each.members])
                ],
            )

    def _set_state(self, uid: str, state: State | None) -> None:
        if (old := self._states.pop(uid, None)) is not None:
            self._pods.labels(old).dec()
        if state is not None:
            self._states[uid] = state
            self._pods.labels(state).inc()


def _plan_id(decision: Decision) -> dict[str, str]:
    """Opaque, so that only someone who may read the Events of both sides can join them."""
    if not decision.preemptors:
        return {}
    identity = f"{decision.preemptors[0].pod.uid} {decision.began}"
    return {event_names.PREEMPTION: hashlib.sha256(identity.encode()).hexdigest()[:16]}


def _name(action: Action) -> str:
    match action:
        case DryRun() | Evict():
            return "evict"
        case Nominate():
            return "nominate"
        case RecordPlan():
            return "record"
        case Label():
            return "label" if action.marking else "unlabel"
        case Delete():
            return "delete"
        case Hold():
            return "hold" if action.holder else "release"
        case Tolerate():
            return "tolerate"


def _target(action: Action) -> str | None:
    if isinstance(action, Hold):
        return f"Node {action.node}"
    return None if isinstance(action, DryRun | Evict | Nominate) else str(action.subject.ref)

"""What people hear of Reservation preemption: Events, log lines and metrics. No Event names a pod."""

from collections.abc import Sequence

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge

from webhook.cluster.events import Events, Severity, object_ref
from webhook.model.reservation import PLAN_ANNOTATION, Reservation
from webhook.preemption.reservations.displace import Case, State
from webhook.preemption.reservations.plan_record import moment

ACTIONS = ("record", "label", "unlabel", "evict", "delete")
OUTCOMES = ("done", "outdated", "refused", "failed")
_LAST_MOMENT = 253_402_300_799
"""The end of the year 9999, past which Python has no dates."""

log = structlog.get_logger()


def describe(case: Case) -> tuple[str, str, Severity]:
    """An Event's reason, message and type."""
    match case.state:
        case State.HAS_ROOM:
            return (
                "PreemptionNotNeeded",
                "There is room for it, or will be once those leaving have left.",
                "Normal",
            )
        case State.PLANNED:
            return "PreemptionPlanned", f"Nothing is changed, but podrank could {_plan(case)}.", "Normal"
        case State.PREEMPTING:
            return "Preempting", f"podrank will {_plan(case)}.", "Normal"
        case State.BLOCKED:
            return "PreemptionBlocked", f"Waiting for a PodDisruptionBudget, to {_plan(case)}.", "Warning"
        case State.COOLING_DOWN:
            until = f"{moment(min(case.until, _LAST_MOMENT)):%Y-%m-%dT%H:%M:%SZ}"
            note = f"The last set of victims made no lasting room. No others are taken before {until}."
            return "PreemptionCoolingDown", note, "Warning"
        case State.NO_PLAN:
            counts = ", ".join(f"{count} {reason}" for reason, count in case.blocked.items())
            kept = f" Reservations kept: {counts}." if counts else ""
            return "PreemptionRefused", f"podrank may preempt nothing that would make room.{kept}", "Warning"
        case State.UNCHECKED:
            note = (
                f"podrank does not check {', '.join(case.unchecked)}, so it cannot tell what would make room."
            )
            return "PreemptionRefused", note, "Warning"
        case State.UNREADABLE_PLAN:
            note = f"This release cannot read the annotation {PLAN_ANNOTATION}; remove it to get a new plan."
            return "PreemptionRefused", note, "Warning"


def _plan(case: Case) -> str:
    assert case.choice is not None
    victims = ", ".join(f"{victim.name} (priority {victim.priority})" for victim in case.victims)
    owners = sum(len(victim.pods) for victim in case.choice.victims)
    return (
        f"make room on node {case.choice.node} by preempting {len(case.victims)} Reservation(s) "
        f"with {owners} owner pod(s): {victims}"
    )


class Reports:
    def __init__(self, events: Events, registry: CollectorRegistry) -> None:
        self._events = events
        self._waiting = Gauge(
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
        for action in ACTIONS:
            for outcome in OUTCOMES:
                self._actions.labels(action, outcome)
        self.tell(())

    def tell(self, cases: Sequence[Case]) -> None:
        """`cases` are all that there are."""
        for state in State:
            self._waiting.labels(state).set(sum(case.state is state for case in cases))
        for case in cases:
            event = describe(case)
            if self.say(case.preemptor, *event):
                log.info(
                    "reservation_decided",
                    preemptor=case.preemptor.name,
                    state=case.state,
                    message=event[1],
                    victims=[victim.name for victim in case.victims],
                    owners=[str(pod.ref) for pod in case.owners],
                )

    def say(self, preemptor: Reservation, reason: str, message: str, severity: Severity) -> bool:
        return self._events.emit(object_ref(preemptor), reason, message, severity)

    def count(self, action: str, outcome: str) -> None:
        self._actions.labels(action, outcome).inc()

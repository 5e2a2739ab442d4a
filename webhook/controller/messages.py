"""The words of Events. Tenants read them, so they count what is in other namespaces and never name it."""

from collections.abc import Mapping
from typing import NamedTuple

from webhook.cluster.events import Severity
from webhook.model import event_names as reasons
from webhook.model import names
from webhook.model.meta import rfc3339
from webhook.model.reservation import PLAN_ANNOTATION, Reservation
from webhook.preemption import Decision, Plan, Reason, State, Victim, pods_to_evict

_LAST_MOMENT = 253_402_300_799
"""The end of the year 9999, past which Python has no dates."""
_NAMED_NODES = 5


class Message(NamedTuple):
    """What one Event says."""

    reason: str
    text: str
    severity: Severity = "Warning"


def about_preemptor(decision: Decision) -> Message | None:
    """The same for alike pods. None where the scheduler, or the next look, is about to say more."""
    reservation, plan = isinstance(decision.preemptors[0].subject, Reservation), decision.plan
    match decision.state:
        case State.GANG_INCOMPLETE:
            return None
        case State.HAS_ROOM:
            text = "There is room for it, or will be once those leaving have left."
            return Message("PreemptionNotNeeded", text, "Normal") if reservation else None
        case State.UNEXPLAINED:
            seen = (
                "names nothing that eviction cures"
                if reservation
                else f"turns down {_nodes(plan)}, where podrank finds room"
            )
            return Message(
                reasons.PREEMPTION_UNEXPLAINED,
                f"The scheduler {seen}, so nobody is evicted. See what the scheduler says.",
            )
        case State.PLANNED:
            return Message(
                "PreemptionPlanned", f"Nothing is changed, but podrank could {_plan(plan)}.", "Normal"
            )
        case State.PREEMPTING:
            return Message(reasons.PREEMPTING, f"podrank will {_plan(plan)}.", "Normal")
        case State.BLOCKED:
            cause = decision.cause or "a PodDisruptionBudget is spent, or an eviction was refused"
            return Message(reasons.PREEMPTION_BLOCKED, f"Its plan waits: {cause}. podrank keeps trying.")
        case State.CANCELLED:
            return Message(reasons.PREEMPTION_CANCELLED, f"podrank gave up its plan: {decision.cause}.")
        case State.COOLING_DOWN:
            return cooling_down(decision.until)
        case State.PAUSED:
            text = f"podrank evicts nobody before {_moment(decision.until)}: many plans were fruitless."
            return Message(reasons.PREEMPTION_PAUSED, text)
        case State.NOT_ALLOWED:
            text = (
                "This pod may not preempt. Where its namespace's rule allows, the label "
                f"{names.PREEMPTION_POLICY}: {names.PREEMPT} changes that, as does listing its class under "
                "preemptionPolicy.preempting in podrank's policy."
            )
            return Message(reasons.PREEMPTION_NOT_ALLOWED, text, "Normal")
        case State.NO_PLAN:
            assert plan is not None
            return Message(reasons.PREEMPTION_REFUSED, _refusal(plan, reservation))
        case State.UNCHECKED:
            unchecked = ", ".join(plan.unchecked if plan else ())
            text = f"podrank does not check {unchecked}, so it cannot tell what would make room."
            return Message(
                reasons.PREEMPTION_REFUSED if reservation else reasons.PREEMPTION_UNEXPLAINED, text
            )
        case State.UNREADABLE_PLAN:
            text = f"This release cannot read the annotation {PLAN_ANNOTATION}; remove it to get a new plan."
            return Message(reasons.PREEMPTION_REFUSED, text)


def cooling_down(until: float) -> Message:
    text = f"The last set of victims made no lasting room. No others are taken before {_moment(until)}."
    return Message(reasons.PREEMPTION_COOLING_DOWN, text)


def why_chosen(pod: Victim, decision: Decision) -> str:
    if pod.inside is not None and any(pod.inside.uid == each.uid for each in _victims(decision)):
        return "The Reservation that it ran in was preempted by a more important one."
    whole = not decision.preemptors or any(
        each.is_whole_gang and each.gang == pod.gang for each in _victims(decision)
    )
    what = "Its gang, which cannot spare a pod, was" if whole else "It was"
    chosen = f"{what} the least important that could make it, at priority {pod.effective}."
    return f"A pod of higher priority needed room. {chosen}"


def counted(counts: Mapping[Reason, int] | Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))


def _victims(decision: Decision) -> tuple[Victim, ...]:
    return decision.plan.victims if decision.plan else ()


def _refusal(plan: Plan, reservation: bool) -> str:
    if not (plan.blocked or plan.excluded):
        return (
            plan.message
            if "gang" in plan.message
            else "No node would have room for it, whoever were evicted."
        )
    kept = {
        reason: count
        for reason, count in plan.blocked.items()
        if not (reservation and reason is Reason.KIND_MISMATCH)
    }
    text = "podrank may preempt nothing that would make room."
    if plan.excluded:
        text += f" Nodes ruled out: {counted(plan.excluded)}."
    if plan.unchecked:
        text += f" Not checked: {', '.join(plan.unchecked)}."
    return f"{text} {'Reservations' if reservation else 'Victims'} kept: {counted(kept)}." if kept else text


def _plan(plan: Plan | None) -> str:
    assert plan is not None
    reservations = [each for each in plan.evictions if isinstance(each.subject, Reservation)]
    if reservations:
        listed = ", ".join(f"{each.subject.name} (priority {each.effective})" for each in reservations)
        owners = sum(len(each.members) for each in reservations)
        victims = f"{len(reservations)} Reservation(s) with {owners} owner pod(s): {listed}"
        return f"make room on {_nodes(plan)} by preempting {victims}"
    if pods := pods_to_evict(plan.evictions):
        return f"make room on {_nodes(plan)} by evicting {len(pods)} pod(s)"
    return f"keep the room that is coming on {_nodes(plan)} for it"


def _nodes(plan: Plan | None) -> str:
    nodes = sorted({each.node for each in plan.nominations}) if plan else []
    return (
        f"{len(nodes)} nodes"
        if len(nodes) > _NAMED_NODES
        else f"node{'s' * (len(nodes) > 1)} {', '.join(nodes)}"
    )


def _moment(at: float) -> str:
    return rfc3339(min(at, _LAST_MOMENT))

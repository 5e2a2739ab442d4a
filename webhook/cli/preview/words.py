"""The phrases that the terminal and the page share."""

from collections.abc import Callable
from typing import NamedTuple

from webhook.model.text import counted
from webhook.preview.report import OTHER_POLICY, Change, Effect, Rank, Report, Risk

LABELS = {
    Effect.VICTIM: "possible victim",
    Effect.REFUSED: "refused",
    Effect.PREEMPTOR: "new preemptor",
    Effect.LOSES_PREEMPTION: "loses preemption",
    Effect.INVERTED: "falls behind",
    Effect.LOSES_ROOM: "can lose its room",
    Effect.LOWERED: "lowered",
    Effect.RAISED: "raised",
    Effect.GAINS_PREEMPTION: "gains preemption",
}


NOTHING_WORSE = "Nothing gets worse for today's workloads."


class Totals(NamedTuple):
    """The headline's figures. The first three count pods; the rest, workloads."""

    at_risk: int
    unguarded: int
    lose_room: int
    refused: int
    lose_preemption: int
    inverted: int
    change_priority: int


def totals(report: Report) -> Totals:
    changes = report.changes
    risks = [change.risk for change in changes if change.risk]

    def having(*effects: Effect) -> int:
        return sum(any(effect in change.effects for effect in effects) for change in changes)

    return Totals(
        sum(risk.exposed for risk in risks),
        sum(risk.unguarded for risk in risks),
        sum(len(change.pods) for change in changes if change.jumped_by),
        having(Effect.REFUSED),
        sum(change.misses_preemption for change in changes),
        having(Effect.INVERTED),
        having(Effect.RAISED, Effect.LOWERED),
    )


def what_gets_worse(report: Report) -> list[str]:
    """One sentence for each kind of harm, with its first example."""
    total, found = totals(report), []

    def such_as(concerned: Callable[[Change], object]) -> str:
        first = next(filter(concerned, report.changes))
        return f"such as {first.namespace}/{title(first)}"

    if total.at_risk:
        found.append(
            f"{counted(total.at_risk, 'running pod')} would be newly at risk of preemption, "
            f"{such_as(lambda each: each.risk and each.risk.exposed)}."
        )
    if total.unguarded < total.at_risk:
        found.append(
            "The guards do not bind a scheduler that preempts by itself; "
            f"with --preempt-for or the extender it would be {total.unguarded:,}."
        )
    if total.refused:
        example = such_as(lambda each: each.after is None)
        found.append(f"New pods of {counted(total.refused, 'workload')} would be refused, {example}.")
    if blocked := sum(conflict.kind == OTHER_POLICY for conflict in report.conflicts):
        found.append(f"Another admission policy would refuse new pods in {counted(blocked, 'namespace')}.")
    if total.lose_preemption:
        example = such_as(lambda each: each.misses_preemption)
        found.append(f"{counted(total.lose_preemption, 'workload')} would lose preemption, {example}.")
    if total.inverted:
        example = such_as(lambda each: each.inverted_by)
        found.append(f"{counted(total.inverted, 'workload')} would no longer outrank another, {example}.")
    if total.lose_room:
        example = such_as(lambda each: each.jumped_by)
        found.append(
            f"{counted(total.lose_room, 'pod')} could lose room to waiting pods on a restart, {example}."
        )
    return found


def headline(report: Report) -> str:
    return " ".join(what_gets_worse(report)) or NOTHING_WORSE


def scope(report: Report) -> str:
    shown, more = report.opting_in[:5], len(report.opting_in) - 5
    opting = f"; opting in {', '.join(shown)}" if shown else ""
    who = (
        f"podrank preempts for {', '.join(report.preempt_for)}"
        if report.preempt_for
        else "the scheduler preempts"
    )
    return (
        f"{counted(report.pods, 'pod')} in {counted(report.workloads, 'workload')}"
        f"{opting}{f' and {more:,} more' if more > 0 else ''}; {who}"
    )


def title(change: Change) -> str:
    return f"{change.kind.lower()}/{change.name}"


def rank(rank: Rank | None) -> str:
    return "refused" if rank is None else f"{rank.priority} {'preempts' if rank.preempts else 'never'}"


def preemptors(risk: Risk) -> str:
    named = risk.preemptors[:2]
    more = risk.preemptor_count - len(named)
    until = ", until it is restarted" if risk.until_restarted else ""
    return f"{', '.join(named)}{f' and {more:,} more' if more else ''}{until}"


def guarding(risk: Risk) -> str:
    guards = ", ".join(risk.guards)
    if not risk.guards:
        return "unguarded"
    if risk.exposed > risk.unguarded:
        return f"not enforced ({guards})"
    return f"{risk.pods - risk.unguarded} guarded ({guards})" if risk.unguarded else f"guarded ({guards})"


def consequence(change: Change) -> str:
    found = []
    if change.new_victims:
        found.append(f"could newly evict {counted(change.new_victims, 'pod')}")
    elif Effect.LOSES_PREEMPTION in change.effects and change.victims_lost:
        found.append(f"can evict {counted(change.victims_lost, 'pod')} today that it could not afterwards")
    if change.inverted_by:
        found.append(f"no longer outranks {change.inverted_by}")
    if change.jumped_by:
        found.append(f"can lose its room to waiting pods of {change.jumped_by} when it restarts")
    return ", and ".join(found)

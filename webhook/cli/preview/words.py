"""The phrases that the terminal and the page share."""

from typing import NamedTuple

from webhook.model.text import counted
from webhook.preview.report import Change, Effect, Rank, Report, Risk

LABELS = {
    Effect.VICTIM: "possible victim",
    Effect.REFUSED: "refused",
    Effect.PREEMPTOR: "new preemptor",
    Effect.LOSES_PREEMPTION: "loses preemption",
    Effect.LOWERED: "lowered",
    Effect.RAISED: "raised",
    Effect.GAINS_PREEMPTION: "gains preemption",
}


class Totals(NamedTuple):
    at_risk: int
    unguarded: int
    refused: int
    lose_preemption: int
    change_priority: int


def totals(report: Report) -> Totals:
    """The first two count pods; the rest, workloads."""
    risks = [change.risk for change in report.changes if change.risk]

    def having(*effects: Effect) -> int:
        return sum(any(effect in change.effects for effect in effects) for change in report.changes)

    return Totals(
        sum(risk.pods for risk in risks),
        sum(risk.unguarded for risk in risks),
        having(Effect.REFUSED),
        having(Effect.LOSES_PREEMPTION),
        having(Effect.RAISED, Effect.LOWERED),
    )


def headline(report: Report) -> str:
    total, found = totals(report), []
    if total.at_risk:
        found.append(
            f"{counted(total.at_risk, 'running pod')} would be newly at risk of preemption with a stock "
            f"scheduler, and {total.unguarded:,} with podrank's extender."
        )
    if total.refused:
        found.append(f"New pods of {counted(total.refused, 'workload')} would be refused.")
    return (
        " ".join(found)
        or "No running pod becomes a possible victim of today's workloads, and none is refused."
    )


def scope(report: Report) -> str:
    shown, more = report.opting_in[:5], len(report.opting_in) - 5
    opting = f"; opting in {', '.join(shown)}" if shown else ""
    return (
        f"{counted(report.pods, 'pod')} in {counted(report.workloads, 'workload')}"
        f"{opting}{f' and {more:,} more' if more > 0 else ''}"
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


def with_extender(risk: Risk) -> str:
    if not risk.guards:
        return "unguarded"
    guarded = f"{risk.pods - risk.unguarded} guarded" if risk.unguarded else "guarded"
    return f"{guarded} ({', '.join(risk.guards)})"


def consequence(change: Change) -> str:
    if change.new_victims:
        return f"could newly evict {counted(change.new_victims, 'pod')}"
    if Effect.LOSES_PREEMPTION in change.effects and change.victims_today:
        return f"can evict {counted(change.victims_today, 'pod')} today, and none afterwards"
    return ""

"""A preview for the terminal."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from webhook.cli.preview import words
from webhook.cli.terminal import Cell, heading, say, table
from webhook.preview.report import Change, Effect, Report, Risk

T = TypeVar("T")


def print_report(report: Report, source: str, limit: int) -> None:
    def section(name: str, header: str, items: Sequence[T], row: Callable[[T], Sequence[str | Cell]]) -> None:
        if items:
            heading(f"{name} ({len(items):,})")
            table(header.split(","), map(row, items[: limit or None]))
            if 0 < limit < len(items):
                say(f"... and {len(items) - limit:,} more; see them with --limit 0, --html or -o json")

    heading(f"Preview of {source}", first=True)
    say(f"{words.scope(report)}.")
    say(words.headline(report))
    victims = [(change, change.risk) for change in report.changes if change.risk]
    refused = [change for change in report.changes if change.after is None]
    changed = [change for change in report.changes if change.after and change.effects != (Effect.VICTIM,)]
    changed.sort(key=lambda change: -change.new_victims)
    section("Possible victims", "NAMESPACE,WORKLOAD,PODS,PRIORITY,GUARDS,AT RISK", victims, _victim)
    section("Refused", "NAMESPACE,WORKLOAD,PODS,WHY", refused, lambda each: (*_who(each), each.reason))
    section("Changes of rank or order", "NAMESPACE,WORKLOAD,PODS,TODAY,AFTER,WHY", changed, _changed)
    section(
        "Conflicts", "KIND,NAME,PROBLEM", report.conflicts, lambda each: (each.kind, each.name, each.message)
    )
    if report.notes:
        heading("Notes")
        for note in report.notes:
            say(note)


def _who(change: Change) -> tuple[str, str, str]:
    return change.namespace, words.title(change), str(len(change.pods))


def _victim(pair: tuple[Change, Risk]) -> Sequence[str | Cell]:
    change, risk = pair
    lowered = f" to {change.after.priority}" if change.after and Effect.LOWERED in change.effects else ""
    guard = Cell(words.guarding(risk), "red" if risk.exposed else "green")
    priority = f"{change.before.priority}{lowered}"
    threat = f"from {words.preemptors(risk)}"
    return change.namespace, words.title(change), str(risk.pods), priority, guard, threat


def _changed(change: Change) -> Sequence[str | Cell]:
    after = Cell(words.rank(change.after), "yellow" if change.new_victims else None)
    why = "; ".join(filter(None, (words.consequence(change), change.reason, *change.warnings)))
    return *_who(change), words.rank(change.before), after, why

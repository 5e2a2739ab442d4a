"""A preview as one page that needs nothing from the network."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

from webhook.cli.preview import words
from webhook.cli.terminal import printable
from webhook.model.quantity import UNIT
from webhook.preview.report import Change, Effect, Level, Report

MOST_BARS = 20
"""Past this, neighbouring priorities share a bar."""
_GIB = 1 << 30


class Bar(NamedTuple):
    """Widths are percentages of the chart's longest bar."""

    preempts: float
    never: float
    amount: str


class Chart(NamedTuple):
    """One resource's bars, today and afterwards, for each priority."""

    resource: str
    rows: list[tuple[str, Bar, Bar]]


def render_page(report: Report, source: str, made: str) -> str:
    template, style, script = (
        (files(__package__) / f"page.{suffix}").read_text("utf-8") for suffix in ("html", "css", "js")
    )
    resources = {name for level in report.levels for name in level.before}
    order = sorted(resources, key=lambda name: (name != "cpu", name != "memory", name))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(template).render(
        report=report,
        source=source,
        made=made,
        scope=words.scope(report),
        headline=words.headline(report),
        is_worse=bool(words.what_gets_worse(report)),
        totals=words.totals(report),
        labels=words.LABELS,
        charts=[_chart(name, report.levels) for name in order],
        rows=[_row(change) for change in report.changes],
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _row(change: Change) -> dict[str, Any]:
    risk, after = change.risk, change.after
    lead = [
        f"By {words.preemptors(risk)}." if risk else "",
        f"Guards: {words.guarding(risk)}." if risk else "",
        f"It {consequence}." if (consequence := words.consequence(change)) else "",
    ]
    why = [] if change.effects == (Effect.VICTIM,) else [change.reason, *change.warnings]
    return {
        "namespace": printable(change.namespace),
        "name": printable(words.title(change)),
        "pods": change.pods,
        "effects": change.effects,
        "before": [words.rank(change.before), change.before.priority_class_name],
        "after": ["", "unchanged"]
        if after == change.before
        else [words.rank(after), after.priority_class_name if after else ""],
        "lead": [printable(line) for line in lead if line],
        "why": printable("; ".join(why)),
    }


def _chart(resource: str, levels: Sequence[Level]) -> Chart:
    priorities = sorted({level.priority for level in levels if level.priority is not None}, reverse=True)
    size = -(-len(priorities) // MOST_BARS) or 1
    bands = [priorities[start : start + size] for start in range(0, len(priorities), size)]
    label: dict[int | None, str] = {
        priority: f"{band[-1]} to {band[0]}" if len(band) > 1 else str(priority)
        for band in bands
        for priority in band
    }
    sums: defaultdict[str, list[list[int]]] = defaultdict(lambda: [[0, 0], [0, 0]])
    for level in levels:
        for side, requests in enumerate((level.before, level.after)):
            sums[label.get(level.priority, "refused")][side][level.preempts] += requests.get(resource, 0)
    longest = max(sum(side) for sides in sums.values() for side in sides) or 1

    def bar(never: int, preempts: int) -> Bar:
        return Bar(100 * preempts / longest, 100 * never / longest, _amount(resource, never + preempts))

    return Chart(resource, [(name, bar(*before), bar(*after)) for name, (before, after) in sums.items()])


def _amount(resource: str, thousandths: int) -> str:
    in_bytes = "memory" in resource or "storage" in resource or resource.startswith("hugepages-")
    amount = thousandths / UNIT / (_GIB if in_bytes else 1)
    figure = f"{amount:,.0f}" if amount >= 100 else f"{amount:.3g}"
    return f"{figure} GiB" if in_bytes and amount else figure if amount else ""

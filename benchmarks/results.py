"""Figures, their targets, and the table that shows both."""

from collections.abc import Mapping

import msgspec
from rich import box
from rich.table import Column, Table
from rich.text import Text

GROWTH_ALLOWANCE = 1.5
"""For sorting, and for tables that outgrow the processor's caches. A quadratic step would need 10."""


class Row(msgspec.Struct, frozen=True, omit_defaults=True):
    """The target applies to the ratio where there is a peer, and otherwise to the figure."""

    what: str
    figure: float
    unit: str
    peer: str = ""
    peer_figure: float = 0.0
    at_least: float | None = None
    at_most: float | None = None
    speedup: bool = False
    """The figures are times, and the ratio is how many times faster podrank is."""
    note: str = ""
    charted: bool = False

    @property
    def judged(self) -> float:
        if not self.peer:
            return self.figure
        return self.peer_figure / self.figure if self.speedup else self.figure / self.peer_figure

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and self.judged < self.at_least
        return too_low or (self.at_most is not None and self.judged > self.at_most)

    @property
    def target(self) -> str:
        unit = "x" if self.peer else f" {self.unit}"
        bounds = (("≥", self.at_least), ("≤", self.at_most))
        return " ".join(f"{sign} {bound:.3g}{unit}" for sign, bound in bounds if bound is not None)


def growth(what: str, figures: Mapping[str, float], unit: str, needed: int) -> Row:
    """`needed` is how many times larger the job is at the "full" size than at a "tenth"."""
    return Row(what, figures["full"], unit, "at a tenth", figures["tenth"], at_most=needed * GROWTH_ALLOWANCE)


class Outcome(msgspec.Struct, frozen=True):
    name: str
    seconds: float
    rows: list[Row]
    failure: str = ""


class Results(msgspec.Struct, frozen=True):
    seed: int
    quick: bool
    began: str
    hardware: str
    versions: dict[str, str]
    review: str
    outcomes: list[Outcome]

    @property
    def rows(self) -> list[Row]:
        return [row for outcome in self.outcomes for row in outcome.rows]

    @property
    def passed(self) -> bool:
        """The targets are set for full sizes, so a quick run only has to work."""
        works = not any(outcome.failure for outcome in self.outcomes)
        return works and (self.quick or not any(row.missed for row in self.rows))


def amount(figure: float, unit: str) -> str:
    digits = 0 if figure >= 100 else 1 if figure >= 10 else 2
    return f"{figure:,.{digits}f}{'' if unit.startswith('/') else ' '}{unit}"


def _verdict(row: Row, quick: bool) -> Text:
    if not row.target or quick:
        return Text("not judged" if row.target else "", "dim")
    return Text("MISSED", "bold red") if row.missed else Text("met", "green")


def table(results: Results) -> Table:
    fixed = (Column(name, no_wrap=True) for name in ("podrank", "Peer", "Ratio", "Target", "Result"))
    shown = Table("What", *fixed, box=box.SIMPLE_HEAD, pad_edge=False)
    for outcome in results.outcomes:
        for row in outcome.rows:
            shown.add_row(
                Text.assemble(row.what, (f" ({row.note})" if row.note else "", "dim")),
                amount(row.figure, row.unit),
                row.peer and f"{amount(row.peer_figure, row.unit)} {row.peer}",
                row.peer and f"{row.judged:.2f}x",
                row.target,
                _verdict(row, results.quick),
            )
        if outcome.failure:
            shown.add_row(Text(f"{outcome.name}: {outcome.failure}"), *[""] * 4, Text("FAILED", "bold red"))
    return shown

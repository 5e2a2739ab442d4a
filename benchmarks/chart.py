"""Draws the main comparisons of a results file: `python -m benchmarks.chart RESULTS.json CHART.svg`."""

from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

import msgspec
import typer

from benchmarks.results import Results, Row, amount

WIDTH, MARGIN, BAR_LEFT, BAR_WIDTH, PANEL_HEIGHT = 680, 16, 150, 430, 76
OURS, THEIRS, INK = "#2563eb", "#9ca3af", "#1f2937"


def _panel(row: Row, top: int) -> Iterator[str]:
    """Units differ, so each comparison has a scale of its own, from zero."""
    better = "more" if row.unit.startswith("/") else "less"
    yield (
        f'<text x="{MARGIN}" y="{top + 12}"><tspan font-weight="600">{escape(row.what)}</tspan>'
        f" ({better} is better)</text>"
    )
    bars = (("podrank", row.figure, OURS), (row.peer, row.peer_figure, THEIRS))
    for number, (name, figure, colour) in enumerate(bars):
        y, length = top + 21 + 21 * number, BAR_WIDTH * figure / max(row.figure, row.peer_figure)
        yield f'<text x="{BAR_LEFT - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>'
        yield f'<rect x="{BAR_LEFT}" y="{y}" width="{length:.1f}" height="17" fill="{colour}"/>'
        yield f'<text x="{BAR_LEFT + length + 6:.1f}" y="{y + 13}">{amount(figure, row.unit)}</text>'


def draw(rows: Sequence[Row]) -> str:
    height = PANEL_HEIGHT * len(rows) + MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" role="img"'
        f' viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="{INK}">',
        "<title>podrank beside its peers</title>",
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
        *(line for n, row in enumerate(rows) for line in _panel(row, MARGIN + n * PANEL_HEIGHT)),
        "</svg>\n",
    ]
    return "\n".join(lines)


def main(results: Path, chart: Path) -> None:
    """Draw the chart of docs/performance.md from a run's results."""
    rows = [row for row in msgspec.json.decode(results.read_bytes(), type=Results).rows if row.charted]
    if not rows:
        raise typer.BadParameter(f"{results} has none of the charted benchmarks: admission, creates, plan")
    chart.write_text(draw(rows), encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)

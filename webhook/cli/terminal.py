"""Everything that commands print goes through here, so that a name or label can never act on a terminal."""

import json
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, NoReturn, TextIO

import typer

BAD_INPUT = 2
"""As for a wrong flag. 1 is kept for "the answer is no"."""

_GAP = "   "
_NARROWEST_LAST_COLUMN = 36

Colour = Literal["red", "yellow", "green"]


class Cell(NamedTuple):
    text: str
    colour: Colour | None = None


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _paint(text: str, stream: TextIO, colour: Colour | None = None, bold: bool = False) -> str:
    plain = not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return text if plain or not (colour or bold) else typer.style(text, fg=colour, bold=bold or None)


def _wrapped(text: str, indent: int) -> list[str]:
    """Only for a person: in a pipe, one row stays one line."""
    if not sys.stdout.isatty():
        return [text]
    width = max(shutil.get_terminal_size().columns - indent, _NARROWEST_LAST_COLUMN)
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False) or [""]


def say(text: str = "", indent: int = 0) -> None:
    for line in _wrapped(printable(text), indent):
        typer.echo(" " * indent + line)


def heading(text: str, first: bool = False) -> None:
    typer.echo(("" if first else "\n") + _paint(printable(text), sys.stdout, bold=True))


def warn(text: str) -> None:
    typer.echo(f"{_paint('warning:', sys.stderr, 'yellow')} {printable(text)}", err=True)


def fail(text: str) -> NoReturn:
    typer.echo(f"{_paint('error:', sys.stderr, 'red')} {printable(text)}", err=True)
    raise typer.Exit(BAD_INPUT)


def table(header: Sequence[str], rows: Iterable[Sequence[str | Cell]]) -> None:
    """As kubectl's. The last column is prose: it wraps, or moves below where there is no room."""
    cells = [
        [
            Cell(printable(each)) if isinstance(each, str) else Cell(printable(each.text), each.colour)
            for each in row
        ]
        for row in ([header, *rows] if header else rows)
    ]
    widths = [max(len(cell.text) for cell in column) for column in zip(*cells, strict=True)][:-1]
    indent = sum(widths) + len(_GAP) * len(widths)
    below = sys.stdout.isatty() and shutil.get_terminal_size().columns - indent < _NARROWEST_LAST_COLUMN
    lines = []
    for number, (*leading, last) in enumerate(cells):
        is_header = bool(header) and number == 0
        start = "".join(
            _paint(cell.text, sys.stdout, cell.colour, is_header) + " " * (width - len(cell.text)) + _GAP
            for cell, width in zip(leading, widths, strict=True)
        )
        margin = len(_GAP) if below else indent
        prose = [_paint(line, sys.stdout, last.colour, is_header) for line in _wrapped(last.text, margin)]
        first = "" if below else prose.pop(0)
        lines.append((start + first).rstrip())
        lines += [] if below and is_header else [" " * margin + line for line in prose if line]
    typer.echo("\n".join(lines))


def emit(value: object, form: str) -> None:
    """As JSON or YAML, in ASCII."""
    import msgspec

    text = json.dumps(msgspec.to_builtins(value))
    if form == "json":
        typer.echo(msgspec.json.format(text, indent=2))
        return
    import yaml

    typer.echo(yaml.dump(json.loads(text), Dumper=yaml.CSafeDumper, sort_keys=False), nl=False)

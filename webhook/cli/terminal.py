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

_READER_GONE = 141
"""As a shell reports SIGPIPE."""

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


def write(text: str) -> None:
    """Text that is already safe to print. A failure to print it must not exit with 1."""
    try:
        typer.echo(text)
    except OSError as error:
        # Python would try the same write again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise typer.Exit(_READER_GONE) from None
        fail(f"standard output: {error.strerror}")


def _width(even_in_a_pipe: bool = False) -> int:
    """Text is wrapped only for a person: in a pipe, one row stays one line."""
    if sys.stdout.isatty() or even_in_a_pipe:
        return shutil.get_terminal_size().columns
    return sys.maxsize


def _wrapped(text: str, width: int) -> list[str]:
    if len(text) <= width:
        return [text]
    return textwrap.wrap(text, max(width, 1), break_long_words=False, break_on_hyphens=False) or [""]


def say(text: str = "") -> None:
    write("\n".join(_wrapped(printable(text), _width())))


def heading(text: str, first: bool = False) -> None:
    write(("" if first else "\n") + _paint(printable(text), sys.stdout, bold=True))


def warn(text: str) -> None:
    typer.echo(f"{_paint('warning:', sys.stderr, 'yellow')} {printable(text)}", err=True)


def fail(text: str) -> NoReturn:
    typer.echo(f"{_paint('error:', sys.stderr, 'red')} {printable(text)}", err=True)
    raise typer.Exit(BAD_INPUT)


def table(header: Sequence[str], rows: Iterable[Sequence[str | Cell]], wrap_in_a_pipe: bool = False) -> None:
    """As kubectl's. The last column is prose, and wraps. Columns with no room move below their row."""
    cells = [
        [
            Cell(printable(each)) if isinstance(each, str) else Cell(printable(each.text), each.colour)
            for each in row
        ]
        for row in ([header, *rows] if header else rows)
    ]
    widths = [max(len(cell.text) for cell in column) for column in zip(*cells, strict=True)][:-1]
    room = _width(wrap_in_a_pipe)
    while header and len(widths) > 1 and sum(widths) + len(_GAP) * (len(widths) - 1) > room:
        widths.pop()
    indent = sum(widths) + len(_GAP) * len(widths)
    below = len(widths) < len(header) - 1 or room - indent < _NARROWEST_LAST_COLUMN
    margin = len(_GAP) if below else indent
    lines = []
    for number, (*leading, last) in enumerate(cells):
        is_header = bool(header) and number == 0
        start = "".join(
            _paint(cell.text, sys.stdout, cell.colour, is_header) + " " * (width - len(cell.text)) + _GAP
            for cell, width in zip(leading, widths, strict=False)
        )
        moved = [
            Cell(f"{name.lower()}: {cell.text}", cell.colour)
            for name, cell in list(zip(header, leading, strict=False))[len(widths) :]
            if cell.text not in ("", "-")
        ]
        prose = [
            _paint(line, sys.stdout, cell.colour, is_header)
            for cell in (*moved, last)
            for line in _wrapped(cell.text, room - margin)
        ]
        first = "" if below else prose.pop(0)
        lines.append((start + first).rstrip())
        lines += [] if below and is_header else [" " * margin + line for line in prose if line]
    write("\n".join(lines))


def emit(value: object, form: str) -> None:
    """As JSON or YAML, in ASCII."""
    import msgspec

    text = json.dumps(msgspec.to_builtins(value))
    if form == "json":
        write(msgspec.json.format(text, indent=2))
        return
    import yaml

    write(yaml.dump(json.loads(text), Dumper=yaml.CSafeDumper, sort_keys=False).removesuffix("\n"))

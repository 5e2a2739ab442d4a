"""Everything that commands print goes through here, so that a name or label can never act on a terminal."""

import io
import json
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple, NoReturn

import msgspec
import typer
import yaml
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

BAD_INPUT = 2
"""As for a wrong flag. 1 is kept for "the answer is no"."""

_READER_GONE = 141
"""As a shell reports SIGPIPE."""

LONGEST_CELL = 320
"""A kind and the longest valid name. Every row is padded to a column's longest cell."""
LONGEST_PROSE = 4000
_UNWRAPPED = 1 << 16
_GAP = 3
_NARROWEST_PROSE = 36

Colour = Literal["red", "yellow", "green"]


class Cell(NamedTuple):
    """A table's cell, where it needs a colour."""

    text: str
    colour: Colour | None = None


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _text(text: str, style: str | None = None, longest: int = LONGEST_PROSE) -> Text:
    """Rich reads markup in a str, and never in a Text."""
    shown = printable(text[: longest + 1])
    return Text.assemble((shown if len(shown) <= longest else f"{shown[:longest]}...", style or ""))


def _lines(content: RenderableType, width: int, stderr: bool = False) -> list[str]:
    stream, page = sys.stderr if stderr else sys.stdout, io.StringIO()
    coloured = stream.isatty() and not os.environ.get("NO_COLOR")
    # Given a height too, rich keeps to this width on a dumb terminal.
    Console(file=page, width=width, height=1, force_terminal=coloured).print(content)
    return [line.rstrip() for line in page.getvalue().splitlines()]


def _width(even_in_a_pipe: bool = False) -> int:
    """Text is wrapped only for a person: in a pipe, one row stays one line."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() or even_in_a_pipe else _UNWRAPPED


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


def say(text: str = "", style: str | None = None) -> None:
    write("\n".join(_lines(_text(text, style), _width())))


def heading(text: str, first: bool = False) -> None:
    if not first:
        say()
    say(text, "bold")


def _complain(label: Text, text: str) -> None:
    typer.echo(_lines(label + _text(text), _UNWRAPPED, stderr=True)[0], err=True)


def warn(text: str) -> None:
    _complain(_text("warning: ", "yellow"), text)


def fail(text: str) -> NoReturn:
    _complain(_text("error: ", "red"), text)
    raise typer.Exit(BAD_INPUT)


def table(header: Sequence[str], rows: Iterable[Sequence[str | Cell]], wrap_in_a_pipe: bool = False) -> None:
    """As kubectl's. The last column is prose, and wraps. Columns with no room move below their row."""
    texts = [[_text(title, "bold") for title in header]] if header else []
    for row in rows:
        *leading, prose = (Cell(each) if isinstance(each, str) else each for each in row)
        texts.append([*(_text(*cell, LONGEST_CELL) for cell in leading), _text(*prose)])
    if not texts:
        return
    width = _width(wrap_in_a_pipe)
    widths = [max(cell.cell_len for cell in column) + _GAP for column in zip(*texts, strict=True)][:-1]
    if not header or width - sum(widths) >= _NARROWEST_PROSE:
        write("\n".join(_lines(_grid(texts), width)))
        return
    kept = max(1, sum(end - _GAP <= width for end in accumulate(widths)))
    titles, *starts = _lines(_grid([row[:kept] for row in texts]), _UNWRAPPED)
    lines = [titles]
    for start, whole in zip(starts, texts[1:], strict=True):
        moved = zip(header[kept:], whole[kept:-1], strict=False)
        below = [Text(f"{title.lower()}: ") + cell for title, cell in moved if cell.plain not in ("", "-")]
        lines += [start, *_lines(Padding.indent(Group(*below, whole[-1]), _GAP), width)]
    write("\n".join(filter(None, lines)))


def _grid(rows: Sequence[Sequence[Text]]) -> Table:
    columns = (*(Column(no_wrap=True) for _ in rows[0][1:]), Column(overflow="fold"))
    grid = Table.grid(*columns, padding=(0, _GAP, 0, 0))
    for row in rows:
        grid.add_row(*row)
    return grid


def emit(value: object, form: str) -> None:
    """As JSON or YAML, in ASCII."""
    text = json.dumps(msgspec.to_builtins(value))
    if form == "json":
        write(msgspec.json.format(text, indent=2))
    else:
        write(yaml.dump(json.loads(text), Dumper=yaml.CSafeDumper, sort_keys=False).removesuffix("\n"))

"""What the readers of users' files share: their encoding, and the wording of what is found."""

import json
import re
from collections.abc import Iterable
from difflib import get_close_matches

from webhook.model.errors import Unreadable

KeyPath = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""

QUOTED_CHARACTERS = 80
_PLAIN_KEY = re.compile(r"[A-Za-z0-9_-]{1,80}")


class Misread(Unreadable):
    """A mistake in a file, at a known line."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


def as_utf8(content: bytes) -> bytes:
    """Drops a byte-order mark, and recodes the UTF-16 that PowerShell's `>` writes."""
    encoding = json.detect_encoding(content)
    try:
        return content if encoding == "utf-8" else content.decode(encoding).encode()
    except UnicodeError:
        raise Unreadable("it is not text; save it as UTF-8") from None


def line_at(content: bytes, offset: int) -> int:
    return content.count(b"\n", 0, offset) + 1


def spell(path: KeyPath) -> str:
    """As in `rules[0].namespaceSelector.matchLabels["a.io/b"]`."""
    steps = (
        f".{step}" if isinstance(step, str) and _PLAIN_KEY.fullmatch(step) else f"[{quoted(step)}]"
        for step in path
    )
    return "".join(steps).removeprefix(".")


def quoted(value: object) -> str:
    """Short, and in ASCII, so that a look-alike character shows and a control character does nothing."""
    if isinstance(value, dict | list):
        return "a map" if isinstance(value, dict) else "a list"
    text = json.dumps(value)
    return text if len(text) <= QUOTED_CHARACTERS else f"{text[:QUOTED_CHARACTERS]}..."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def needs_quotes(value: float) -> str:
    kind = "boolean" if isinstance(value, bool) else "number"
    return f"without quotes this is the {kind} {quoted(value)}, and it must be text; put it in quotes"


def nearest(name: str, valid: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower_case = {each.lower(): each for each in valid}
    close = get_close_matches(name[:QUOTED_CHARACTERS].lower(), by_lower_case, 1, cutoff)
    return by_lower_case[close[0]] if close else None

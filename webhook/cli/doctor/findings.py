"""What a check has to say."""

from collections.abc import Iterable
from typing import Literal

import msgspec

SHOWN = 5
"""Names in one message; a large cluster could give thousands."""


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
    status: Literal["ok", "warning", "failure"]
    message: str
    fix: str = ""
    check: str = ""


def ok(message: str) -> Finding:
    return Finding("ok", message)


def warning(message: str, fix: str) -> Finding:
    return Finding("warning", message, fix)


def failure(message: str, fix: str) -> Finding:
    return Finding("failure", message, fix)


def listed(names: Iterable[str], shown: int = SHOWN) -> str:
    every = list(names)
    more = f" and {len(every) - shown} more" if len(every) > shown else ""
    return ", ".join(every[:shown]) + more

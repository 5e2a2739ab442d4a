"""The API server stores JSON nested 10,000 deep, and Python's decoders give up near 1,000."""

import math
import re
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

API_SERVER_DEPTH = 10_000
KEPT_DEPTH = 64
"""The deepest field that podrank reads is about 15 levels into a list."""
SPARE_CALLS = 20
"""Calls count against the same limit as nesting, and a raw part is decoded again a few calls further down."""

# If a string had to end, one that does not would be scanned again from each of its escaped quotes.
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')


def decode_any_depth(decode: Callable[[bytes], T], body: bytes) -> T:
    """Without this, one tenant's object would fail the whole page or watch that carries it, for good."""
    try:
        return _further_down(SPARE_CALLS, decode, body)
    except RecursionError:
        return decode(pruned(body))


def _further_down(calls: int, decode: Callable[[bytes], T], body: bytes) -> T:
    return _further_down(calls - 1, decode, body) if calls else decode(body)


def pruned(body: bytes, deepest: float = math.inf) -> bytes:
    """Each object or array below `KEPT_DEPTH` becomes null. A body that passes `deepest` is left as it is."""
    kept: list[bytes] = []
    depth = start = 0
    for token in _STRING_OR_BRACKET.finditer(body):
        if token[0] in (b"{", b"["):
            depth += 1
            if depth == KEPT_DEPTH + 1:
                kept.append(body[start : token.start()])
            elif depth > deepest:
                return body
        elif token[0] in (b"}", b"]"):
            depth -= 1
            if depth == KEPT_DEPTH:
                start = token.end()
    return b"null".join([*kept, body[start:]])

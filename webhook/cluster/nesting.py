"""The API server stores JSON nested 10,000 deep, and Python's decoders give up near 1,000."""

import re
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

KEPT_DEPTH = 64
"""The deepest field that podrank reads is about 15 levels into a list."""

_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\[\]{}]')


def decode_any_depth(decode: Callable[[bytes], T], body: bytes) -> T:
    """Without this, one tenant's object would fail the whole page or watch that carries it, for good."""
    try:
        return decode(body)
    except RecursionError:
        return decode(_pruned(body))


def _pruned(body: bytes) -> bytes:
    """Each object or array below `KEPT_DEPTH` becomes null."""
    kept: list[bytes] = []
    depth = start = 0
    for token in _STRING_OR_BRACKET.finditer(body):
        if token[0] in (b"{", b"["):
            depth += 1
            if depth == KEPT_DEPTH + 1:
                kept.append(body[start : token.start()])
        elif token[0] in (b"}", b"]"):
            depth -= 1
            if depth == KEPT_DEPTH:
                start = token.end()
    return b"null".join([*kept, body[start:]])

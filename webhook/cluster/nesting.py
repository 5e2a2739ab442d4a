"""The API server stores JSON nested 10,000 deep, and Python's decoders give up near 1,000."""

import asyncio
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


def decode_any_depth(decoder: Callable[[bytes], T], body: bytes) -> T:
    """Without this, one tenant's object would fail the whole page, watch or call that carries it."""
    try:
        return _further_down(SPARE_CALLS, decoder, body)
    except RecursionError:
        return decoder(pruned(body))


async def decode(
    decoder: Callable[[bytes], T], body: bytes, largest: float = math.inf, deepest: float = math.inf
) -> T:
    """For a server: pruning can take a second, so a thread does it. Past a limit, raises RecursionError."""
    try:
        return _further_down(SPARE_CALLS, decoder, body)
    except RecursionError:
        if len(body) > largest:
            raise
    return decoder(await asyncio.to_thread(pruned, body, deepest))


def _further_down(calls: int, decoder: Callable[[bytes], T], body: bytes) -> T:
    return _further_down(calls - 1, decoder, body) if calls else decoder(body)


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

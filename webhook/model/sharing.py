"""One copy of each value that many pods have in common."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

import msgspec

REMEMBERED_VALUES = 8192
"""Every node name of the largest cluster, and the workloads being listed or rolled out beside them."""
REMEMBERED_BYTES = 2048
"""A remembered value outlives its pods, so a huge one must not be kept."""
REMEMBERED_READINGS, REMEMBERED_READING_BYTES = 256, 8192
"""A list has a workload's replicas next to each other, and a watch has only so many rollouts at once."""

H = TypeVar("H", bound=Hashable)
V = TypeVar("V")
W = TypeVar("W")


class _TooLarge(Exception):
    """Raised because `lru_cache` remembers whatever is returned."""


@lru_cache(maxsize=REMEMBERED_VALUES)
def _first_equal(value: Hashable) -> Hashable:
    if len(msgspec.json.encode(value)) > REMEMBERED_BYTES:
        raise _TooLarge
    return value


def shared(value: H) -> H:
    try:
        return cast("H", _first_equal(value))
    except _TooLarge:
        return value


def remembered_by_content(read: Callable[[W], V]) -> Callable[[W], V]:
    """`lru_cache` for an argument that cannot be hashed, and that msgspec can encode."""
    known: dict[bytes, V] = {}

    def remembering(argument: W) -> V:
        key = msgspec.json.encode(argument)
        if (result := known.get(key)) is None:
            result = read(argument)
            if len(known) >= REMEMBERED_READINGS:
                known.clear()
            if len(key) <= REMEMBERED_READING_BYTES:
                known[key] = result
        return result

    return remembering


class _Map(dict[str, Any]):
    __slots__ = ("__weakref__",)


_maps: WeakValueDictionary[int, _Map] = WeakValueDictionary()
"""By hash. A map goes once no pod or recent reading has it: every rollout brings new labels."""


def shared_map(mapping: dict[str, V]) -> dict[str, V]:
    digest = hash(tuple(mapping.items()))
    known = _maps.get(digest)
    if known is None or known != mapping:
        known = _maps[digest] = _Map(zip(map(shared, mapping), mapping.values(), strict=True))
    return known

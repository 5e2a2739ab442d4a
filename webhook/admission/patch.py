"""JSON patches, made by comparing the few fields that change and never the whole object."""

from collections.abc import Mapping
from typing import Any

import jsonpatch
import msgspec


def diff(before: Mapping[str, Any], after: Mapping[str, Any]) -> bytes:
    # With optimization on, two equal values would become a `move`.
    operations = jsonpatch.JsonPatch.from_diff(before, after, optimization=False).patch
    return msgspec.json.encode(sorted(operations, key=lambda operation: operation["path"]))


def present(**fields: object) -> dict[str, object]:
    """`add` overwrites a null and creates an absent key alike, so a null is left out."""
    return {name: value for name, value in fields.items() if value is not None}


def rank_fields(class_name: str | None, priority: int | None, policy: str | None) -> dict[str, object]:
    """The three fields, as they are spelled in a pod's spec."""
    return present(priorityClassName=class_name or None, priority=priority, preemptionPolicy=policy)

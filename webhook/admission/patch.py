"""JSON patches, made by comparing the few fields that change and never the whole object."""

from collections.abc import Mapping
from typing import Any

import jsonpatch
import msgspec

from webhook.model import names


def diff(before: Mapping[str, Any], after: Mapping[str, Any]) -> bytes:
    # With optimization on, two equal values would become a `move`.
    operations = jsonpatch.JsonPatch.from_diff(before, after, optimization=False).patch
    return msgspec.json.encode(sorted(operations, key=lambda operation: operation["path"]))


def present(**fields: object) -> dict[str, object]:
    """`add` overwrites a null and creates an absent key alike, so a null is left out."""
    return {name: value for name, value in fields.items() if value is not None}


def reason_change(has_annotations: bool, reason: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """`metadata` before and after. An earlier reason is simply overwritten, so it is never an input."""
    return {"annotations": {}} if has_annotations else {}, {"annotations": {names.REASON: reason}}

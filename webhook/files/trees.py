"""What is done to an object that was written by hand, once it is decoded into dicts and lists."""

from collections.abc import Iterator
from typing import Any

from webhook.model.names import INT32_MAX
from webhook.model.text import KeyPath

_MAPS_OF_TEXT = frozenset({"labels", "annotations", "nodeSelector", "matchLabels"})


def tidied(value: Any) -> Any:
    """To Kubernetes a null is an absent key, and 1e+06, as Helm writes it, is a whole number."""
    if isinstance(value, float) and value.is_integer() and abs(value) <= INT32_MAX:
        return int(value)
    if isinstance(value, dict):
        return {key: tidied(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [tidied(each) for each in value if each is not None]
    return value


def unquoted_text(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, float]]:
    """Labels and the like that YAML read as numbers or booleans. msgspec's errors hide a map's key."""
    if isinstance(value, dict | list):
        for step, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from unquoted_text(each, (*path, step))
    elif isinstance(value, int | float) and len(path) > 1 and path[-2] in _MAPS_OF_TEXT:
        yield path, value

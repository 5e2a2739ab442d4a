"""Turns a decoder's complaint about an object into the key at fault and what to do about it."""

import re
from typing import Any, NamedTuple

from webhook.model.names import INT32_MAX
from webhook.model.text import KeyPath, needs_quotes, quoted

# A part that is decoded on its own, such as spec.nodeSelector, comes before the message.
_COMPLAINT = re.compile(r"(?:(spec\.\w+): )?(.*?)(?: - at `\$(.*)`)?", re.DOTALL)
_STEP = re.compile(r"\[(\d+|\.\.\.)\]|\.?([^.\[]+)")
_WRONG_TYPE = re.compile(r"Expected `(\w+)[^`]*`, got `(\w+)`")
_TYPES = {"bool": bool, "int": int, "float": float, "str": str, "object": dict, "array": list}
_IN_WORDS = {"bool": "true or false", "int": "a number", "str": "text", "object": "a map", "array": "a list"}


class Flaw(NamedTuple):
    path: KeyPath
    problem: str
    mistyped: bool = False
    """The value is of the wrong type, which the API server allows only where it has no schema."""


def tidied(value: Any) -> Any:
    """To Kubernetes a null is an absent key, and 1e+06, as Helm writes it, is a whole number."""
    if isinstance(value, float) and value.is_integer() and abs(value) <= INT32_MAX:
        return int(value)
    if isinstance(value, dict):
        return {key: tidied(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [tidied(each) for each in value if each is not None]
    return value


def find_flaw(tree: Any, complaint: str, within: KeyPath = ()) -> Flaw:
    form = _COMPLAINT.fullmatch(complaint)
    part, problem, place = form.groups("") if form else ("", complaint, "")
    wrong = _WRONG_TYPE.fullmatch(problem)
    found = _TYPES.get(wrong[2]) if wrong else None
    steps = [int(index) if index.isdigit() else index or key for index, key in _STEP.findall(part + place)]
    path, value = _follow(tree, [*within, *steps], found)
    if wrong is None:
        return Flaw(path, problem)
    if wrong[1] == "str" and isinstance(value, int | float):
        return Flaw(path, needs_quotes(value), mistyped=True)
    return Flaw(
        path, f"expected {_IN_WORDS.get(wrong[1], wrong[1])}, but found {quoted(value)}", mistyped=True
    )


def _follow(value: Any, steps: list[str | int], found: type | None) -> tuple[KeyPath, Any]:
    path: list[str | int] = []
    while steps:
        step = steps.pop(0)
        if isinstance(value, dict):
            # The decoder hides a map's key behind [...], and does not mark the dots in an annotation's.
            if step == "...":
                step = next((key for key, each in value.items() if type(each) is found), step)
            while step not in value and steps:
                step = f"{step}.{steps.pop(0)}"
        try:
            value = value[step]
        except (LookupError, TypeError):
            break
        path.append(step)
    return tuple(path), value

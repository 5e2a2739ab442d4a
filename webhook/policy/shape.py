"""Checks a policy's keys and types against the schema, so that each error can say what to write instead."""

from collections.abc import Iterator
from typing import Any

from msgspec import inspect

from webhook.model.duration import parse_duration
from webhook.model.errors import Unreadable
from webhook.model.text import KeyPath, nearest, needs_quotes, quoted, spell
from webhook.policy.schema import DURATION, Policy, may_be_blank

_ROOT = inspect.type_info(Policy)
_WRAPPERS = {
    "apiVersion": "a policy is not a Kubernetes object; from a ConfigMap, take what is under policy.yaml",
    "policy": "from the chart's values, take only what is under this key",
}


class Mistake(Exception):
    def __init__(self, path: KeyPath, problem: str) -> None:
        super().__init__(f"{spell(path)}: {problem}" if path else problem)
        self.path = path


def checked(value: Any, wanted: inspect.Type = _ROOT, path: KeyPath = ()) -> Any:
    """`value` with its blank sections left out, ready for `msgspec.convert`. Raises `Mistake`."""
    if value is None:
        raise Mistake(path, "it has no value; give it one, or remove it")
    match wanted:
        case inspect.Metadata(extra_json_schema={"description": DURATION.description}):
            return _duration(value, path)
        case inspect.Metadata(type=inner) | inspect.UnionType(types=(inner, inspect.NoneType())):
            return checked(value, inner, path)
        case inspect.StructType():
            return _section(_as_map(value, path), wanted, path)
        case inspect.DictType(value_type=inner):
            return {key: checked(each, inner, (*path, key)) for key, each in _as_map(value, path).items()}
        case inspect.CollectionType(item_type=inner):
            if not isinstance(value, list):
                raise _expected(path, "a list, as in [a, b] or with - before each entry", value)
            return [checked(each, inner, (*path, position)) for position, each in enumerate(value)]
        case inspect.LiteralType(values=choices) if value not in choices:
            raise Mistake(
                path, f"{quoted(value)} is not valid; {_choose(str(value), list(map(str, choices)))}"
            )
        case inspect.BoolType() if not isinstance(value, bool):
            raise _expected(path, "true or false, without quotes", value)
        case inspect.IntType():
            return _whole_number(value, wanted, path)
        case inspect.StrType() if isinstance(value, int | float):
            raise Mistake(path, needs_quotes(value))
        case inspect.StrType() if not isinstance(value, str):
            raise _expected(path, "text", value)
    return value


def _expected(path: KeyPath, wanted: str, value: object) -> Mistake:
    return Mistake(path, f"expected {wanted}, but found {quoted(value)}")


def _as_map(value: Any, path: KeyPath) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _expected(path, "a map of `key: value` lines", value)
    return value


def _section(given: dict[str, Any], wanted: inspect.StructType, path: KeyPath) -> dict[str, Any]:
    fields = {field.encode_name: field for field in wanted.fields}
    for key in given:
        if key not in fields:
            raise Mistake((*path, key), f"unknown key; {_key_advice(key, list(fields))}")
    for key, field in fields.items():
        if field.required and key not in given:
            raise Mistake(path, f"the key {key} is missing")
    return {
        key: checked(value, fields[key].type, (*path, key))
        for key, value in given.items()
        if value is not None or not may_be_blank(wanted.cls.__name__, key)
    }


def _key_advice(key: str, valid: list[str]) -> str:
    homes = [home for name, home in _keys(_ROOT, "") if name == key]
    if not homes:
        return _WRAPPERS.get(key) or _choose(key, valid)
    places = " or ".join(f"under {home}" if home else "at the top level" for home in homes)
    return f"it belongs {places}. Here, {_choose(key, valid)}"


def _keys(wanted: inspect.Type, home: str) -> Iterator[tuple[str, str]]:
    match wanted:
        case inspect.Metadata(type=inner):
            yield from _keys(inner, home)
        case inspect.CollectionType(item_type=inner):
            yield from _keys(inner, f"{home}[]")
        case inspect.StructType(fields=fields):
            for field in fields:
                yield field.encode_name, home
                yield from _keys(field.type, f"{home}.{field.encode_name}".removeprefix("."))


def _choose(given: str, valid: list[str]) -> str:
    close = nearest(given, valid)
    return f"did you mean {close}?" if close else f"use one of {', '.join(valid)}"


def _whole_number(value: Any, wanted: inspect.IntType, path: KeyPath) -> int:
    # Helm writes a large whole number as 2e+09.
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, str) and value.lstrip("+-").startswith("0") and value != "0":
        raise Mistake(path, f"{quoted(value)} is octal to some YAML readers; drop the leading zero")
    if type(value) is not int:
        raise _expected(path, "a whole number in plain digits, without quotes", value)
    if (wanted.ge is not None and value < wanted.ge) or (wanted.le is not None and value > wanted.le):
        raise _expected(path, f"a number from {wanted.ge} to {wanted.le}", value)
    return value


def _duration(value: Any, path: KeyPath) -> str:
    if type(value) is int and value == 0:
        return "0s"
    if type(value) in (int, float):
        raise Mistake(path, f"{value} has no unit; write {value}s for seconds or {value}m for minutes")
    try:
        parse_duration(value if isinstance(value, str) else "")
    except Unreadable:
        raise _expected(path, "a duration such as 90s, 10m or 1h30m (a day is 24h)", value) from None
    return str(value)

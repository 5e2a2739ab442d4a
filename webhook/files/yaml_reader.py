"""YAML as kubectl reads it, for policies, manifests and snapshots.

libyaml parses; values are built here from its events. PyYAML's own loader would disagree with kubectl
(`22:30`, `1e3`, `n`), let the last of two keys win unseen, and put no bound on aliases or nesting.
"""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import yaml

from webhook.model.text import KeyPath, Misread, line_at, quoted

MAX_DEPTH = 200
"""Large CRDs reach about 50. The JSON encoder and decoder give up near 1,000."""
ALIAS_BYTES = 4 << 20
ALIAS_GROWTH = 10
"""Aliases may add `ALIAS_BYTES`, and this many times the file's own size."""
_NODE_BYTES = 16

_CORE_TAG = "tag:yaml.org,2002:"
_TYPED_TAGS = {f"{_CORE_TAG}{name}" for name in ("int", "float", "bool", "null")}
_WORDS = {
    spelling: value
    for value, words in ((True, "y yes on true"), (False, "n no off false"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_OCTAL = re.compile(r"[-+]?0[0-9]+")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 64
_HELM_HINT = "if this is a Helm template, render it with `helm template` first"
_NO_BREAK = "\N{NO-BREAK SPACE}"
_NO_BREAK_HINT = "there is a no-break space here, as web pages leave; retype the spaces"
_HINTS = {
    b"```": "remove the Markdown fence",
    b"\t": "indent with spaces, not tabs",
    b"{{": _HELM_HINT,
    _NO_BREAK.encode(): _NO_BREAK_HINT,
}


@lru_cache(maxsize=4096)
def _unquoted(text: str, strict: bool) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > _LONGEST_NUMBER or not text.isascii():
        return text
    digits = text.replace("_", "")
    octal = _OCTAL.fullmatch(digits)
    if octal and strict:
        return text
    try:
        return int(digits, 8 if octal else 0)
    except ValueError:
        return float(digits) if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else text


@dataclass(slots=True)
class _Anchored:
    value: Any
    size: int
    height: int


class _Builder:
    def __init__(self, content: bytes, strict: bool, pack: Callable[[Any], Any] | None) -> None:
        self.next_event: Callable[[], Any] = yaml.CSafeLoader(content).get_event
        self._strict, self._pack = strict, pack
        self._anchors: dict[str, _Anchored] = {}
        self._allowance = ALIAS_BYTES + ALIAS_GROWTH * len(content)
        self._size = self._deepest = 0

    def value(self, event: Any, depth: int = 0, packed: bool = False) -> Any:
        if event.anchor is None:
            return self._node(event, depth, packed)
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        size, deepest, self._deepest = self._size, self._deepest, depth
        value = self._node(event, depth, packed=False)
        self._anchors[event.anchor] = _Anchored(value, self._size - size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _node(self, event: Any, depth: int, packed: bool) -> Any:
        tag = event.tag
        if tag is not None and self._strict and not tag.startswith(_CORE_TAG):
            raise _at(event, f"YAML reads {quoted(tag)} as a tag; put the value in quotes")
        if type(event) is yaml.ScalarEvent:
            text = event.value
            self._size += _NODE_BYTES + len(text)
            if _NO_BREAK in text and not event.style and (text[0] == _NO_BREAK or f":{_NO_BREAK}" in text):
                raise _at(event, _NO_BREAK_HINT)
            typed = not event.style if tag is None else tag in _TYPED_TAGS
            return _unquoted(text, self._strict) if typed else text
        self._size += _NODE_BYTES
        self._reach(depth + 1, event)
        if type(event) is yaml.MappingStartEvent:
            return self._mapping(depth + 1)
        items = []
        while type(event := self.next_event()) is not yaml.SequenceEndEvent:
            item = self.value(event, depth + 1)
            items.append(self._pack(item) if packed and self._pack else item)
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self.next_event()) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise _at(event, f"a key must be plain text; {_HELM_HINT}")
            key = event.value
            self._size += len(key)
            if _NO_BREAK in key and not event.style:
                raise _at(event, _NO_BREAK_HINT)
            # Charts often repeat a label, and kubectl takes the last. At the top, two files ran together.
            if key in own and (self._strict or depth == 1):
                fix = "keep one" if self._strict else "is a line with --- missing between two objects?"
                raise _at(event, f"the key {quoted(key)} appears twice; {fix}")
            value = self.value(self.next_event(), depth, packed=depth == 1 and key == "items")
            if key == "<<" and not event.style:
                for source in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise _at(event, "<< takes a map or a list of maps")
                    merged |= source
            else:
                own[key] = value
        return merged | own if merged else own

    def _alias(self, event: Any, depth: int) -> Any:
        anchored = self._anchors.get(event.anchor)
        if anchored is None:
            raise _at(
                event, f"the alias {quoted('*' + event.anchor)} follows no finished anchor of that name"
            )
        self._size += anchored.size
        self._allowance -= anchored.size
        if self._allowance < 0:
            raise _at(event, f"aliases expand the file to over {ALIAS_GROWTH} times its size")
        self._reach(depth + anchored.height, event)
        return anchored.value

    def _reach(self, depth: int, event: Any) -> None:
        if depth > self._deepest:
            self._deepest = depth
            if depth > MAX_DEPTH:
                raise _at(event, f"it is nested more than {MAX_DEPTH} deep")


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _at(event: Any, problem: str) -> Misread:
    return Misread(_line(event), problem)


def read_yaml(
    content: bytes, *, strict: bool = False, pack: Callable[[Any], Any] | None = None
) -> Iterator[Any]:
    """Each document of UTF-8 text; an empty one is None. Raises `Misread`.

    `strict` refuses any repeated key or unknown tag, and leaves `010` as text where kubectl would read 8.
    `pack` replaces each of a document's `items` once it is read, so that a long list is never held as trees.
    """
    builder = _Builder(content, strict, pack)
    try:
        while (event := builder.next_event()) is not None:
            if type(event) is yaml.DocumentStartEvent:
                yield builder.value(builder.next_event())
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(content, error) from None
    except yaml.reader.ReaderError as error:
        raise Misread(line_at(content, error.position), f"{error.reason}; save it as UTF-8 text") from None


def _syntax_error(content: bytes, error: yaml.MarkedYAMLError) -> Misread:
    line = error.problem_mark.line if error.problem_mark else 0
    problem = f"not valid YAML: {error.problem}"
    if error.context_mark and error.context_mark.line != line:
        problem += f" {error.context} that starts on line {error.context_mark.line + 1}"
    text = b"".join(content.split(b"\n", line + 1)[line : line + 1])
    return Misread(line + 1, "; ".join([problem, *(hint for sign, hint in _HINTS.items() if sign in text)]))


def line_of(content: bytes, document: int, path: KeyPath) -> int:
    """The line of a value, or of the nearest that holds it. This reads the file again: it is for errors."""
    next_event: Callable[[], Any] = yaml.CSafeLoader(content).get_event
    for _ in range(document + 1):
        while type(next_event()) is not yaml.DocumentStartEvent:
            pass
    event = next_event()
    line = _line(event)
    for step in path:
        if not isinstance(event, yaml.CollectionStartEvent):
            break
        in_map, position = type(event) is yaml.MappingStartEvent, 0
        while not isinstance(first := next_event(), yaml.CollectionEndEvent):
            event = next_event() if in_map else first
            if (first.value if in_map else position) == step:
                line = _line(first)
                break
            _skip(event, next_event)
            position += 1
        else:
            break
    return line


def _skip(event: Any, next_event: Callable[[], Any]) -> None:
    depth = int(isinstance(event, yaml.CollectionStartEvent))
    while depth:
        event = next_event()
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)

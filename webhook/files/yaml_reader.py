"""YAML as kubectl reads it, for policies, manifests and snapshots.

Left to itself, PyYAML disagrees with kubectl on unquoted values (`22:30`, `1e3`, `n`), lets the last of two
keys win unseen, and puts no bound on aliases or nesting.
"""

import math
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode
from yaml.composer import Composer

from webhook.model.text import KeyPath, Misread, line_at, quoted

MAX_DEPTH = 200
"""Large CRDs reach about 50. The JSON encoder and decoder give up near 1,000."""
ALIAS_BYTES = 4 << 20
ALIAS_GROWTH = 10
"""Aliases may add `ALIAS_BYTES`, and this many times the file's own size."""
_NODE_BYTES = 16

_CORE = "tag:yaml.org,2002:"
_TEXT, _MERGE, _UNQUOTED, _PACKED = (f"{_CORE}{name}" for name in ("str", "merge", "unquoted", "packed"))
_TYPED_TAGS = {_UNQUOTED, *(f"{_CORE}{name}" for name in ("int", "float", "bool", "null"))}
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


Warn = Callable[[str], None]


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


def _at(place: Any, problem: str) -> Misread:
    return Misread(place.start_mark.line + 1, problem)


class _Loader(Composer, yaml.CSafeLoader):
    """libyaml's parser under PyYAML's Python composer: the C one overflows the stack on deep nesting."""

    unpacked: object = None
    """The position of one item to leave as it is."""
    yaml_constructors = {}  # noqa: RUF012 (PyYAML's registry, which `_construct` replaces)

    def __init__(self, content: bytes, strict: bool, pack: Callable[[Any], Any] | None, warn: Warn | None):
        yaml.CSafeLoader.__init__(self, content)
        Composer.__init__(self)
        self._strict, self._pack, self._warn = strict, pack, warn
        self._allowance = ALIAS_BYTES + ALIAS_GROWTH * len(content)
        self._path: list[Any] = []

    def resolve(self, kind: type[Node], value: Any, implicit: Any) -> Any:
        if kind is not ScalarNode:
            return self.DEFAULT_MAPPING_TAG if kind is MappingNode else self.DEFAULT_SEQUENCE_TAG
        return _UNQUOTED if implicit[0] else _TEXT

    def compose_node(self, parent: Node | None, index: Any) -> Any:
        event: Any = self.peek_event()
        is_alias = isinstance(event, yaml.AliasEvent)
        if not is_alias:
            self.anchors.pop(event.anchor, None)  # kubectl lets an anchor be defined again
        self._path.append(index)
        self._check_depth(len(self._path), event)
        node: Any = super().compose_node(parent, index)
        if is_alias:
            self._count_expansion(node, len(self._path), event)
        elif isinstance(node, MappingNode):
            self._check_keys(node)
        if self._pack and self._is_item() and index != self.unpacked:
            node = ScalarNode(
                _PACKED, self._pack(self.construct_document(node)), node.start_mark, node.end_mark
            )
        self._path.pop()
        return node

    def _is_item(self) -> bool:
        return len(self._path) == 3 and type(self._path[2]) is int and _is_key(self._path[1], "items")

    def _check_depth(self, depth: int, event: Any) -> None:
        if depth > MAX_DEPTH:
            raise _at(event, f"it is nested more than {MAX_DEPTH} deep")

    def _count_expansion(self, node: Node, depth: int, alias: Any) -> None:
        if node.end_mark is None:
            raise _at(
                alias, f"the alias {quoted('*' + alias.anchor)} follows no finished anchor of that name"
            )
        self._check_depth(depth, alias)
        self._allowance -= _NODE_BYTES + (len(node.value) if isinstance(node, ScalarNode) else 0)
        if self._allowance < 0:
            raise _at(alias, f"aliases expand the file to over {ALIAS_GROWTH} times its size")
        if not isinstance(node, ScalarNode):
            for child in node.value if isinstance(node, SequenceNode) else chain(*node.value):
                self._count_expansion(child, depth + 1, alias)

    def _check_keys(self, mapping: MappingNode) -> None:
        """Also makes each key text, as it is in JSON."""
        seen = set()
        for position, (key, value) in enumerate(mapping.value):
            if not isinstance(key, ScalarNode):
                raise _at(key, f"a key must be plain text; {_HELM_HINT}")
            if _NO_BREAK in key.value and not key.style:
                raise _at(key, _NO_BREAK_HINT)
            tag = _MERGE if (key.tag, key.value) == (_UNQUOTED, "<<") else _TEXT
            mapping.value[position] = ScalarNode(tag, key.value, key.start_mark, key.end_mark), value
            # Charts often repeat a label, and kubectl takes the last. At the top, two files ran together.
            if key.value in seen and tag != _MERGE and (self._strict or len(self._path) == 1):
                fix = "keep one" if self._strict else "is a line with --- missing between two objects?"
                repeated = _at(key, f"the key {quoted(key.value)} appears twice; {fix}")
                if self._warn is None:
                    raise repeated
                self._warn(f"{repeated} The last one counts, as in kubectl")
            seen.add(key.value)

    def _construct(self, node: Node) -> Any:
        if self._strict and not node.tag.startswith(_CORE):
            raise _at(node, f"YAML reads {quoted(node.tag)} as a tag; put the value in quotes")
        if isinstance(node, MappingNode):
            return self.construct_yaml_map(node)
        if isinstance(node, SequenceNode):
            return self.construct_yaml_seq(node)
        if node.tag == _UNQUOTED and (node.value.startswith(_NO_BREAK) or f":{_NO_BREAK}" in node.value):
            raise _at(node, _NO_BREAK_HINT)
        return _unquoted(node.value, self._strict) if node.tag in _TYPED_TAGS else node.value

    yaml_constructors[None] = _construct


def _is_key(node: object, text: object) -> bool:
    return isinstance(node, ScalarNode) and node.value == text


def read_yaml(
    content: bytes,
    *,
    strict: bool = False,
    pack: Callable[[Any], Any] | None = None,
    warn: Warn | None = None,
) -> Iterator[Any]:
    """Each document of UTF-8 text; an empty one is None. Raises `Misread`.

    `strict` refuses any repeated key or unknown tag, and leaves `010` as text where kubectl would read 8.
    `pack` replaces each of a document's `items` once it is read, so that a long list is never held as trees.
    With `warn`, a key that is repeated at the top of a document is no error.
    """
    loader = _Loader(content, strict, pack, warn)
    try:
        while loader.check_node():
            yield loader.get_data()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(content, error) from None
    except yaml.reader.ReaderError as error:
        raise Misread(line_at(content, error.position), f"{error.reason}; save it as UTF-8 text") from None


def _syntax_error(content: bytes, error: yaml.MarkedYAMLError) -> Misread:
    line = error.problem_mark.line if error.problem_mark else 0
    problem = f"not valid YAML{' or JSON' * content.lstrip().startswith(b'{')}: {error.problem}"
    if error.context_mark and error.context_mark.line != line:
        problem += f" {error.context} that starts on line {error.context_mark.line + 1}"
    # A key that the parser did not see as one shows only on the next line.
    text = b"".join(content.split(b"\n", line + 1)[max(line - 1, 0) : line + 1])
    return Misread(line + 1, "; ".join([problem, *(hint for sign, hint in _HINTS.items() if sign in text)]))


def line_of(content: bytes, document: int, path: KeyPath) -> int:
    """The line of a value, or of the nearest that holds it. This reads the file again: it is for errors."""
    loader = _Loader(content, strict=False, pack=lambda _item: "", warn=lambda _text: None)
    loader.unpacked = path[1] if len(path) > 1 else None
    node: Any
    place: Any
    for _ in range(document + 1):
        loader.check_node()
        place = node = loader.get_node()
    for step in path:
        if isinstance(node, MappingNode):
            place, node = {key.value: (key, value) for key, value in node.value}.get(step, (place, None))
        elif isinstance(node, SequenceNode) and isinstance(step, int) and step < len(node.value):
            place = node = node.value[step]
    return int(place.start_mark.line) + 1

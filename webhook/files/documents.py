"""Kubernetes objects from files: YAML or JSON, alone, in streams or in Lists.

Objects stay as JSON text until someone asks for one, so a large List costs little more than its bytes.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from operator import getitem
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
from msgspec import Raw

from webhook.cluster.nesting import decode_any_depth
from webhook.files.trees import tidied, unquoted_text
from webhook.files.yaml_reader import Warn, line_of, read_yaml
from webhook.model.errors import Unreadable
from webhook.model.kinds import Json
from webhook.model.meta import Wire
from webhook.model.text import KeyPath, as_utf8, needs_quotes, quoted, spell

MAX_FILE_BYTES = 4 << 30
"""About twice what kubectl prints for the 150,000 pods that Kubernetes supports."""
MAX_LOOSE_JSON_BYTES = 8 << 20
"""Up to this size, what is not quite JSON is read as YAML, which allows comments and names a bad line."""
_CHUNK_BYTES = 1 << 20

_JSON_START = re.compile(rb'\s*(?:\[\s*)?\{\s*"')
_KIND = re.compile(r"[A-Za-z0-9-]+")
# No JSON string holds this, since a quote that ends a string is never followed by a letter.
_BETWEEN_OBJECTS = re.compile(rb'\}(?=\s*+\{\s*+"\w)')

T = TypeVar("T")


class InvalidFile(Exception):
    """A file that cannot be read. The message names it and, in YAML, the line."""


class NotObjects(InvalidFile):
    """A file that holds something other than Kubernetes objects."""


class _Head(Wire):
    """What tells an object from a List."""

    api_version: Any = None
    kind: Any = None
    items: Raw = Raw()


_read_head = msgspec.json.Decoder(_Head).decode
_read_items = msgspec.json.Decoder(list[Raw] | None).decode


@dataclass(frozen=True, slots=True)
class _Source:
    """One YAML document or JSON value of a file."""

    name: str
    line: Callable[[KeyPath], int] | None = None


@dataclass(slots=True)
class Document:
    """One object. Its kind is empty if it is no Kubernetes object at all."""

    api_version: str
    kind: str
    body: Json
    source: _Source
    path: KeyPath

    @property
    def file(self) -> str:
        return self.source.name

    def read(self, reader: Callable[[Json], T]) -> T:
        """Only an object that needs tidying pays for it. Raises `Unreadable`."""
        try:
            return reader(self.body)
        except Unreadable:
            self.body = msgspec.json.encode(self.tree())
            return reader(self.body)

    def tree(self) -> Any:
        """The whole object, tidied."""
        try:
            return tidied(msgspec.json.decode(self.body))
        except (msgspec.DecodeError, UnicodeError) as error:
            raise self.error(str(error)) from None
        except RecursionError:
            raise self.error("it is nested too deeply") from None

    def error(self, problem: str, path: KeyPath = ()) -> InvalidFile:
        line = f"line {self.source.line((*self.path, *path))}" if self.source.line else ""
        return InvalidFile(": ".join(filter(None, (self.file, line, self._title(), spell(path), problem))))

    def unreadable(self, error: Exception, within: KeyPath = ()) -> InvalidFile:
        """`within` leads to the part that was being read."""
        for path, value in unquoted_text(reduce(getitem, within, self.tree()), within):
            return self.error(needs_quotes(value), path)
        return self.error(str(error), within)

    def not_an_object(self) -> NotObjects:
        tree = self.tree()
        path: KeyPath = ()
        if not isinstance(tree, dict):
            problem = f"expected a Kubernetes object, but found {quoted(tree)}"
        elif "kind" in tree and "apiVersion" in tree:
            problem, path = f"{quoted(tree['kind'])} of {quoted(tree['apiVersion'])} is not a kind", ("kind",)
        else:
            cut_short = "; is the file cut short?" if "items" in tree else ""
            problem = f"expected a Kubernetes object, with apiVersion and kind{cut_short}"
        return NotObjects(str(self.error(problem, path)))

    def _title(self) -> str:
        try:
            name = msgspec.json.decode(self.body)["metadata"]["name"]
            return self.kind if name is None else f"{self.kind} {quoted(name)}".strip()
        except (ValueError, LookupError, TypeError, RecursionError):
            return self.kind


def read_file(path: Path, warn: Warn | None = None) -> Iterator[Document]:
    try:
        with path.open("rb") as stream:
            return read_stream(stream, str(path), warn)
    except OSError as error:
        raise InvalidFile(f"{path}: {error.strerror}") from None


def read_stream(
    stream: BinaryIO, name: str, warn: Warn | None = None, limit: int = MAX_FILE_BYTES
) -> Iterator[Document]:
    # A regular file comes in one piece, which is then not copied; a pipe comes in many.
    wanted = stream.seek(0, os.SEEK_END) if stream.seekable() and stream.tell() == 0 else 0
    if wanted:
        stream.seek(0)
    chunks: list[bytes] = []
    size = 0
    while size + wanted <= limit:
        if not (chunk := stream.read(wanted or _CHUNK_BYTES)):
            return read_documents(b"".join(chunks), name, warn)
        chunks.append(chunk)
        size, wanted = size + len(chunk), 0
    raise InvalidFile(f"{name}: it is larger than {limit >> 30} GiB, the limit for a file")


def read_documents(content: bytes, name: str, warn: Warn | None = None) -> Iterator[Document]:
    """Raises `InvalidFile`. With `warn`, a key that is repeated at the top of an object is no error."""
    try:
        content = as_utf8(content)
        as_json = [(value, _Source(name)) for value in decode_any_depth(_json_values, content)]
        for body, source in as_json or _yaml_values(content, name, warn):
            yield from _flatten(body, source, ())
    except (Unreadable, msgspec.DecodeError) as error:
        raise NotObjects(f"{name}: {error}") from None
    except UnicodeError:
        raise NotObjects(f"{name}: it is not UTF-8 text") from None
    except RecursionError:
        raise InvalidFile(f"{name}: it is nested too deeply") from None


def _yaml_values(content: bytes, name: str, warn: Warn | None) -> Iterator[tuple[Json, _Source]]:
    values = read_yaml(
        content,
        pack=lambda item: Raw(msgspec.json.encode(item)),
        warn=warn and (lambda problem: warn(f"{name}: {problem}")),
    )
    for number, value in enumerate(values):
        if value is not None:
            yield msgspec.json.encode(value), _Source(name, partial(line_of, content, number))


def _json_values(content: bytes) -> list[Raw]:
    """One value, or several objects in a row as `jq` and `>>` leave them. Nothing if the file is YAML."""
    if not _JSON_START.match(content):
        return []
    with suppress(msgspec.DecodeError):
        return [msgspec.json.decode(content, type=Raw)]
    edges = [0, *(match.end() for match in _BETWEEN_OBJECTS.finditer(content)), len(content)]
    try:
        return [
            msgspec.json.decode(memoryview(content)[start:end], type=Raw) for start, end in pairwise(edges)
        ]
    except msgspec.DecodeError:
        if len(content) > MAX_LOOSE_JSON_BYTES and b"\n---" not in content:
            raise
        return []


def _flatten(body: Json, source: _Source, path: KeyPath, listed: _Head | None = None) -> Iterator[Document]:
    try:
        head = _read_head(body)
    except msgspec.ValidationError:
        head = _Head()
    kind, api_version = head.kind, head.api_version
    if kind is None and listed is not None:
        # Only kubectl gives the items of a PodList a kind; the API server does not.
        kind, api_version = listed.kind.removesuffix("List"), listed.api_version
    if not (isinstance(kind, str) and isinstance(api_version, str) and _KIND.fullmatch(kind)):
        kind = api_version = ""
    is_list = kind.endswith("List") or (head.kind is None and head.api_version is None)
    items, within = (head.items, (*path, "items")) if head.items else (body, path)
    try:
        children = _read_items(items) if is_list else None
    except msgspec.ValidationError:
        is_list = False
    if not is_list:
        yield Document(api_version, kind, body, source, path)
        return
    for position, item in enumerate(children or ()):
        yield from _flatten(item, source, (*within, position), head if kind else None)

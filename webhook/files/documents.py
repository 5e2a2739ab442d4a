"""Kubernetes objects from files: YAML or JSON, alone, in streams or in Lists.

Objects stay as JSON text until someone asks for one, so a large List costs little more than its bytes.
"""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
from msgspec import Raw

from webhook.cluster.nesting import decode_any_depth
from webhook.files.flaws import find_flaw, tidied
from webhook.files.yaml_reader import line_of, read_yaml
from webhook.model.errors import Unreadable
from webhook.model.kinds import Json
from webhook.model.meta import Wire
from webhook.model.text import KeyPath, Misread, as_utf8, line_at, quoted, spell

MAX_FILE_BYTES = 4 << 30
"""About twice what kubectl prints for the 150,000 pods that Kubernetes supports."""
_CHUNK_BYTES = 1 << 20

_JSON_START = re.compile(rb'\s*(?:\[\s*)?\{\s*"')
_KIND = re.compile(r"[A-Za-z0-9-]+")
_JSON_OFFSET = re.compile(r" \(byte (\d+)\)")

T = TypeVar("T")


class InvalidFile(Exception):
    """The message names the file and, where there is one, the line."""


class _Head(Wire):
    api_version: Any = None
    kind: Any = None
    items: Raw = Raw()


_read_head = msgspec.json.Decoder(_Head).decode
_read_items = msgspec.json.Decoder(list[Raw] | None).decode


@dataclass(frozen=True, slots=True)
class _Source:
    name: str
    line: Callable[[KeyPath], int]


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
        where = f"{self.file}: line {self.source.line((*self.path, *path))}"
        return InvalidFile(": ".join(filter(None, (where, self._title(), spell(path), problem))))

    def unreadable(self, error: Unreadable, within: KeyPath = ()) -> InvalidFile:
        """`within` leads to the part that was being read."""
        flaw = find_flaw(self.tree(), str(error), within)
        return self.error(flaw.problem, flaw.path)

    def not_an_object(self) -> InvalidFile:
        tree = self.tree()
        if not isinstance(tree, dict):
            return self.error(f"expected a Kubernetes object, but found {quoted(tree)}")
        if "kind" in tree and "apiVersion" in tree:
            return self.error(
                f"{quoted(tree['kind'])} of {quoted(tree['apiVersion'])} is not a kind", ("kind",)
            )
        cut_short = "; is the file cut short?" if "items" in tree else ""
        return self.error(f"expected a Kubernetes object, with apiVersion and kind{cut_short}")

    def _title(self) -> str:
        try:
            name = msgspec.json.decode(self.body)["metadata"]["name"]
            return self.kind if name is None else f"{self.kind} {quoted(name)}".strip()
        except (ValueError, LookupError, TypeError, RecursionError):
            return self.kind


def read_file(path: Path) -> Iterator[Document]:
    try:
        with path.open("rb") as stream:
            return read_stream(stream, str(path))
    except OSError as error:
        raise InvalidFile(f"{path}: {error.strerror}") from None


def read_stream(stream: BinaryIO, name: str) -> Iterator[Document]:
    # A regular file comes in one piece, which is then not copied; a pipe comes in many.
    wanted = stream.seek(0, os.SEEK_END) if stream.seekable() and stream.tell() == 0 else 0
    if wanted:
        stream.seek(0)
    chunks: list[bytes] = []
    size = 0
    while size + wanted <= MAX_FILE_BYTES:
        if not (chunk := stream.read(wanted or _CHUNK_BYTES)):
            return read_documents(b"".join(chunks), name)
        chunks.append(chunk)
        size, wanted = size + len(chunk), 0
    raise InvalidFile(f"{name}: it is larger than {MAX_FILE_BYTES >> 30} GiB, the limit for a file")


def read_documents(content: bytes, name: str) -> Iterator[Document]:
    """Raises `InvalidFile`."""
    try:
        content = as_utf8(content)
        as_json = decode_any_depth(partial(_json_values, name=name), content)
        for body, source in as_json or _yaml_values(content, name):
            yield from _flatten(body, source, ())
    except Unreadable as error:
        raise InvalidFile(f"{name}: {error}") from None
    except UnicodeError:
        raise InvalidFile(f"{name}: it is not UTF-8 text") from None
    except RecursionError:
        raise InvalidFile(f"{name}: it is nested too deeply") from None


def _yaml_values(content: bytes, name: str) -> Iterator[tuple[Json, _Source]]:
    for number, value in enumerate(read_yaml(content, pack=lambda item: Raw(msgspec.json.encode(item)))):
        if value is not None:
            yield msgspec.json.encode(value), _Source(name, partial(line_of, content, number))


def _json_values(content: bytes, name: str) -> list[tuple[Json, _Source]]:
    """One value, or several in a row as `jq` and `>>` leave them. Nothing if the file is YAML."""
    values: list[tuple[Json, _Source]] = []
    start = 0
    while _JSON_START.match(content, start):
        end = _end_of_json(content, start)
        value = Raw(memoryview(content)[start:end])
        values.append((value, _Source(name, partial(_json_line, content, start, value))))
        start = end
    return values if start == len(content) else []


def _end_of_json(content: bytes, start: int) -> int:
    try:
        msgspec.json.decode(memoryview(content)[start:], type=Raw)
    except msgspec.DecodeError as error:
        stop = _JSON_OFFSET.search(str(error))
        offset = start + int(stop[1]) - 1 if stop else len(content) - 1
        if "trailing characters" not in str(error):
            raise Misread(line_at(content, offset + bool(stop)), _JSON_OFFSET.sub("", str(error))) from None
        return offset
    return len(content)


def _json_line(content: bytes, offset: int, value: Raw, path: KeyPath) -> int:
    """The decoder gives no positions, so each value on the path is looked for in the text."""
    for step in path:
        try:
            parts: Any = msgspec.json.decode(value, type=dict[str, Raw] | list[Raw])
            value = parts[step]
        except (ValueError, LookupError, TypeError):
            break
        if isinstance(step, str):
            offset = max(offset, content.find(msgspec.json.encode(step), offset))
        offset = max(offset, content.find(bytes(value), offset))
    return line_at(content, offset)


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

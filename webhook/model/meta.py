"""What every Kubernetes object has in common."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Generic, TypeVar, dataclass_transform

import msgspec

from webhook.model.errors import Unreadable
from webhook.model.names import INT32_MAX, INT32_MIN

Int32 = Annotated[int, msgspec.Meta(ge=INT32_MIN, le=INT32_MAX)]
Labels = Mapping[str, str]
Key = tuple[str, str]
"""Namespace (empty if the kind has none) and name."""

NO_LABELS: Labels = {}


# The decorator tells type checkers what msgspec does anyway: subclasses are frozen too.
@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Wire(msgspec.Struct, rename="camel", frozen=True, gc=False):
    """The fields podrank reads from a JSON object; the decoder skips the rest.

    Go writes an absent map, list or pointer as `null`, hence so many `| None`.
    """


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Record(msgspec.Struct, frozen=True, gc=False):
    """What podrank keeps of an object. Records never form cycles, so the collector need not visit them."""


class Ref(Wire, order=True):
    kind: str
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


class OwnerReference(Wire):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class Identity(Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class NoAnnotations(Wire):
    pass


A = TypeVar("A")


class Metadata(Wire, Generic[A]):
    """`A` declares the annotations worth reading: the others can be very large."""

    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    generation: int = 0
    labels: dict[str, str] | None = None
    annotations: A | None = None
    owner_references: tuple[OwnerReference, ...] | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None

    @property
    def namespace_or_default(self) -> str:
        return self.namespace or "default"


class Condition(Wire):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


T = TypeVar("T")


def decode_part(path: str, raw: msgspec.Raw, shape: type[T]) -> T | None:
    """Decodes a field that was left unparsed. None if it is absent or null."""
    if not raw or raw == _NULL:
        return None
    try:
        return _decoder(shape).decode(raw)  # type: ignore[arg-type, no-any-return]
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Unreadable(f"{path}: {error}") from None


_NULL = msgspec.Raw(b"null")
_decoder = cache(msgspec.json.Decoder)


def epoch(moment: datetime | None) -> float | None:
    if moment is None:
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def rfc3339(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"


_INTEGER = re.compile(r"[+-]?[0-9]{1,63}")


def parse_integer(text: str | None, bits: int) -> int | None:
    """Base 10 as Go reads it. Python's `int` would also take `1_000` and spaces."""
    if text is None or not _INTEGER.fullmatch(text):
        return None
    return number if -(1 << bits - 1) <= (number := int(text)) < 1 << bits - 1 else None


def parse_int32(text: str | None) -> int | None:
    return parse_integer(text, 32)

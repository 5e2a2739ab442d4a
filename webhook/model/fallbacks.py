"""The most cautious record for an object that cannot be read."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from webhook.model.budget import Budget
from webhook.model.errors import Unreadable
from webhook.model.group import UNKNOWN_MINIMUM, Dialect, PodGroup
from webhook.model.meta import Identity, Wire
from webhook.model.node import Node
from webhook.model.pod import Pod
from webhook.model.pod_json import NO_STATUS, Container, PodSpec, Requirements
from webhook.model.quantity import Quantity, Resources
from webhook.model.requests import effective_requests
from webhook.model.reservation import ObjectReference, Reservation
from webhook.model.selector import Selector
from webhook.model.volume import Claim

T = TypeVar("T")
Named = TypeVar("Named", Budget, Claim, PodGroup)


class NodeAndPhase(Wire):
    node_name: Any = None
    phase: Any = None
    current_owners: msgspec.Raw = msgspec.Raw()


class PartialObject(Wire):
    """An unreadable object in parts, so that an error in one does not hide where the object is."""

    metadata: Identity = Identity()
    spec: msgspec.Raw = msgspec.Raw()
    status: msgspec.Raw = msgspec.Raw()


class Amounts(Wire):
    """The part of a pod's spec that says how much it takes."""

    containers: tuple[Container, ...]
    init_containers: tuple[Container, ...] | None = None
    resources: Requirements | None = None
    overhead: dict[str, Quantity] | None = None


def in_place_of(fallback: Callable[[PartialObject, str], Named]) -> Callable[[Named, str], Named]:
    """For a record that was read, and is too large to keep."""
    return lambda record, why: fallback(
        PartialObject(Identity(record.name, record.namespace, record.uid)), why
    )


def _requests(spec: msgspec.Raw) -> Resources:
    """Empty if even these cannot be read: any pod takes at least a slot."""
    try:
        amounts = msgspec.json.decode(spec, type=Amounts)
        return effective_requests(PodSpec(**msgspec.structs.asdict(amounts)), NO_STATUS)
    except (msgspec.DecodeError, UnicodeError, RecursionError, Unreadable):
        return {}


def _or_empty(part: msgspec.Raw, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(part, type=shape)
    except (msgspec.DecodeError, RecursionError):
        return shape()


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""


def pod(parts: PartialObject, parse_error: str) -> Pod:
    spec, status = _or_empty(parts.spec, NodeAndPhase), _or_empty(parts.status, NodeAndPhase)
    who = parts.metadata
    namespace = who.namespace or "default"
    uid = who.uid or f"{namespace}/{who.name}"
    return Pod(
        namespace,
        who.name,
        uid,
        _requests(parts.spec),
        node=_text(spec.node_name),
        phase=_text(status.phase),
        parse_error=parse_error,
    )


def reservation(parts: PartialObject, parse_error: str) -> Reservation:
    status, who = _or_empty(parts.status, NodeAndPhase), parts.metadata
    return Reservation(
        who.name,
        who.uid or who.name,
        {},
        phase=_text(status.phase) or ("Available" if status.node_name else ""),
        node=_text(status.node_name),
        owners=_or_empty(status.current_owners, tuple[ObjectReference, ...]),
        parse_error=parse_error,
    )


def node(parts: PartialObject, _parse_error: str) -> Node:
    return Node(parts.metadata.name, allocatable={})


def budget(parts: PartialObject, parse_error: str) -> Budget:
    who = parts.metadata
    return Budget(who.namespace or "default", who.name, Selector(), uid=who.uid, parse_error=parse_error)


def claim(parts: PartialObject, parse_error: str) -> Claim:
    who = parts.metadata
    return Claim(who.namespace or "default", who.name, who.uid, parse_error=parse_error)


def group(dialect: Dialect, parts: PartialObject, parse_error: str) -> PodGroup:
    who = parts.metadata
    return PodGroup(
        dialect, who.namespace or "default", who.name, UNKNOWN_MINIMUM, parse_error=parse_error, uid=who.uid
    )

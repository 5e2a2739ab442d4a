"""The Events that tell of preemption, from a cluster or from a snapshot."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from webhook.cluster.api import Api
from webhook.cluster.errors import ClusterError
from webhook.cluster.listing import list_into
from webhook.files.documents import Document
from webhook.model import event_names
from webhook.model.errors import Unreadable
from webhook.model.kinds import Kind
from webhook.model.meta import Key, Labels, Metadata, Record, Ref, Wire, epoch
from webhook.model.store import Table

FAILED_SCHEDULING = "FailedScheduling"
OF_VICTIMS = (f"reason={event_names.PREEMPTED}", f"reason={event_names.GUARD_BYPASSED}")
OF_WAITING = (f"source={event_names.COMPONENT}", f"reason={FAILED_SCHEDULING}")
"""Field selectors. An Event matches only one value of a field at a time, so each is a list of its own."""

_VERSIONS = ("v1", "events.k8s.io/v1")


class _Object(Wire):
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _Source(Wire):
    component: str = ""


class _Series(Wire):
    last_observed_time: datetime | None = None


class _EventJson(Wire):
    """Both of its versions, which name the same things differently."""

    metadata: Metadata[dict[str, str]]
    reason: str = ""
    related: _Object | None = None
    event_time: datetime | None = None
    series: _Series | None = None
    # v1
    involved_object: _Object | None = None
    message: str = ""
    source: _Source = _Source()
    reporting_component: str = ""
    first_timestamp: datetime | None = None
    last_timestamp: datetime | None = None
    # events.k8s.io/v1
    regarding: _Object = _Object()
    note: str = ""
    deprecated_source: _Source = _Source()
    reporting_controller: str = ""
    deprecated_first_timestamp: datetime | None = None
    deprecated_last_timestamp: datetime | None = None


class Event(Record):
    """What the commands keep of an Event."""

    key: Key
    about: Ref
    uid: str
    """That of the object it is about."""
    reason: str
    message: str
    component: str
    first: datetime
    last: datetime
    annotations: Labels
    related: Ref | None


def _read_event(body: _EventJson) -> Event:
    metadata, about, related = body.metadata, body.involved_object or body.regarding, body.related
    first = body.first_timestamp or body.deprecated_first_timestamp or body.event_time
    last = body.series.last_observed_time if body.series else None
    last = last or body.last_timestamp or body.deprecated_last_timestamp
    first = first or last or metadata.creation_timestamp
    component = body.source.component or body.deprecated_source.component
    return Event(
        (metadata.namespace, metadata.name),
        Ref(about.kind, about.namespace, about.name),
        about.uid,
        body.reason,
        body.message or body.note,
        component or body.reporting_component or body.reporting_controller,
        _in_utc(first),
        _in_utc(last or first),
        metadata.annotations or {},
        Ref(related.kind, related.namespace, related.name) if related else None,
    )


def _in_utc(moment: datetime | None) -> datetime:
    """Whoever writes an Event chooses its time, so it is kept to what every platform can convert."""
    return datetime.fromtimestamp(int(min(max(epoch(moment) or 0, 0), 2**33)), UTC)


EVENTS = Kind("v1", "Event", "events", _EventJson, _read_event, namespaced=True)


@dataclass
class Events:
    """The Events that a user could read."""

    found: dict[Key, Event] = field(default_factory=dict)
    whole_cluster: bool = True
    """Whether the user may read every namespace's."""

    def take(self, document: Document) -> None:
        """Passes over what is no Event. Raises `InvalidFile`."""
        if document.kind == EVENTS.name and document.api_version in _VERSIONS:
            try:
                event = document.read(EVENTS.read)
            except Unreadable as error:
                raise document.unreadable(error) from None
            self.found[event.key] = event


async def list_events(api: Api, namespace: str, selectors: Iterable[str]) -> Events:
    """With the preemptors' Events, of every namespace if that is allowed. No namespace means all."""
    events = Events()

    async def add(where: str, selector: str) -> None:
        table: Table[Event] = Table()
        await list_into(api, EVENTS, table, namespace=where, selector=selector)
        events.found.update((event.key, event) for event in table)

    for selector in selectors:
        await add(namespace, selector)
    try:
        await add("", f"reason={event_names.PREEMPTING}")
    except ClusterError as error:
        if error.status != 403:
            raise
        events.whole_cluster = False
        await add(namespace, f"reason={event_names.PREEMPTING}")
    return events

"""Which Event to write next. It does no I/O, and is told the time."""

import math
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

Severity = Literal["Normal", "Warning"]


class ObjectRef(NamedTuple):
    """The object that an Event is about. `namespace` is empty if its kind has none."""

    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str


class Content(NamedTuple):
    """What an Event says."""

    message: str
    severity: Severity
    annotations: Mapping[str, str]


@dataclass(frozen=True)
class EventLimits:
    """How many Events are kept, and how often they are written."""

    remembered: int = 20_000
    """About 15 MB with messages of a usual length."""
    repeat_seconds: float = 60
    """The least time between two writes for one object and reason."""
    lifetime_seconds: float = 3600
    """How long the API server keeps an Event by default. A standing one is rewritten at half of it."""
    first_retry_seconds: float = 0.5
    longest_retry_seconds: float = 30
    writers: int = 8
    writes_per_second: float = 200
    slow_writes_per_second: float = 5
    """While evictions queue for the API server."""
    put_off: int = 1000
    """With this many unwritten, they are written at the full rate all the same."""


@dataclass(eq=False, slots=True)
class Series:
    """All that has been said of one object for one reason."""

    about: ObjectRef
    reason: str
    latest: Content
    announced: Content | None = None
    announced_at: float = -math.inf
    written: Content | None = None
    written_at: float = -math.inf
    count: int = 0


class EventQueue:
    """A series is due, then being written, then recent for `repeat_seconds`, then idle or due again."""

    def __init__(self, limits: EventLimits) -> None:
        self._limits = limits
        self._all: dict[tuple[ObjectRef, str], Series] = {}
        self._due: OrderedDict[str, OrderedDict[Series, None]] = OrderedDict()
        """By namespace. They take turns, so that one tenant's flood delays no other's Events."""
        self._recent: OrderedDict[Series, None] = OrderedDict()
        self._idle: OrderedDict[Series, None] = OrderedDict()
        self._backoff: dict[str, tuple[float, float]] = {}
        """For a namespace whose last write failed: when to try again, and how long that wait is."""

    def __len__(self) -> int:
        return len(self._all)

    @property
    def backlog(self) -> int:
        return len(self._all) - len(self._recent) - len(self._idle)

    def add(self, about: ObjectRef, reason: str, content: Content, at: float) -> bool:
        """Whether it is news: the first of its series, or a change, at most once in `repeat_seconds`."""
        limits = self._limits
        if (series := self._all.get((about, reason))) is None:
            if len(self._all) >= limits.remembered:
                self._forget_one()
            series = self._all[about, reason] = Series(about, reason, content)
            self._make_due(series)
        series.latest = content
        expiring = at >= series.written_at + limits.lifetime_seconds / 2
        if series in self._idle and (expiring or content != series.written):
            del self._idle[series]
            self._make_due(series)
        if content == series.announced or at < series.announced_at + limits.repeat_seconds:
            return False
        series.announced, series.announced_at = content, at
        return True

    def take(self, at: float) -> Series | None:
        """The caller must answer with `written` or `failed`."""
        self._age(at)
        for namespace in self._due:
            if self._backoff.get(namespace, (at, 0))[0] <= at:
                self._due.move_to_end(namespace)
                return self._pop_due(namespace)
        return None

    def written(self, series: Series, content: Content, at: float) -> None:
        series.written, series.written_at = content, at
        self._backoff.pop(series.about.namespace, None)
        self._recent[series] = None

    def failed(self, series: Series, at: float) -> None:
        namespace, limits = series.about.namespace, self._limits
        until, wait = self._backoff.get(namespace, (at, limits.first_retry_seconds / 2))
        if until <= at:  # writes that fail together count once
            wait = min(2 * wait, limits.longest_retry_seconds)
            self._backoff[namespace] = at + wait, wait
        self._make_due(series)

    def _age(self, at: float) -> None:
        while series := _first_written_before(self._recent, at - self._limits.repeat_seconds):
            if series.latest == series.written:
                self._idle[series] = None
            else:
                self._make_due(series)
        while series := _first_written_before(self._idle, at - self._limits.lifetime_seconds):
            del self._all[series.about, series.reason]

    def _make_due(self, series: Series) -> None:
        self._due.setdefault(series.about.namespace, OrderedDict())[series] = None

    def _pop_due(self, namespace: str) -> Series:
        series, _ = self._due[namespace].popitem(last=False)
        if not self._due[namespace]:
            del self._due[namespace]
        return series

    def _forget_one(self) -> None:
        """One that is written, or else one of the longest queue. If it is emitted again, it starts afresh."""
        if done := self._idle or self._recent:
            series, _ = done.popitem(last=False)
        else:
            longest = max(self._due, key=lambda namespace: len(self._due[namespace]))
            series = self._pop_due(longest)
            if longest not in self._due:
                self._backoff.pop(longest, None)
        del self._all[series.about, series.reason]


def _first_written_before(ordered: OrderedDict[Series, None], limit: float) -> Series | None:
    """Also removes it."""
    if ordered and next(iter(ordered)).written_at <= limit:
        return ordered.popitem(last=False)[0]
    return None

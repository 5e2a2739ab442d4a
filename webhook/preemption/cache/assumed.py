"""What podrank knows of evictions and nominations that the watch does not show."""

from collections.abc import Hashable, Iterator

from webhook.model.index import Index
from webhook.model.meta import Record
from webhook.model.pod import Pod

ASSUMED_SECONDS = 60.0
"""Far above any healthy watch's lag. It frees the budget if the eviction never happens."""


class Assumption(Record):
    """Taken as fact from `at` until `until`."""

    at: float
    until: float
    evicted: tuple[str, ...] = ()
    """The UIDs of pods."""
    nominees: tuple[Pod, ...] = ()
    """Each with the node that room is made on, or with none once its nomination is cleared."""
    refused: tuple[str, ...] = ()
    """The UIDs of pods that could not be evicted."""


class Assumptions:
    """Every assumption, under a key of its maker's choice."""

    def __init__(self) -> None:
        self.version = 0
        """Goes up with each new one."""
        self._all: dict[Hashable, Assumption] = {}
        self.evicted: dict[str, list[Assumption]] = {}
        self.refused: dict[str, list[Assumption]] = {}
        self.nominees: dict[str, Pod] = {}
        """By UID. Each stands in for whatever nomination the watch shows."""
        self.nominated: Index[Pod] = Index()
        """The same, by node."""
        self.under_way: set[Hashable] = set()
        """The keys of those that are still being carried out, and so do not expire."""

    def __len__(self) -> int:
        """Those that hold victims."""
        return sum(bool(each.evicted) for each in self._all.values())

    def get(self, key: Hashable) -> Assumption | None:
        return self._all.get(key)

    def add(self, key: Hashable, assumption: Assumption) -> None:
        self.version += 1
        self._all[key] = assumption
        for index, name in self._entries(assumption):
            index.setdefault(name, []).append(assumption)
        for pod in assumption.nominees:
            self.drop_nominee(pod.uid)
            self.nominees[pod.uid] = pod
            self.nominated.put(pod.nominated_node, pod.uid, pod)

    def pop(self, key: Hashable) -> Assumption | None:
        self.under_way.discard(key)
        if (assumption := self._all.pop(key, None)) is not None:
            for index, name in self._entries(assumption):
                index[name].remove(assumption)
                if not index[name]:
                    del index[name]
            for pod in assumption.nominees:
                if self.nominees.get(pod.uid) is pod:
                    self.drop_nominee(pod.uid)
        return assumption

    def drop_nominee(self, uid: str) -> str:
        """Returns the node that it was assumed to be nominated to, if any."""
        if (pod := self.nominees.pop(uid, None)) is None:
            return ""
        self.nominated.drop(pod.nominated_node, uid)
        return pod.nominated_node

    def expired(self, at: float) -> list[Hashable]:
        return [key for key, each in self._all.items() if each.until <= at and key not in self.under_way]

    def _entries(self, assumption: Assumption) -> Iterator[tuple[dict[str, list[Assumption]], str]]:
        yield from ((self.evicted, uid) for uid in assumption.evicted)
        yield from ((self.refused, uid) for uid in assumption.refused)

"""Victims that a scheduler has been told it may evict, but that the watch does not show going yet."""

from collections import Counter
from itertools import takewhile

from webhook.model.meta import Record
from webhook.model.pod import Pod

PROMISE_SECONDS = 60.0
"""Far above any healthy watch's lag. It frees the budget if the scheduler never acts."""


class Promise(Record):
    preemptor: Pod
    node: str
    victims: tuple[str, ...]
    expires_at: float


class Promises:
    """`uid in promises` says whether that victim is promised."""

    def __init__(self) -> None:
        self._by_preemptor: dict[str, Promise] = {}
        self._victims: Counter[str] = Counter()

    def __contains__(self, uid: object) -> bool:
        return uid in self._victims

    def __len__(self) -> int:
        """Those that hold victims, and not just room."""
        return sum(bool(promise.victims) for promise in self._by_preemptor.values())

    def add(self, promise: Promise) -> None:
        self._by_preemptor[promise.preemptor.uid] = promise
        self._victims.update(promise.victims)

    def get(self, preemptor_uid: str) -> Promise | None:
        return self._by_preemptor.get(preemptor_uid)

    def remove(self, promise: Promise) -> None:
        del self._by_preemptor[promise.preemptor.uid]
        for uid in promise.victims:
            self._victims[uid] -= 1
            if not self._victims[uid]:
                del self._victims[uid]

    def expired(self, at: float) -> list[Promise]:
        """They are held in the order they were made, which is the order they expire in."""
        return list(takewhile(lambda promise: promise.expires_at <= at, self._by_preemptor.values()))

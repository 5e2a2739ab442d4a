"""The pods that are to be looked at: highest first, but with planning time shared between namespaces."""

import heapq
import math
from collections.abc import Container

from webhook.model.pod import Pod

FREE_SECONDS = 0.05
"""Planning that a namespace may spend in vain before the others' pods go ahead of its own."""
FORGIVEN_PER_SECOND = 0.05


class Queue:
    """Pods by UID, each either ready or due at some time."""

    def __init__(self) -> None:
        self._ready: dict[str, list[tuple[int, float, str]]] = {}
        self._is_ready: set[str] = set()
        self._timers: list[tuple[float, str]] = []
        self._due: dict[str, tuple[float, Pod]] = {}
        self._in_debt_until: dict[str, float] = {}

    def add(self, pod: Pod, at: float = -math.inf) -> None:
        """Of two times for one pod, the earlier counts."""
        if pod.uid not in self._is_ready and at < self._due.get(pod.uid, (math.inf,))[0]:
            self._due[pod.uid] = at, pod
            heapq.heappush(self._timers, (at, pod.uid))

    def remove(self, uid: str) -> None:
        self._due.pop(uid, None)
        self._is_ready.discard(uid)

    def charge(self, namespace: str, seconds: float, now: float) -> None:
        self._in_debt_until = {name: until for name, until in self._in_debt_until.items() if until > now}
        self._in_debt_until[namespace] = (
            self._in_debt_until.get(namespace, now) + seconds / FORGIVEN_PER_SECOND
        )

    def next_due(self) -> float:
        return self._timers[0][0] if self._timers else math.inf

    def pop(self, now: float, busy: Container[str] = ()) -> str | None:
        """`busy` are namespaces to leave alone."""
        while self._timers and self._timers[0][0] <= now:
            at, uid = heapq.heappop(self._timers)
            if uid in self._due and self._due[uid][0] == at:
                pod = self._due.pop(uid)[1]
                self._is_ready.add(uid)
                heapq.heappush(
                    self._ready.setdefault(pod.namespace, []),
                    (-(pod.priority or 0), pod.scheduled_at or 0, uid),
                )

        def turn(namespace: str) -> tuple[float, tuple[int, float, str]]:
            debt = (self._in_debt_until.get(namespace, now) - now) * FORGIVEN_PER_SECOND
            return max(debt, FREE_SECONDS), self._ready[namespace][0]

        while namespace := min((each for each in self._ready if each not in busy), key=turn, default=None):
            uid = heapq.heappop(self._ready[namespace])[-1]
            if not self._ready[namespace]:
                del self._ready[namespace]
            if uid in self._is_ready:
                self._is_ready.remove(uid)
                return uid
        return None

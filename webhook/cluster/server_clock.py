"""The API server's time. It stamps objects and checks certificates, and a node's clock may be wrong."""

import time
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz

TOLERANCE_SECONDS = 2
"""A `Date` header is in whole seconds and takes a while to arrive, so within this our own is better."""
QUICK_SECONDS = 1


class ServerClock:
    """This machine's clock, unless the `Date` headers of the API server's answers show it to be wrong."""

    def __init__(
        self, wall: Callable[[], float] = time.time, monotonic: Callable[[], float] = time.monotonic
    ) -> None:
        self._wall, self._monotonic = wall, monotonic
        self._offset: float | None = None
        """From the monotonic clock, so that a step of this machine's shows at once."""

    def now(self) -> float:
        local = self._wall()
        told = local if self._offset is None else self._monotonic() + self._offset
        return local if abs(told - local) <= TOLERANCE_SECONDS else told

    def observe(self, date: str, round_trip: float) -> None:
        """An answer that was held up on its way tells an old time."""
        if (round_trip <= QUICK_SECONDS or self._offset is None) and (parts := parsedate_tz(date)):
            self._offset = mktime_tz(parts) + 0.5 - self._monotonic()

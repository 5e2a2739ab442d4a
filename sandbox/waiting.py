"""Polling, so that nothing depends on how fast the machine is."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE = 60.0
"""Seconds. Only a failure waits this long, so it can cover a badly overloaded machine."""


def wait_for(
    check: Callable[[], T | None],
    what: str = "the condition",
    *,
    timeout: float = PATIENCE,
    interval: float = 0.05,
    ignore: tuple[type[Exception], ...] = (),
) -> T:
    """Returns the first truthy result of `check`. An exception in `ignore` means "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        last: object
        try:
            if result := check():
                return result
            last = result
        except ignore as error:
            last = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}; last saw {last!r}")
        time.sleep(interval)

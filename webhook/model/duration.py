"""Go durations, such as `90s` and `1h30m`."""

import re

from webhook.model.errors import Unreadable

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = rf"([0-9]{{1,19}}(?:\.[0-9]{{0,19}})?|\.[0-9]{{1,19}})({'|'.join(_SECONDS)})"
_WHOLE = re.compile(rf"0|(?:{_PART}){{1,8}}")


def parse_duration(text: str) -> float:
    """In seconds. Nothing that podrank times can be negative, so a sign is refused."""
    if not _WHOLE.fullmatch(text):
        raise Unreadable(f"{text[:40]!r} is not a duration such as 90s, 10m or 1h30m")
    return sum((float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text)), 0.0)

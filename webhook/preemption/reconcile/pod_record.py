"""The plan as it is stored beside a pod's nomination, so that any replica can carry it on.

This is a stored format: a later release may add optional fields, and must still read version 1.
It narrows what podrank does and never permits anything. Tenants can read it, so it holds no names of theirs.
"""

from typing import Annotated, Literal

import msgspec

from webhook.model.meta import Wire
from webhook.model.pod import Pod


class PodRecord(Wire, omit_defaults=True):
    """One pod's part in a plan, under way or ended."""

    version: Literal[1]
    node: str
    began: float
    victims: tuple[str, ...] = ()
    """The UIDs of pods and Reservations."""
    fruitless_plans: Annotated[int, msgspec.Meta(ge=0)] = 0
    ended: float | None = None
    cool_down_ends: float = 0
    """It outlasts any plan that only waits for room that is coming."""

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


def read_pod_record(pod: Pod) -> PodRecord | None:
    """One that cannot be read counts as a plan that has lost its room, so that its nomination is cleared."""
    if not pod.recorded_plan:
        return None
    try:
        return msgspec.json.decode(pod.recorded_plan, type=PodRecord)
    except (msgspec.DecodeError, RecursionError):
        return PodRecord(1, "(unreadable)", 0)

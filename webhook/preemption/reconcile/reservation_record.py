"""The plan as it is stored on a preempting Reservation, so that any replica can carry it on.

This is a stored format: a later release may add optional fields, and must still read version 1.
Whoever can edit the Reservation can write it, so it narrows what podrank does and never permits anything.
"""

from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec

from webhook.model.errors import Unreadable
from webhook.model.meta import Wire
from webhook.model.reservation import Reservation

COOL_DOWN_SECONDS = 300
"""A scheduler retries an unschedulable pod at least this often, so it has had a look at the room."""
MOST_DOUBLINGS = 4
"""Each further set doubles the wait, up to 80 minutes: something keeps taking the room."""

Moment = Annotated[datetime, msgspec.Meta(tz=True)]


class ReservationRecord(Wire, omit_defaults=True):
    """One plan, under way or ended."""

    version: Literal[1]
    preemptor: str
    """Its UID. A copy of the Reservation does not inherit the plan."""
    action: Literal["Label", "Evict"]
    node: str
    victims: tuple[str, ...]
    """The UIDs of Reservations."""
    began: Moment
    pods: tuple[str, ...] = ()
    """The UIDs of the only pods that may be evicted."""
    spare: int = 0
    """How many more may be added to `pods`, should they get into a victim after all."""
    earlier_sets: Annotated[int, msgspec.Meta(ge=0)] = 0
    ended: Moment | None = None

    @property
    def cool_down_ends(self) -> float:
        wait = COOL_DOWN_SECONDS << min(self.earlier_sets, MOST_DOUBLINGS)
        return (self.ended or self.began).timestamp() + wait

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


def moment(at: float) -> datetime:
    return datetime.fromtimestamp(int(at), UTC)


def read_record(preemptor: Reservation) -> ReservationRecord | None:
    """Raises `Unreadable`, as for a later release's version."""
    if not preemptor.recorded_plan:
        return None
    try:
        record = msgspec.json.decode(preemptor.recorded_plan, type=ReservationRecord)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Unreadable(str(error)) from None
    return record if record.preemptor == preemptor.uid else None

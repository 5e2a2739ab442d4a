"""What admission can decide. A crash is none of these: it is HTTP 500, so `failurePolicy` decides."""

from webhook.model.meta import Record
from webhook.policy.catalog import PrioritySpec


class Unchanged(Record):
    """The pod is let through as it came."""

    reason: str
    warnings: tuple[str, ...] = ()
    withheld: "Patched | Refused | None" = None
    """What Audit mode kept from happening."""


class Patched(Record):
    """The pod is let through with changes."""

    patch: bytes
    """A JSON patch."""
    reason: str
    warnings: tuple[str, ...] = ()
    fields: PrioritySpec | None = None
    """What a pod ends up with. Its class must exist before the API server sees the patch."""


class Refused(Record):
    """The pod may not be created."""

    reason: str
    warnings: tuple[str, ...] = ()


Outcome = Unchanged | Patched | Refused


def audited(outcome: Outcome) -> Unchanged:
    if isinstance(outcome, Unchanged):
        return outcome
    notice = (
        (f"would be refused outside Audit mode: {outcome.reason}",) if isinstance(outcome, Refused) else ()
    )
    return Unchanged("Audit mode", notice, outcome)

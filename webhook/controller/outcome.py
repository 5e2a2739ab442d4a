"""What came of a decision's actions."""

from enum import StrEnum


class Outcome(StrEnum):
    """How far the actions got."""

    DONE = "done"
    OUTDATED = "outdated"
    REFUSED = "refused"
    FAILED = "failed"

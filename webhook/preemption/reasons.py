"""The closed set of reasons for a verdict, in the order in which they are tested."""

from enum import StrEnum


class Reason(StrEnum):
    """Why a victim may, or may not, be evicted."""

    PREEMPTOR_MAY_NOT_PREEMPT = "PreemptorMayNotPreempt"
    TERMINATING = "Terminating"
    KIND_MISMATCH = "KindMismatch"
    RESERVATION_HAS_NO_PRIORITY = "ReservationHasNoPriority"
    RESERVATION_NOT_MARKED = "ReservationNotMarked"
    NOT_LOWER_PRIORITY = "NotLowerPriority"
    FREES_NOTHING = "FreesNothing"
    NOT_OPTED_IN = "NotOptedIn"
    SYSTEM_CRITICAL = "SystemCritical"
    PROTECTED = "Protected"
    MIN_RUNTIME = "MinRuntime"
    EVICTION_REFUSED = "EvictionRefused"
    GANG_MINIMUM = "GangMinimum"
    DISRUPTION_BUDGET = "DisruptionBudget"
    LOWER_PRIORITY = "LowerPriority"

    @property
    def allows(self) -> bool:
        return self in (Reason.TERMINATING, Reason.LOWER_PRIORITY)

"""The interface of a guard."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.victim import Victim


class Guard(ABC):
    """One ground for refusing an eviction. It reads its arguments and nothing else."""

    reason: ClassVar[Reason]
    overridable: ClassVar[bool] = True
    """A preemptor at or above `victims.overridePriority` passes it."""
    keeps_members: ClassVar[bool] = True
    """Keeping a pod keeps the Reservation or whole gang that the pod would go with."""
    keeps_terminating: ClassVar[bool] = False
    """It is asked even about a victim that is already being deleted."""

    def concerns(self, preemptor: Preemptor) -> bool:
        """False spares this preemptor the guard, whoever the victim is."""
        return True

    def lapses_at(self, victim: Victim) -> float:
        """When it stops keeping the victim, if that happens by itself. No event would say so."""
        return math.inf

    @abstractmethod
    def keeps(self, preemptor: Preemptor, victim: Victim, at: float) -> bool: ...

    @abstractmethod
    def explain(self, preemptor: Preemptor, victim: Victim, at: float) -> str:
        """A sentence that a person can act on, about a victim that it keeps."""


class PermanentGuard(Guard):
    """A guard that depends on the victim alone, so that the search can leave such victims out up front."""

    @abstractmethod
    def covers(self, victim: Victim) -> bool: ...

    def keeps(self, preemptor: Preemptor, victim: Victim, at: float) -> bool:
        return self.covers(victim)

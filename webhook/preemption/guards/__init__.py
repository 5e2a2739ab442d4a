"""What keeps a victim from a preemptor. To add a guard, write its file, list it here and name its Reason.

Gangs and PodDisruptionBudgets depend on who else goes, so they are counted by the simulation instead.
"""

from collections.abc import Iterator

from webhook.model.pod import Pod
from webhook.preemption.guards.eviction_refused import EvictionRefused
from webhook.preemption.guards.framework import Guard, PermanentGuard
from webhook.preemption.guards.min_runtime import MinRuntime
from webhook.preemption.guards.mirror_pod import MirrorPod
from webhook.preemption.guards.opt_in import OptIn
from webhook.preemption.guards.preemption_policy import PreemptionPolicy
from webhook.preemption.guards.priority import Priority
from webhook.preemption.guards.protection import Protection, Unreadable
from webhook.preemption.guards.reservation import (
    KindMismatch,
    ReservationHasNoPriority,
    ReservationNotMarked,
    ReservedCapacity,
)
from webhook.preemption.guards.slow_termination import SlowTermination
from webhook.preemption.guards.system_critical import SystemCritical
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.victim import Victim

GUARDS: tuple[Guard, ...] = (
    PreemptionPolicy(),
    SlowTermination(),
    KindMismatch(),
    ReservationHasNoPriority(),
    ReservationNotMarked(),
    Unreadable(),
    Priority(),
    MirrorPod(),
    ReservedCapacity(),
    OptIn(),
    SystemCritical(),
    Protection(),
    MinRuntime(),
    EvictionRefused(),
)
"""The first that keeps a victim gives the reason."""

_PERMANENT = [guard for guard in GUARDS if isinstance(guard, PermanentGuard)]


class Guards:
    """The guards that bind one preemptor."""

    def __init__(self, preemptor: Preemptor, at: float) -> None:
        self._preemptor, self._at = preemptor, at
        self._all = [
            guard
            for guard in GUARDS
            if guard.concerns(preemptor) and not (guard.overridable and preemptor.overrides)
        ]
        self._of_terminating = [guard for guard in self._all if guard.keeps_terminating]
        self._of_unguarded = [guard for guard in self._all if guard not in _PERMANENT]

    def refusal(self, victim: Victim) -> tuple[Guard, Victim] | None:
        """The guard, and whom it keeps: the victim, or a pod that would go with it."""
        preemptor, at, members = self._preemptor, self._at, victim.members
        for guard in self._that_may_keep(victim):
            if guard.keeps(preemptor, victim, at):
                return guard, victim
            if members and guard.keeps_members:
                for member in members:
                    if guard.keeps(preemptor, member, at):
                        return guard, member
        return None

    def all_that_keep(self, victim: Victim) -> Iterator[tuple[Reason, str]]:
        """Each guard once, with its sentence."""
        for guard in self._that_may_keep(victim):
            for each in (victim, *victim.members) if guard.keeps_members else (victim,):
                if guard.keeps(self._preemptor, each, self._at):
                    yield guard.reason, guard.explain(self._preemptor, each, self._at)
                    break

    def _that_may_keep(self, victim: Victim) -> list[Guard]:
        """The cache has already put each pod to the permanent guards."""
        if victim.terminating:
            return self._of_terminating
        if isinstance(victim.subject, Pod):
            return self._all if victim.permanent_guard else self._of_unguarded
        guarded = permanent_guard(victim) or any(member.permanent_guard for member in victim.members)
        return self._all if guarded else self._of_unguarded


def permanent_guard(victim: Victim) -> Reason | None:
    for guard in _PERMANENT:
        if guard.covers(victim):
            return guard.reason
    return None

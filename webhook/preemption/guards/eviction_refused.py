"""A victim that cannot be evicted is not chosen again at once."""

from webhook.preemption.guards.framework import PermanentGuard
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.victim import Victim


class EvictionRefused(PermanentGuard):
    """Keeps a pod whose eviction the API server, or an admission policy, lately refused."""

    reason = Reason.EVICTION_REFUSED
    overridable = False

    def covers(self, victim: Victim) -> bool:
        return victim.refused_until is not None

    def lapses_at(self, victim: Victim) -> float:
        return victim.refused_until or 0

    def explain(self, preemptor: Preemptor, victim: Victim, at: float) -> str:
        return f"The API server lately refused to evict {victim.subject.ref}; podrank's log has its words."

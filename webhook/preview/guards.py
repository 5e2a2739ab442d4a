"""Puts a preview's questions to the sidecar's own guards."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from webhook.model.pod import Pod
from webhook.model.store import Store
from webhook.policy.schema import Policy
from webhook.preemption import Cache, Reason, Simulation, finish, judge_victims, pod_preemptor

ALLOWED = Reason.LOWER_PRIORITY
PASSING_GUARDS = frozenset({Reason.DISRUPTION_BUDGET, Reason.GANG_MINIMUM})
"""They rest on how many pods are healthy just now."""
_EVENTUALLY = 365 * 86400


class Guards:
    """The guards of one installation, over one store."""

    def __init__(
        self, store: Store, policy: Policy, own_namespace: str, preempt_for: frozenset[str], at: float
    ) -> None:
        self._cache, self._at = Cache(store, policy, own_namespace, preempt_for), at
        self.ranker = self._cache.ranker

    @cached_property
    def _simulation(self) -> Simulation:
        return Simulation.of(finish(self._cache.snapshot(self._at)), self._at + _EVENTUALLY)

    def verdicts(self, preemptor: Pod, pods: Sequence[Pod], lowered_to: int | None) -> Counter[Reason]:
        """A guard that lapses by itself, such as a minimum runtime, is not counted."""
        victims = [self._cache.victim(replace(pod, scheduled_at=0)) for pod in pods]
        if lowered_to is not None:
            victims = [replace(each, stored=lowered_to, effective=lowered_to) for each in victims]
        verdicts = judge_victims(pod_preemptor(preemptor, self.ranker), victims, self._simulation)
        return Counter(verdict.reason for verdict in verdicts)

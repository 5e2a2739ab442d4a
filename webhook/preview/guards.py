"""Puts a preview's questions to the sidecar's own guards."""

import math
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from webhook.model.pod import Pod
from webhook.model.store import Store
from webhook.policy.schema import Policy
from webhook.preemption.judging.preemptor import pod_preemptor
from webhook.preemption.judging.reasons import Reason
from webhook.preemption.judging.verdicts import judge
from webhook.preemption.state.cluster import Cluster

ALLOWED = Reason.LOWER_PRIORITY
PASSING_GUARDS = frozenset({Reason.DISRUPTION_BUDGET, Reason.GANG_MINIMUM})
"""They rest on how many pods are healthy just now."""


class Guards:
    """The guards of one installation, over one store."""

    def __init__(
        self, store: Store, policy: Policy, own_namespace: str, preempt_for: frozenset[str], at: float
    ) -> None:
        self._cluster, self._at = Cluster(store, policy, own_namespace), at
        self.ranker = self._cluster.ranker
        self.ranker.preempt_for = preempt_for
        self.ranker.use(policy)

    def verdicts(self, preemptor: Pod, pods: Sequence[Pod], lowered_to: int | None) -> Counter[Reason]:
        """A minimum runtime passes, so it is not counted as a guard."""
        victims = [replace(self._cluster.pod_occupant(pod), safe_until=-math.inf) for pod in pods]
        if lowered_to is not None:
            victims = [replace(each, stored=lowered_to, effective=lowered_to) for each in victims]
        verdicts = judge(pod_preemptor(preemptor, self.ranker), victims, self._at)
        return Counter(verdict.reason for verdict in verdicts)

"""A pod gets some time to do its work."""

import math

from webhook.model.pod import Pod
from webhook.preemption.guards.framework import Guard
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.victim import Victim


class MinRuntime(Guard):
    """Keeps a pod until its namespace's minimum runtime has passed since it was scheduled."""

    reason = Reason.MIN_RUNTIME

    def keeps(self, preemptor: Preemptor, victim: Victim, at: float) -> bool:
        return at < self.lapses_at(victim)

    def explain(self, preemptor: Preemptor, victim: Victim, at: float) -> str:
        name, until = victim.subject.ref, self.lapses_at(victim)
        if math.isinf(until):
            return f"{name} has a minimum runtime, and no timestamp to show that it has had it."
        return f"{name} has {math.ceil(until - at)}s of its minimum runtime left."

    def lapses_at(self, victim: Victim) -> float:
        subject, policy = victim.subject, victim.policy
        if policy is None or not policy.min_runtime or not isinstance(subject, Pod):
            return -math.inf
        return math.inf if subject.scheduled_at is None else subject.scheduled_at + policy.min_runtime

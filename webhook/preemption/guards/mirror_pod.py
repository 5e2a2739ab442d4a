"""A static pod runs on, whatever becomes of its mirror in the API server."""

from webhook.model.pod import Pod
from webhook.preemption.guards.framework import PermanentGuard
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.victim import Victim


class MirrorPod(PermanentGuard):
    """Keeps a mirror pod, even while it is being deleted: the kubelet makes another."""

    reason = Reason.FREES_NOTHING
    overridable = False
    keeps_terminating = True

    def covers(self, victim: Victim) -> bool:
        return isinstance(victim.subject, Pod) and victim.subject.mirror

    def explain(self, preemptor: Preemptor, victim: Victim, at: float) -> str:
        return f"{victim.subject.ref} mirrors a static pod, which would keep running."

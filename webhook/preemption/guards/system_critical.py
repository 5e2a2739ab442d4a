"""The cluster's own pods stay."""

from webhook.model import names
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.preemption.guards.framework import PermanentGuard
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.victim import Victim


class SystemCritical(PermanentGuard):
    """Keeps what is in kube-system or has a system class."""

    reason = Reason.SYSTEM_CRITICAL

    def covers(self, victim: Victim) -> bool:
        subject = victim.subject
        if isinstance(subject, Pod) and subject.ask.class_name.startswith(names.SYSTEM_CLASS_PREFIX):
            return True
        return not isinstance(subject, Reservation) and subject.namespace == names.SYSTEM_NAMESPACE

    def explain(self, preemptor: Preemptor, victim: Victim, at: float) -> str:
        return f"{victim.subject.ref} is in {names.SYSTEM_NAMESPACE} or has a system class."

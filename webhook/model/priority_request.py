"""Everything about a pod that bears on its rank."""

from webhook.model import names
from webhook.model.meta import NO_LABELS, Record
from webhook.model.pod_json import PodJson
from webhook.model.requests import is_best_effort

_QOS_LABELS = frozenset({"LSE", "LSR", "LS", "BE", "SYSTEM"})


class PriorityRequest(Record):
    """What a pod asks for. Small and hashable, so that alike pods are ranked once."""

    class_name: str = ""
    tier_label: str | None = None
    policy_label: str | None = None
    best_effort: bool = False
    scheduler: str = names.DEFAULT_SCHEDULER

    @property
    def is_valid(self) -> bool:
        """Admission comes before validation, so a name may still be megabytes long."""
        texts = (self.class_name, self.tier_label or "", self.policy_label or "", self.scheduler)
        return all(len(text) <= names.LONGEST_NAME and text.isascii() for text in texts)


def read_priority_request(pod: PodJson) -> PriorityRequest:
    labels = pod.metadata.labels or NO_LABELS
    if (qos := labels.get(names.QOS)) in _QOS_LABELS:
        best_effort = qos == "BE"
    elif pod.status is not None and pod.status.qos_class:
        best_effort = pod.status.qos_class == "BestEffort"
    else:
        best_effort = is_best_effort(pod.spec)
    return PriorityRequest(
        pod.spec.priority_class_name or "",
        labels.get(names.TIER),
        labels.get(names.PREEMPTION_POLICY),
        best_effort,
        pod.spec.scheduler_name or names.DEFAULT_SCHEDULER,
    )

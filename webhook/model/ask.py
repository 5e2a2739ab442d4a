"""Everything about a pod that bears on its rank."""

from webhook.model import names
from webhook.model.meta import NO_LABELS, Record
from webhook.model.pod_json import PodJson
from webhook.model.requests import is_best_effort

_QOS_LABELS = frozenset({"LSE", "LSR", "LS", "BE", "SYSTEM"})


class Ask(Record):
    """Small and hashable, so that pods which ask alike are ranked once."""

    class_name: str = ""
    tier_label: str | None = None
    policy_label: str | None = None
    best_effort: bool = False

    @property
    def is_valid(self) -> bool:
        """Admission comes before validation, so a name may still be megabytes long."""
        texts = (self.class_name, self.tier_label or "", self.policy_label or "")
        return all(len(text) <= names.LONGEST_NAME and text.isascii() for text in texts)


def read_ask(pod: PodJson) -> Ask:
    labels = pod.metadata.labels or NO_LABELS
    if (qos := labels.get(names.QOS)) in _QOS_LABELS:
        best_effort = qos == "BE"
    elif pod.status is not None and pod.status.qos_class:
        best_effort = pod.status.qos_class == "BestEffort"
    else:
        best_effort = is_best_effort(pod.spec)
    return Ask(
        pod.spec.priority_class_name or "",
        labels.get(names.TIER),
        labels.get(names.PREEMPTION_POLICY),
        best_effort,
    )

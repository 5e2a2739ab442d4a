"""Everything about a pod that bears on its rank."""

from webhook.model import names
from webhook.model.meta import NO_LABELS, Labels, Record
from webhook.model.pod_json import PodJson
from webhook.model.requests import is_best_effort

_QOS_LABELS = frozenset({"LSE", "LSR", "LS", "BE", "SYSTEM"})
_KUEUE_LABELS = frozenset({"kueue.x-k8s.io/managed", "kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/podset"})
"""A pod that Kueue queues by itself has the first two. One of a Job that it has admitted has the last."""

TIER_GUESS = "is the tier for"
"""These words in a pod's reason say that its tier came from its QoS."""


class PriorityRequest(Record):
    """What a pod asks for. Small and hashable, so that alike pods are ranked once."""

    class_name: str = ""
    tier_label: str | None = None
    policy_label: str | None = None
    best_effort: bool = False
    scheduler: str = names.DEFAULT_SCHEDULER
    koordinator_tier: str | None = None
    """Koordinator reads its own label, even where podrank's overrides it."""
    koordinator_qos: str = ""
    policy_key: str = names.PREEMPTION_POLICY
    """Which of the two labels `policy_label` is the value of."""
    of_daemon_set: bool = False
    of_kueue: bool = False
    in_pod_group: bool = False
    """In one of Kubernetes' own."""
    tier_was_guessed: bool = False

    @property
    def tier_key(self) -> str:
        """Which of the two labels `tier_label` is the value of."""
        return names.KOORDINATOR_TIER if self.tier_label == self.koordinator_tier else names.TIER

    @property
    def is_valid(self) -> bool:
        """Admission comes before validation, so a name may still be megabytes long."""
        texts = (self.class_name, self.tier_label, self.policy_label, self.scheduler, self.koordinator_tier)
        return all(len(text) <= names.LONGEST_NAME and text.isascii() for text in texts if text)


def read_tier_label(labels: Labels) -> str | None:
    return labels.get(names.TIER, labels.get(names.KOORDINATOR_TIER))


def read_priority_request(pod: PodJson) -> PriorityRequest:
    metadata, spec = pod.metadata, pod.spec
    labels, owners = metadata.labels or NO_LABELS, metadata.owner_references
    qos = labels.get(names.QOS, "")
    if qos in _QOS_LABELS:
        best_effort = qos == "BE"
    elif pod.status is not None and pod.status.qos_class:
        qos, best_effort = "", pod.status.qos_class == "BestEffort"
    else:
        qos, best_effort = "", is_best_effort(spec)
    policy_key = names.PREEMPTION_POLICY
    if policy_key not in labels and names.KOORDINATOR_PREEMPTION_POLICY in labels:
        policy_key = names.KOORDINATOR_PREEMPTION_POLICY
    return PriorityRequest(
        spec.priority_class_name or "",
        read_tier_label(labels),
        labels.get(policy_key),
        best_effort,
        spec.scheduler_name or names.DEFAULT_SCHEDULER,
        labels.get(names.KOORDINATOR_TIER),
        qos,
        policy_key,
        owners is not None and any(owner.controller and owner.kind == "DaemonSet" for owner in owners),
        not labels.keys().isdisjoint(_KUEUE_LABELS),
        spec.scheduling_group is not None and bool(spec.scheduling_group.pod_group_name),
        metadata.annotations is not None and TIER_GUESS in (metadata.annotations.reason or ""),
    )

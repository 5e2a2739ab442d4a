"""Labels, annotations and fixed values that users and other schedulers write."""

from typing import Final, Literal

OPT_IN = "podrank.io/enabled"
PREEMPTIBLE = "podrank.io/preemptible"
REASON = "podrank.io/reason"
TIER = "podrank.io/tier"
PREEMPTION_POLICY = "podrank.io/preemption-policy"
PENDING_POLICY = "podrank.io/pending-policy"
PROBE = "podrank.io/probe"
"""On a dry run, it has podrank leave the pod alone, so that other policies see the class that it names."""

KOORDINATOR_TIER = "koordinator.sh/priority-class"
QOS = "koordinator.sh/qosClass"
KOORDINATOR_PREEMPTION_POLICY = "scheduling.koordinator.sh/preemption-policy"
DISABLE_PREEMPTIBLE = "scheduling.koordinator.sh/disable-preemptible"
QUOTA_PREEMPTIBLE = "quota.scheduling.koordinator.sh/preemptible"
RESERVATION_PRIORITY = "koordinator.sh/priority"
CAN_PREEMPT = "scheduling.koordinator.sh/can-preempt"
SOFT_EVICTION = "scheduling.koordinator.sh/soft-eviction"
VOLCANO_PREEMPTABLE = "volcano.sh/preemptable"

PreemptionPolicy = Literal["Never", "PreemptLowerPriority"]
NEVER: Final = "Never"
PREEMPT: Final = "PreemptLowerPriority"

DEFAULT_SCHEDULER = "default-scheduler"

SYSTEM_NAMESPACE = "kube-system"
SYSTEM_CLASS_PREFIX = "system-"

LONGEST_NAME = 253

INT32_MIN = -(2**31)
INT32_MAX = 2**31 - 1
HIGHEST_USER_PRIORITY = 1_000_000_000
"""The API server keeps higher values for its own two classes."""

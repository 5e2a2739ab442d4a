"""The names that admission tests spell out. They are literals here so that a change to one is noticed."""

NEVER, PREEMPT = "Never", "PreemptLowerPriority"
TIER = "koordinator.sh/priority-class"
QOS = "koordinator.sh/qosClass"
POLICY = "scheduling.koordinator.sh/preemption-policy"
OWN_TIER, OWN_POLICY = "podrank.io/tier", "podrank.io/preemption-policy"
PENDING = "podrank.io/pending-policy"
REASON = "podrank.io/reason"
MIRROR = "kubernetes.io/config.mirror"
MARKED = {"podrank.io/preemptible": "true"}

PROD = ("podrank.koord-prod.9500.never", 9500, NEVER)
MID = ("podrank.koord-mid.7500.never", 7500, NEVER)
BATCH = ("podrank.koord-batch.5500.never", 5500, NEVER)
FREE = ("podrank.koord-free.3500.never", 3500, NEVER)
UNRANKED = (None, 0, PREEMPT)
UNCLASSED = ("podrank.none.0.never", 0, NEVER)
HELD_UNCLASSED = (None, 0, NEVER)


def rank_of(pod):
    spec = pod["spec"]
    return spec.get("priorityClassName") or None, spec.get("priority"), spec.get("preemptionPolicy")

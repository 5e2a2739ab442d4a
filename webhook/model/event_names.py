"""The reasons and annotations of Events about preemption, which `podrank history` reads back."""

COMPONENT = "podrank"
"""The source of podrank's own Events."""

# On a preemptor.
PREEMPTING = "Preempting"
PREEMPTION_REFUSED = "PreemptionRefused"
PREEMPTION_NOT_ALLOWED = "PreemptionNotAllowed"
PREEMPTION_UNEXPLAINED = "PreemptionUnexplained"
PREEMPTION_COOLING_DOWN = "PreemptionCoolingDown"
PREEMPTION_PAUSED = "PreemptionPaused"
PREEMPTION_BLOCKED = "PreemptionBlocked"
PREEMPTION_CANCELLED = "PreemptionCancelled"

PREEMPTED = "Preempted"
"""On a victim. kube-scheduler gives its own victims the same reason."""
POD_PREEMPTED = "PodPreempted"
"""On a victim's controller."""
GUARD_BYPASSED = "GuardBypassed"
"""On a victim of the scheduler that a guard would have kept."""

NOT_EVALUATED = "NotEvaluated"
"""On an object that cannot be read, or is past a limit of size."""

# Annotations of a victim's Preempted Event.
NODE = "podrank.io/node"
WORKLOAD = "podrank.io/workload"
"""Kind/name of the victim's controller, if it has one."""
RAN_SECONDS = "podrank.io/ran-seconds"
WHY = "podrank.io/why"
"""A sentence that names nothing of another namespace."""
PREEMPTION = "podrank.io/preemption"
"""An opaque id, also on the Preempting Event, so that whoever may read both Events can join them."""

"""A workload, explained through its pods."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from webhook.cli.explain.explanation import Explainer, Explanation
from webhook.cli.history import Preemption
from webhook.model.meta import Ref, Wire
from webhook.model.pod import Pod

MOST_PLANS = 5
"""Each costs a search of the cluster, and every pod of a workload could be a group of its own."""


class Group(Wire):
    """Pods with the same phase, ranks and guards, and the first of them in full."""

    pods: list[str]
    example: Explanation


class WorkloadExplanation(Wire):
    """Also that of a pod that has gone, which has no groups."""

    subject: Ref
    groups: list[Group]
    preempted: list[Preemption]
    not_seen: list[str]


def explain_pods(pods: Sequence[Pod], explainer: Explainer) -> list[Group]:
    """Those that wait come first."""
    alike: defaultdict[Hashable, list[Pod]] = defaultdict(list)
    for pod in sorted(pods, key=lambda pod: (bool(pod.node), pod.finished, pod.name)):
        found = explainer.explain(pod, with_plan=False)
        state = (pod.phase, bool(pod.node), pod.terminating)
        alike[state, found.stored, found.effective, tuple(each.reason for each in found.guards)].append(pod)
    return [
        Group([pod.name for pod in group], explainer.explain(group[0], with_plan=number < MOST_PLANS))
        for number, group in enumerate(alike.values())
    ]

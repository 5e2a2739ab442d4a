"""Pods grouped by what makes them, each group with its rank today and the rank of its next pod."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from webhook.model.pod import Pod
from webhook.model.priority_request import PriorityRequest
from webhook.policy.catalog import PrioritySpec
from webhook.policy.rank import Rank, Refusal
from webhook.policy.ranker import Ranker
from webhook.preview.origins import Origins

_CRON_JOB_RUN = re.compile(r"(.+)-[0-9]{8,}")
"""A CronJob names each Job after its start, in minutes since 1970."""


@dataclass(eq=False)
class Workload:
    """Pods of one workload that ask or rank differently, as in the middle of a rollout, are kept apart."""

    namespace: str
    kind: str
    name: str
    sample: Pod
    pods: list[Pod]
    """Those that have not finished."""
    ask: PriorityRequest
    before: PrioritySpec
    ranked: Rank | Refusal | None
    """None where podrank would not touch its pods."""
    missing_class: str = ""

    @property
    def title(self) -> str:
        return f"{self.namespace}/{self.kind.lower()}/{self.name}"

    @cached_property
    def after(self) -> PrioritySpec | None:
        if self.ranked is None:
            return self.before
        return self.ranked.fields if isinstance(self.ranked, Rank) else None

    @cached_property
    def lowest(self) -> int:
        """Old and new pods run side by side for a while, and the lower are evicted first."""
        return min(self.before.priority, (self.after or self.before).priority)

    @cached_property
    def evictable(self) -> list[Pod]:
        return [] if self.kind == "Node" else [pod for pod in self.pods if pod.node and not pod.terminating]


def owner_of(pod: Pod) -> tuple[str, str]:
    """Read from names, so that the preview needs no right to list workloads."""
    owner = pod.controller
    if owner is None:
        return "Pod", pod.name
    if owner.kind == "ReplicaSet" and owner.name.endswith(
        suffix := f"-{pod.labels.get('pod-template-hash')}"
    ):
        return "Deployment", owner.name.removesuffix(suffix)
    if owner.kind == "Job" and (run := _CRON_JOB_RUN.fullmatch(owner.name)):
        return "CronJob", run[1]
    return owner.kind, owner.name


def find_workloads(ranker: Ranker, origins: Origins) -> list[Workload]:
    catalog = ranker.catalog
    groups: defaultdict[tuple[str, str, str, PriorityRequest, PrioritySpec], list[Pod]] = defaultdict(list)
    for pod in ranker.store.pods:
        kind, name = owner_of(pod)
        # Between its runs, finished pods are all that shows of a CronJob.
        if not pod.parse_error and (kind == "CronJob" or not pod.finished):
            named = catalog.classes.get(pod.ask.class_name) or catalog.unnamed
            before = PrioritySpec(
                pod.ask.class_name,
                named.value if pod.priority is None else pod.priority,
                pod.preemption_policy or named.preemption_policy,
            )
            groups[pod.namespace, kind, name, origins.successor(pod, catalog), before].append(pod)

    workloads = []
    for (namespace, kind, name, ask, before), pods in groups.items():
        live = sorted((pod for pod in pods if not pod.finished), key=lambda pod: pod.name)
        workload = Workload(namespace, kind, name, pods[0], live, ask, before, None)
        # A pod that a Node controls is a mirror pod.
        if (terms := ranker.namespace_policy(namespace)) is not None and kind != "Node":
            if ask.class_name and catalog.base(ask.class_name) is None:
                workload.missing_class = ask.class_name
            else:
                workload.ranked = ranker.rank(ask, terms)
        workloads.append(workload)
    return sorted(workloads, key=lambda each: (each.title, each.before.priority, each.before.class_name))

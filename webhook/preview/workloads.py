"""Pods grouped by what makes them, each group with its rank today and the rank of its next pod."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from webhook.model.names import LONGEST_NAME, NEVER, PREEMPT
from webhook.model.pod import Pod
from webhook.model.priority_request import TIER_GUESS, PriorityRequest
from webhook.policy.catalog import PrioritySpec
from webhook.policy.preemption_policy import BY_DEFAULT
from webhook.policy.rank import THROUGH_PODRANK, Rank, Refusal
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
    reach_before: float
    """Today it may evict what is below this."""
    ranked: Rank | Refusal | None = None
    """None where podrank would not touch its pods."""
    reach_after: float = -math.inf
    missing_class: str = ""

    @cached_property
    def title(self) -> str:
        """Other workloads' rows repeat it, and a name in a file may be of any length."""
        return "/".join(part[:LONGEST_NAME] for part in (self.namespace, self.kind.lower(), self.name))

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

    @property
    def after_is_guarded(self) -> bool:
        """Whatever its next pod evicts, podrank evicts for it."""
        return self.after is not None and self.after.preemption_policy == NEVER

    def next_preemptor(self) -> Pod | None:
        """Its next pod as it would be stored, if that could evict anything."""
        if self.after is None or self.reach_after == -math.inf:
            return None
        guessed = isinstance(self.ranked, Rank) and TIER_GUESS in self.ranked.reason
        return replace(
            self.sample,
            ask=replace(self.ask, class_name=self.after.class_name, tier_was_guessed=guessed),
            priority=self.after.priority,
            preemption_policy=self.after.preemption_policy,
            node="",
        )


def reach(fields: PrioritySpec, reason: str, podrank_preempts: bool) -> float:
    """A pod with these fields and this reason may evict what is below the answer."""
    if fields.preemption_policy == PREEMPT or (podrank_preempts and THROUGH_PODRANK in reason):
        return fields.priority
    if podrank_preempts and BY_DEFAULT in reason:
        return min(0, fields.priority)
    return -math.inf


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
        sample, served = pods[0], ask.scheduler in ranker.preempt_for
        reason = origins.reasons.get(sample.ref, "")
        today = reach(before, reason, served or THROUGH_PODRANK in reason)
        workload = Workload(namespace, kind, name, sample, live, ask, before, today, reach_after=today)
        # A pod that a Node controls is a mirror pod.
        if (terms := ranker.namespace_policy(namespace)) is not None and kind != "Node":
            if ask.class_name and catalog.base(ask.class_name) is None:
                workload.missing_class = ask.class_name
            else:
                workload.ranked = ranked = ranker.rank(ask, terms, group=ranker.group_rank(sample))
                workload.reach_after = (
                    reach(ranked.fields, ranked.reason, served) if isinstance(ranked, Rank) else -math.inf
                )
        workloads.append(workload)
    return sorted(workloads, key=lambda each: (each.title, each.before.priority, each.before.class_name))

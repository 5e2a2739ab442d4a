"""Who could evict whom afterwards, and cannot today.

A stock scheduler compares two priorities and nothing else. So workloads are pooled by their priorities and
the pools are compared: the cost follows the number of classes, and never the number of pairs of workloads.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace

from webhook.model.names import PREEMPT
from webhook.policy.catalog import PrioritySpec
from webhook.preemption.judging.preemptor import Preemptor, pod_preemptor
from webhook.preemption.judging.reasons import Reason
from webhook.preemption.judging.verdicts import judge
from webhook.preemption.state.cluster import Cluster
from webhook.preview.report import Risk
from webhook.preview.workloads import Workload

NAMED_PREEMPTORS = 5


@dataclass(eq=False)
class _Pool:
    """Workloads that can evict the same pods as each other, both today and afterwards."""

    before: float
    after: float
    preemptor: Preemptor
    workloads: list[Workload] = field(default_factory=list)
    namespaces: set[str] = field(default_factory=set)
    new_victims: int = 0


@dataclass
class _Threat:
    """All that could newly evict the pods at one pair of priorities."""

    names: tuple[str, ...]
    count: int
    highest: float
    strongest: Collection[Preemptor]
    pools: Sequence[_Pool]


def _reach(fields: PrioritySpec | None) -> float:
    """It may evict what is below this."""
    return fields.priority if fields and fields.preemption_policy == PREEMPT else -math.inf


class Exposure:
    def __init__(self, workloads: Sequence[Workload], cluster: Cluster, at: float) -> None:
        self._cluster, self._at = cluster, at
        self._pool_of: dict[Workload, _Pool] = {}
        pools: dict[tuple[object, ...], _Pool] = {}
        running: Counter[tuple[int, int]] = Counter()
        for workload in workloads:
            running[workload.before.priority, workload.lowest] += len(workload.evictable)
            before, after = _reach(workload.before), _reach(workload.after)
            if workload.after is not None and after > -math.inf and workload.kind != "Node":
                preemptor = self._next_pod(workload, workload.after)
                key = (before, after, preemptor.from_tier)
                self._pool_of[workload] = pool = pools.setdefault(key, _Pool(before, after, preemptor))
                pool.workloads.append(workload)
                pool.namespaces.add(workload.namespace)

        ordered = sorted(pools.values(), key=lambda pool: -pool.after)
        self._threats: dict[tuple[int, int], _Threat] = {}
        for (today, lowest), pods in running.items():
            if threats := [pool for pool in ordered if pool.after > lowest and pool.before <= today]:
                self._threats[today, lowest] = _summarise(threats)
                for pool in threats:
                    pool.new_victims += pods
        self._below = {
            reach: sum(pods for (today, _), pods in running.items() if today < reach)
            for reach in {_reach(workload.before) for workload in workloads}
        }

    def _next_pod(self, workload: Workload, fields: PrioritySpec) -> Preemptor:
        pod = replace(
            workload.sample,
            ask=replace(workload.ask, class_name=fields.class_name),
            priority=fields.priority,
            preemption_policy=fields.preemption_policy,
            node="",
        )
        return pod_preemptor(pod, self._cluster.ranker)

    def new_victims(self, workload: Workload) -> int:
        return self._pool_of[workload].new_victims if workload in self._pool_of else 0

    def victims_today(self, workload: Workload) -> int:
        return self._below[_reach(workload.before)]

    def is_threatened_from(self, workload: Workload, namespace: str) -> bool:
        threat = self._threats.get((workload.before.priority, workload.lowest))
        pools = threat.pools if threat and workload.evictable else ()
        return any(namespace in pool.namespaces for pool in pools)

    def risk(self, workload: Workload) -> Risk | None:
        threat = self._threats.get((workload.before.priority, workload.lowest))
        if threat is None or not workload.evictable:
            return None
        # A minimum runtime passes, so it is not counted as a guard.
        victims = [
            replace(self._cluster.pod_occupant(pod), safe_until=-math.inf) for pod in workload.evictable
        ]
        if workload.lowest < workload.before.priority:
            victims = [replace(each, stored=workload.lowest, effective=workload.lowest) for each in victims]
        outcomes = [
            Counter(verdict.reason for verdict in judge(preemptor, victims, self._at))
            for preemptor in threat.strongest
        ]
        worst = max(outcomes, key=lambda reasons: reasons[Reason.LOWER_PRIORITY])
        return Risk(
            len(victims),
            threat.names,
            threat.count,
            until_restarted=workload.after is not None and workload.after.priority >= threat.highest,
            unguarded=worst[Reason.LOWER_PRIORITY],
            guards=tuple(sorted(reason for reason in worst if not reason.allows)),
        )


def _summarise(pools: Sequence[_Pool]) -> _Threat:
    """`pools` come highest first. What the extender refuses the highest of a sort, it refuses the rest."""
    strongest: dict[tuple[bool, bool], Preemptor] = {}
    for pool in pools:
        strongest.setdefault((pool.preemptor.from_tier, pool.preemptor.may_preempt), pool.preemptor)
    names = islice((each.title for pool in pools for each in pool.workloads), NAMED_PREEMPTORS)
    count = sum(len(pool.workloads) for pool in pools)
    return _Threat(tuple(dict.fromkeys(names)), count, pools[0].after, strongest.values(), pools)

"""Who could evict whom afterwards, and cannot today.

A stock scheduler compares two priorities and nothing else. So workloads are pooled by their priorities and
the pools are compared: the cost follows the number of classes, and never the number of pairs of workloads.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from webhook.model.pod import Pod
from webhook.policy.effective import effective_priority
from webhook.preview.guards import ALLOWED, PASSING_GUARDS, Guards
from webhook.preview.report import Risk
from webhook.preview.workloads import Workload

NAMED_PREEMPTORS = 5

_Sort = tuple[bool, ...]
"""All that the guards ask of a preemptor but its priority. The first says whether they bind it."""


@dataclass(eq=False)
class _Pool:
    """Workloads that can evict the same pods as each other, both today and afterwards."""

    before: float
    after: float
    sort: _Sort
    preemptor: Pod
    workloads: list[Workload] = field(default_factory=list)
    namespaces: set[str] = field(default_factory=set)
    new_victims: int = 0


class Exposure:
    """The new preemptors and new victims among some workloads."""

    def __init__(self, workloads: Sequence[Workload], guards: Guards) -> None:
        self._guards = guards
        self._pool_of: dict[Workload, _Pool] = {}
        self._risks: dict[Workload, tuple[Risk, Sequence[_Pool]]] = {}
        pools: dict[tuple[object, ...], _Pool] = {}
        alike: defaultdict[tuple[int, int], list[Workload]] = defaultdict(list)
        self._running: Counter[int] = Counter()
        for workload in workloads:
            if workload.evictable:
                alike[workload.before.priority, workload.lowest].append(workload)
                self._running[workload.before.priority] += len(workload.evictable)
            if workload.kind != "Node" and (pod := workload.next_preemptor()):
                rank = effective_priority(pod, guards.ranker)
                sort = (workload.after_is_guarded, rank.from_tier, rank.ranked_by_qos, rank.never_by_default)
                key = (workload.reach_before, workload.reach_after, sort)
                self._pool_of[workload] = pool = pools.setdefault(key, _Pool(*key, pod))
                pool.workloads.append(workload)
                pool.namespaces.add(workload.namespace)

        ordered = sorted(pools.values(), key=lambda pool: -pool.after)
        for (today, lowest), victims in alike.items():
            if threats := [pool for pool in ordered if pool.after > lowest and pool.before <= today]:
                self._assess(victims, threats)
        reaches = {reach for each in workloads for reach in (each.reach_before, each.reach_after)}
        self._below = {
            reach: sum(pods for today, pods in self._running.items() if today < reach) for reach in reaches
        }

    def risk(self, workload: Workload) -> Risk | None:
        return self._risks[workload][0] if workload in self._risks else None

    def new_victims(self, workload: Workload) -> int:
        return self._pool_of[workload].new_victims if workload in self._pool_of else 0

    def victims_today(self, workload: Workload) -> int:
        return self._below[workload.reach_before]

    def victims_lost(self, workload: Workload) -> int:
        return max(0, self._below[workload.reach_before] - self._below[workload.reach_after])

    def is_threatened_from(self, workload: Workload, namespace: str) -> bool:
        pools = self._risks[workload][1] if workload in self._risks else ()
        return any(namespace in pool.namespaces for pool in pools)

    def _assess(self, victims: Sequence[Workload], threats: Sequence[_Pool]) -> None:
        """`threats` come highest first. What the guards refuse the highest of a sort, they refuse all."""
        strongest: dict[_Sort, Pod] = {}
        for pool in threats:
            strongest.setdefault(pool.sort, pool.preemptor)
        taken: Counter[_Sort] = Counter()
        summaries: dict[tuple[_Sort, ...], tuple[list[_Pool], tuple[str, ...], int]] = {}
        for workload in victims:
            pods = workload.evictable
            lowered_to = workload.lowest if workload.lowest < workload.before.priority else None
            verdicts = {sort: self._guards.verdicts(pod, pods, lowered_to) for sort, pod in strongest.items()}
            exposed = {sort: found[ALLOWED] if sort[0] else len(pods) for sort, found in verdicts.items()}
            taken.update(exposed)
            real = tuple(
                sort for sort, found in verdicts.items() if exposed[sort] or PASSING_GUARDS & set(found)
            )
            if not real:
                continue
            if real not in summaries:
                pools = [pool for pool in threats if pool.sort in real]
                titles = islice((each.title for pool in pools for each in pool.workloads), NAMED_PREEMPTORS)
                summaries[real] = pools, tuple(dict.fromkeys(titles)), sum(len(p.workloads) for p in pools)
            pools, named, count = summaries[real]
            worst = max((verdicts[sort] for sort in real), key=lambda found: found[ALLOWED])
            risk = Risk(
                len(pods),
                named,
                count,
                until_restarted=workload.after is not None and workload.after.priority >= pools[0].after,
                unguarded=worst[ALLOWED],
                guards=tuple(sorted(reason for reason in worst if not reason.allows)),
                exposed=max(exposed.values()),
            )
            self._risks[workload] = risk, pools
        for pool in threats:
            pool.new_victims += taken[pool.sort]

"""PodTopologySpread: the hard constraints."""

import math
from collections import Counter, defaultdict
from heapq import nsmallest

from webhook.model.affinity import SpreadConstraint
from webhook.model.placement import Placement
from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.framework import Finding, NodeFilter, Unresolvable, holds_its_domain, must_go
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.steps import Steps, in_batches
from webhook.preemption.victim import Victim

_VIOLATED = Unresolvable("topologySpreadConstraints")


def topology_spread(preemptor: Preemptor, snapshot: Snapshot) -> Steps[NodeFilter | None]:
    pod, spreads = preemptor.pod, []
    for constraint in pod.placement.spread:
        domain_of, domains = yield from _eligible(constraint, pod.placement, snapshot)
        selector, matching = constraint.selector, []
        # To kube-scheduler an empty selector matches the pod itself, and counts no other.
        if selector and not selector.empty:
            matching = yield from snapshot.pods.matching(pod.namespace, selector)
        spreads.append(_Spread(constraint, preemptor, domain_of, domains, matching))

    def check(node: NodeInfo) -> list[Finding]:
        findings = []
        for spread in spreads:
            if finding := spread.check(node):
                findings.append(finding)
        return findings

    return check if spreads else None


class _Spread:
    """The matching pods of one constraint, counted by domain."""

    def __init__(
        self,
        constraint: SpreadConstraint,
        preemptor: Preemptor,
        domain_of: dict[str, str],
        domains: int,
        matching: list[Victim],
    ) -> None:
        pod, selector = preemptor.pod, constraint.selector
        self._domain_of = domain_of
        self._nominated: Counter[str] = Counter()
        self._evictable: defaultdict[str, list[str]] = defaultdict(list)
        counted = []
        for other in matching:
            if other.leaves_at is None and other.node in domain_of:
                if holds_its_domain(other, preemptor):
                    counted.append(domain_of[other.node])
                    self._evictable[other.node].append(other.uid)
                elif other.stored >= preemptor.stored:
                    self._nominated[other.node] += 1
        counts = Counter(counted)
        slack = constraint.max_skew - bool(selector and selector.matches(pod.labels))
        empty = [0] * min(2, domains - len(counts))
        lowest, next_lowest, *_ = *empty, *nsmallest(2, counts.values()), math.inf, math.inf
        if domains < constraint.min_domains:
            lowest = next_lowest = 0
        # Evictions in a domain lower its own count, so it is the emptiest of the others that sets the limit.
        self._excess = {
            domain: count - slack - (next_lowest if count == lowest else lowest)
            for domain, count in counts.items()
        }
        self._excess_if_empty = -slack - next_lowest

    def check(self, node: NodeInfo) -> Finding | None:
        domain = self._domain_of.get(node.name)
        if domain is None:
            return _VIOLATED
        excess = self._excess.get(domain, self._excess_if_empty) + self._nominated.get(node.name, 0)
        if excess <= 0:
            return None
        here = self._evictable.get(node.name, ())
        return must_go(set(here), int(excess)) if excess <= len(here) else _VIOLATED


def _eligible(
    constraint: SpreadConstraint, placement: Placement, snapshot: Snapshot
) -> Steps[tuple[dict[str, str], int]]:
    """The domain of each node that counts, and the number of domains."""
    keys = frozenset(each.topology_key for each in placement.spread)
    affinity, taints = constraint.honors_affinity, constraint.honors_taints

    def work_out() -> Steps[tuple[dict[str, str], int]]:
        domain_of: dict[str, str] = {}
        for batch in in_batches(info.node for info in snapshot.nodes.values()):
            domain_of |= {
                node.name: node.labels[constraint.topology_key]
                for node in batch
                if node.labels.keys() >= keys
                and (not affinity or placement.selects(node))
                and (not taints or placement.tolerates(node))
            }
            yield
        return domain_of, len(set(domain_of.values()))

    selection = (placement.node_selector, placement.node_terms) if affinity else None
    question = ("spread", constraint.topology_key, keys, selection, placement.tolerations if taints else None)
    return (yield from snapshot.remembered(question, work_out))

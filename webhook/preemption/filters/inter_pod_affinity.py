"""InterPodAffinity: the pod's required terms, and other pods' required anti-affinity."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial

from webhook.model.affinity import AffinityTerm
from webhook.model.meta import Labels
from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.framework import (
    Condition,
    Finding,
    NodeFilter,
    Unresolvable,
    count_among,
    holds_its_domain,
    must_go,
)
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.steps import Steps, in_batches
from webhook.preemption.victim import Victim

_Domains = dict[str, dict[str, dict[str, str]]]
"""By topology key and value: the UID and node of each pod there."""
_REPELLED = Unresolvable("podAntiAffinity")


def pod_anti_affinity(preemptor: Preemptor, snapshot: Snapshot) -> Steps[NodeFilter | None]:
    pod = preemptor.pod
    conflicts = yield from snapshot.pods.repelling(pod, snapshot.namespace_labels(pod.namespace))
    for term in pod.anti_affinity:
        conflicts.setdefault(term.topology_key, []).extend((yield from _matching(term, snapshot)))
    domains = _no_domains()
    nominated: set[str] = set()
    for key, others in conflicts.items():
        for batch in in_batches(others):
            _add_to(domains, key, [other for other in batch if holds_its_domain(other, preemptor)], snapshot)
            nominated.update(
                other.node
                for other in batch
                if other.nominated
                and other.stored >= preemptor.stored
                and key in snapshot.nodes[other.node].node.labels
            )
            yield

    def check(node: NodeInfo) -> Iterator[Finding]:
        if node.name in nominated:
            yield _REPELLED
        for key, by_value in domains.items():
            value = node.node.labels.get(key)
            if value is not None and (pods := by_value.get(value)):
                local = len(pods) <= len(node.pods) and all(where == node.name for where in pods.values())
                yield must_go(pods) if local else _REPELLED

    return check if conflicts else None


def pod_affinity(preemptor: Preemptor, snapshot: Snapshot) -> Steps[NodeFilter | None]:
    pod, terms = preemptor.pod, preemptor.pod.placement.affinity
    if not terms:
        return None

    def matches_all(namespace: str, labels: Labels) -> bool:
        return all(term.matches(namespace, labels, snapshot.namespace_labels(namespace)) for term in terms)

    # Pods that want to be with their own kind follow the first one, from its nomination on.
    self_affine = matches_all(pod.namespace, pod.labels)
    domains = _no_domains()
    for batch in in_batches((yield from _matching(terms[0], snapshot))):
        partners = [
            other
            for other in batch
            if (not other.nominated or (self_affine and holds_its_domain(other, preemptor)))
            and (len(terms) == 1 or matches_all(other.pod.namespace, other.pod.labels))
        ]
        for term in terms:
            _add_to(domains, term.topology_key, partners, snapshot)
        yield
    everywhere = {uid for by_value in domains.values() for pods in by_value.values() for uid in pods}

    def keeps_one(pods: dict[str, str], victims: Sequence[Victim]) -> bool:
        def all_go(uids: Collection[str]) -> bool:
            return sum(count_among(uids, victim) for victim in victims) == len(uids)

        # The first of its kind may go anywhere.
        return not all_go(pods) or (self_affine and all_go(everywhere))

    def check(node: NodeInfo) -> Iterator[Finding]:
        for term in terms:
            value = node.node.labels.get(term.topology_key)
            pods = {} if value is None else domains.get(term.topology_key, {}).get(value, {})
            if value is None or not (pods or (self_affine and not everywhere)):
                yield Unresolvable("podAffinity")
            elif pods:
                yield Condition(partial(keeps_one, pods))

    return check


def _matching(term: AffinityTerm, snapshot: Snapshot) -> Steps[list[Victim]]:
    namespaces: Iterable[str] = term.namespaces
    if term.namespace_selector is not None:
        namespaces = (
            name for name in snapshot.pods.namespaces() if term.covers(name, snapshot.namespace_labels(name))
        )
    found = []
    for namespace in namespaces:
        found += yield from snapshot.pods.matching(namespace, term.selector)
    return found


def _no_domains() -> _Domains:
    return defaultdict(lambda: defaultdict(dict))


def _add_to(domains: _Domains, key: str, pods: Iterable[Victim], snapshot: Snapshot) -> None:
    nodes, by_value = snapshot.nodes, domains[key]
    for other in pods:
        if (value := nodes[other.node].node.labels.get(key)) is not None:
            by_value[value][other.uid] = other.node

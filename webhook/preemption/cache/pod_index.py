"""Finds the pods that a selector matches, and those whose anti-affinity matches a pod."""

from collections.abc import Hashable, Iterable
from itertools import product
from typing import Any

from immutables import Map

from webhook.model.affinity import AffinityTerm
from webhook.model.meta import Labels, Record
from webhook.model.pod import Pod
from webhook.model.selector import Selector, anchors_in
from webhook.preemption.steps import Steps, in_batches
from webhook.preemption.victim import Victim

_KEYS_PER_TERM = 8
"""A term that lists more namespaces is filed under any namespace."""
_EMPTY: Map[Any, Any] = Map()
_Groups = Map[Hashable, Map[Hashable, Map[str, Victim]]]


class PodIndex(Record):
    """The pods that are on a node or nominated to one. Changing it makes a new one."""

    by_labels: _Groups = _EMPTY
    """By namespace, then by labels, so that a selector is tried once for all replicas."""
    by_anti_affinity: _Groups = _EMPTY
    """By something that a term requires, then by term, so that a pod meets few terms that do not match."""

    def namespaces(self) -> Iterable[Any]:
        return self.by_labels.keys()

    def matching(self, namespace: str, selector: Selector) -> Steps[list[Victim]]:
        found: list[Victim] = []
        for batch in in_batches(self.by_labels.get(namespace, _EMPTY).values()):
            for alike in batch:
                pods = alike.values()
                if selector.matches(next(iter(pods)).pod.labels):
                    found += pods
            yield
        return found

    def repelling(self, pod: Pod, namespace_labels: Labels) -> Steps[dict[str, list[Victim]]]:
        """By topology key, the pods with a required anti-affinity term that matches `pod`."""
        if not self.by_anti_affinity:
            return {}
        keys = product((pod.namespace, *anchors_in(namespace_labels)), anchors_in(pod.labels))
        filed = (each for key in keys for each in self.by_anti_affinity.get(key, _EMPTY).items())
        found: dict[str, list[Victim]] = {}
        for batch in in_batches(filed):
            for term, holders in batch:
                assert isinstance(term, AffinityTerm)
                if term.matches(pod.namespace, pod.labels, namespace_labels):
                    found.setdefault(term.topology_key, []).extend(holders.values())
            yield
        return found

    def changed(self, removed: Iterable[Victim], added: Iterable[Victim]) -> "PodIndex":
        by_labels, by_anti_affinity = self.by_labels, self.by_anti_affinity
        for change, victims in ((_without, removed), (_with, added)):
            for victim in victims:
                pod = victim.pod
                # Replicas share one map of labels, which lives as long as any of them is here.
                by_labels = change(by_labels, pod.namespace, id(pod.labels), victim)
                for term in pod.anti_affinity:
                    for key in _keys_of(term):
                        by_anti_affinity = change(by_anti_affinity, key, term, victim)
        return PodIndex(by_labels, by_anti_affinity)


def _keys_of(term: AffinityTerm) -> set[Hashable]:
    scopes: list[Hashable] = list(term.namespaces)
    if term.namespace_selector is not None:
        scopes += term.namespace_selector.anchors()[0]
    anchors = term.selector.anchors()[0]
    if len(scopes) * len(anchors) > _KEYS_PER_TERM:
        scopes = [None]
    return {(scope, anchor) for scope in scopes for anchor in anchors}


def _with(groups: _Groups, outer: Hashable, inner: Hashable, victim: Victim) -> _Groups:
    group = groups.get(outer, _EMPTY)
    return groups.set(outer, group.set(inner, group.get(inner, _EMPTY).set(victim.uid, victim)))


def _without(groups: _Groups, outer: Hashable, inner: Hashable, victim: Victim) -> _Groups:
    group = groups.get(outer, _EMPTY)
    pods = group.get(inner, _EMPTY)
    # A pod that moved from its nominated node to another may have been added there first.
    if pods.get(victim.uid) is not victim:
        return groups
    group = group.set(inner, pods.delete(victim.uid)) if len(pods) > 1 else group.delete(inner)
    return groups.set(outer, group) if group else groups.delete(outer)

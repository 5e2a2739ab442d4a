"""Pod affinity, anti-affinity and topology spread. Each filter takes a `Trial`."""

from tests.oracle.cluster import dig
from tests.oracle.labels import REQUIRED, asks_for, selects, tolerates


def _terms(pod, kind):
    return dig(pod.spec, "affinity", kind, REQUIRED, default=())


def _selects_pod(rule, owner, other):
    """`rule` is a term or a spread constraint of the pod `owner`."""

    def alike(field):
        keys = (key for key in rule.get(field, ()) if key in owner.labels)
        return [other.labels.get(key) == owner.labels[key] for key in keys]

    selected = selects(rule.get("labelSelector"), other.labels)
    return selected and all(alike("matchLabelKeys")) and not any(alike("mismatchLabelKeys"))


def _matches(cluster, term, owner, other):
    listed, selector = term.get("namespaces", []), term.get("namespaceSelector")
    if not listed and selector is None:
        listed = [owner.namespace]
    in_scope = other.namespace in listed or selects(
        selector, cluster.get("Namespace", other.namespace).labels
    )
    return in_scope and _selects_pod(term, owner, other)


def _same_domain(term, node, other_node):
    key = term["topologyKey"]
    return key in node.labels and node.labels[key] == other_node.labels.get(key)


def pod_affinity(trial):
    if not (terms := _terms(trial.pod, "podAffinity")):
        return True

    def is_wanted(other):
        return all(_matches(trial.cluster, term, trial.pod, other) for term in terms)

    keys = {term["topologyKey"] for term in terms}
    hosts = [node for other, node in trial.placed.items() if is_wanted(other) and keys & node.labels.keys()]
    if not hosts:  # the first of a series may go anywhere
        return keys <= trial.node.labels.keys() and is_wanted(trial.pod)
    return all(any(_same_domain(term, trial.node, host) for host in hosts) for term in terms)


def own_anti_affinity(trial):
    return not any(
        _same_domain(term, trial.node, node) and _matches(trial.cluster, term, trial.pod, other)
        for term in _terms(trial.pod, "podAntiAffinity")
        for other, node in trial.placed.items()
    )


def others_anti_affinity(trial):
    return not any(
        _same_domain(term, trial.node, node) and _matches(trial.cluster, term, other, trial.pod)
        for other, node in trial.placed.items()
        for term in _terms(other, "podAntiAffinity")
    )


def _skew(trial, constraint, keys):
    pod, key = trial.pod, constraint["topologyKey"]
    eligible = [
        node
        for node in trial.cluster.nodes
        if keys <= node.labels.keys()
        and (constraint.get("nodeAffinityPolicy") == "Ignore" or asks_for(pod, node))
        and (constraint.get("nodeTaintsPolicy") != "Honor" or tolerates(pod, node))
    ]
    counts = {node.labels[key]: 0 for node in eligible}
    for other, node in trial.placed.items():
        counted = node in eligible and other.namespace == pod.namespace and not other.terminating
        if counted and _selects_pod(constraint, pod, other):
            counts[node.labels[key]] += 1
    fewest = min(counts.values()) if len(counts) >= constraint.get("minDomains", 1) else 0
    return counts.get(trial.node.labels[key], 0) + _selects_pod(constraint, pod, pod) - fewest


def topology_spread(trial):
    constraints = trial.pod.spec.get("topologySpreadConstraints", ())
    hard = [each for each in constraints if each["whenUnsatisfiable"] == "DoNotSchedule"]
    keys = {each["topologyKey"] for each in hard}
    return keys <= trial.node.labels.keys() and all(_skew(trial, c, keys) <= c["maxSkew"] for c in hard)

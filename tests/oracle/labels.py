"""Label selectors, node selectors and taints."""

from tests.oracle.cluster import dig

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def _meets(labels, requirement):
    value, values = labels.get(requirement["key"]), requirement.get("values", ())
    outcomes = {
        "In": value in values,
        "NotIn": value not in values,
        "Exists": value is not None,
        "DoesNotExist": value is None,
    }
    return outcomes[requirement["operator"]]


def selects(selector, labels):
    """A missing selector selects nothing, and an empty one everything."""
    return (
        selector is not None
        and selector.get("matchLabels", {}).items() <= labels.items()
        and all(_meets(labels, each) for each in selector.get("matchExpressions", ()))
    )


def selects_node(node_selector, node):
    return node_selector is None or any(selects(t, node.labels) for t in node_selector["nodeSelectorTerms"])


def asks_for(pod, node):
    """Whether the pod's node selector and required node affinity allow the node."""
    affinity = dig(pod.spec, "affinity", "nodeAffinity", REQUIRED)
    return pod.spec.get("nodeSelector", {}).items() <= node.labels.items() and selects_node(affinity, node)


def tolerates(pod, node):
    def covers(toleration, taint):
        return (
            toleration.get("key") in (None, taint["key"])
            and toleration.get("effect") in (None, taint["effect"])
            and (toleration.get("operator") == "Exists" or toleration.get("value") == taint.get("value"))
        )

    return all(
        any(covers(toleration, taint) for toleration in pod.spec.get("tolerations", ()))
        for taint in node.spec.get("taints", ())
        if taint["effect"] != "PreferNoSchedule"
    )

"""Where pods may go: taints, node and pod affinity, spread, ports and nominations."""

from sandbox.objects import present
from tests.oracle.labels import REQUIRED
from tests.seeded.draft import container, name_of, rank
from tests.support.clusters import ago


def _node_selector(key, values, operator):
    return {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": operator, "values": values}]}]
    }


def taints(draft):
    for node in draft.some(draft.nodes, 0.4):
        effect = draft.rng.choice(["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"])
        node["spec"]["taints"] = [{"key": "special", "value": draft.rng.choice("xy"), "effect": effect}]
    for pod in draft.some(draft.waiting, 0.4):
        pod["spec"]["tolerations"] = [
            {"key": "special"} | draft.rng.choice([{"operator": "Exists"}, {"value": "x"}])
        ]


def node_affinity(draft):
    for pod in draft.some(draft.waiting, 0.8):
        selector = _node_selector(draft.zone_key, [draft.rng.choice("pq")], draft.rng.choice(["In", "NotIn"]))
        pod["spec"].setdefault("affinity", {})["nodeAffinity"] = {REQUIRED: selector}


def ports(draft):
    """A kubelet runs no second holder of a port, and the scheduler would miscount one."""

    def listen(pod, protocol):
        address = draft.rng.choice([None, None, "127.0.0.1", "127.0.0.2"])
        container(pod)["ports"] = [present(containerPort=80, hostPort=80, protocol=protocol, hostIP=address)]

    for node in draft.nodes:
        holders = draft.some(draft.pods_on(node), 0.6)
        for pod, protocol in zip(holders, ("TCP", "UDP"), strict=False):
            listen(pod, protocol)
    for pod in draft.some([*draft.waiting, *draft.nominees], 0.8):
        listen(pod, "TCP")


def _label_selector(draft):
    app = draft.rng.choice("aab")
    return draft.rng.choice(
        [
            {"matchLabels": {"app": app}},
            {"matchLabels": {"app": app}},
            {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [app]}]},
            {"matchExpressions": [{"key": "app", "operator": "Exists"}]},
        ]
    )


def _term(draft, key):
    scopes = [
        {},
        {},
        {"namespaces": [draft.away]},
        {"namespaceSelector": {}},
        {"namespaceSelector": {"matchLabels": {"team": draft.rng.choice("xyz")}}},
        {"namespaces": [draft.home], "namespaceSelector": {"matchLabels": {"team": "y"}}},
    ]
    keys = [{}, {}, {"matchLabelKeys": ["revision", "absent"]}, {"mismatchLabelKeys": ["revision"]}]
    term = {"topologyKey": key, "labelSelector": _label_selector(draft)}
    return term | draft.rng.choice(scopes) | draft.rng.choice(keys)


def _require(draft, pods, kind, keys):
    for pod in pods:
        terms = [_term(draft, draft.rng.choice(keys)) for _ in range(draft.rng.choice([1, 1, 1, 2]))]
        pod["spec"].setdefault("affinity", {})[kind] = {REQUIRED: terms}


def pod_affinity(draft):
    _require(draft, draft.waiting, "podAffinity", [draft.host_key, draft.zone_key])


def own_anti_affinity(draft):
    _require(draft, draft.waiting, "podAntiAffinity", [draft.host_key, draft.host_key, draft.zone_key])


def others_anti_affinity(draft):
    pods = draft.some([*draft.running, *draft.nominees], 0.4)
    _require(draft, pods, "podAntiAffinity", [draft.host_key, draft.host_key, draft.zone_key])


def host_anti_affinity(draft):
    _require(draft, draft.some(draft.pods, 0.3), "podAntiAffinity", [draft.host_key])


def topology_spread(draft):
    rng = draft.rng
    for pod in draft.waiting:
        own = {"matchLabels": {"app": pod["metadata"]["labels"]["app"]}}
        pod["spec"]["topologySpreadConstraints"] = [
            present(
                topologyKey=key,
                maxSkew=rng.choice([1, 1, 1, 2]),
                whenUnsatisfiable=(action := "DoNotSchedule" if draft.chance(0.9) else "ScheduleAnyway"),
                labelSelector=own if draft.chance(0.6) else _label_selector(draft),
                minDomains=rng.choice([None, None, 3, 5]) if action == "DoNotSchedule" else None,
                matchLabelKeys=rng.choice([None, None, ["revision", "absent"]]),
                nodeAffinityPolicy=rng.choice([None, "Honor", "Ignore"]),
                nodeTaintsPolicy=rng.choice([None, "Honor", "Ignore"]),
            )
            for key in rng.sample([draft.zone_key, draft.host_key], rng.choice([1, 1, 2]))
        ]


def spread_past_a_closed_node(draft):
    """The node has none of the pods, so it sets the minimum unless an inclusion policy leaves it out."""
    closed, by_taint = draft.nodes[0], draft.chance(0.5)
    if by_taint:
        closed["spec"]["taints"] = [{"key": "closed", "effect": "NoSchedule"}]
    for pod in draft.pods:
        pod["metadata"]["labels"]["spread"] = "no" if pod in draft.pods_on(closed) else "yes"
    for pod in draft.waiting:
        if not by_taint:
            selector = _node_selector(draft.host_key, [name_of(closed)], "NotIn")
            pod["spec"].setdefault("affinity", {})["nodeAffinity"] = {REQUIRED: selector}
        constraint = {
            "topologyKey": draft.host_key,
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"spread": "yes"}},
        }
        policies = {"nodeTaintsPolicy": "Honor"} if by_taint else {"nodeAffinityPolicy": "Ignore"}
        pod["spec"]["topologySpreadConstraints"] = [constraint | (policies if draft.chance(0.7) else {})]


def nominations(draft):
    """No node suits these pods and they may not preempt, so a scheduler leaves their nominations alone."""
    for node in draft.some(draft.nodes, 0.5):
        pod = draft.pending(f"{name_of(node)}-nominee", 1)
        rank(pod, draft.rng.choice([1, 10, 50]), "-never")
        pod["spec"] |= {"nodeSelector": {"cluster": "none"}, "preemptionPolicy": "Never"}
        draft.nominees.append(pod | {"status": {"nominatedNodeName": name_of(node)}})


def slow_terminations(draft):
    """Of a high priority, since kube-scheduler would wait for a lower pod however long it takes."""
    for pod in draft.some(draft.running, 0.2):
        rank(pod, 50)
        pod["metadata"]["deletionTimestamp"] = ago(-86_400)

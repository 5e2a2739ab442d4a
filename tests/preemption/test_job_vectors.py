"""kube-batch's and Volcano's answers. Some are from Volcano's tests, the rest model-labelled."""

import json

from sandbox import objects
from tests.support.clusters import cluster_of, plan_for

DIFFERENCES = {
    # podrank reads no Queues, so it evicts for room on a node and never for a queue's capability.
    "volcano-queue-cap-forces-eviction": [],
    "volcano-queue-cap-picks-lowest-task": [],
    "volcano-evict-only-on-winning-node": ["c1/preemptee1"],
    # With job priorities off the pods' own decide, where upstream evicts equals.
    "kube-batch-same-job-no-priority-plugin": [],
    "kube-batch-two-jobs-no-priority-plugin": [],
    # As in kube-batch, a minimum of one is no gang: otherwise no lone pod could be preempted.
    "volcano-min-member-one": ["c1/old1"],
    # kube-batch judges each victim alone, and breaks the gang.
    "kube-batch-two-victims-one-spare": [],
    # A reclaim may carry the plan out, so it is given, with `queue` unchecked.
    "kube-batch-other-queue-kept": ["c1/old1"],
    "volcano-other-queue-kept": ["c1/old1"],
}


def evicted(case):
    """By the plans of all its groups, under a policy that leaves the pods' own fields as they are."""
    for node in case["nodes"]:
        node["status"]["allocatable"].setdefault("pods", "110")
    for pod in case["pods"]:
        pod["spec"].setdefault("schedulerName", "volcano")
    namespaces = [objects.namespace(name) for name in {pod["metadata"]["namespace"] for pod in case["pods"]}]
    policy = {
        "priority": {"enabled": False},
        "preemptionPolicy": {"enabled": False},
        "victims": {"gangs": "Surplus"},  # upstream never takes a gang whole
        "jobs": {"enablePreemptable": "priority" in case["preemptable_plugins"]},
    }
    parts = (case[key] for key in ("priorityclasses", "nodes", "podgroups", "pods"))
    cluster = cluster_of(*namespaces, *(each for part in parts for each in part), policy=policy)
    plans = [plan_for(cluster, group) for group in case["podgroups"]]
    victims = (victim for plan in plans for each in plan.victims for victim in each.pods)
    return sorted("/".join(victim.subject.key) for victim in victims)


def test_plans_evict_what_upstream_does_but_for_the_known_differences(shared):
    cases = json.loads((shared / "vectors" / "job_priority.json").read_text())
    answers = {case["name"]: (evicted(case), case["expect_evicted"]) for case in cases}
    assert {name: ours for name, (ours, theirs) in answers.items() if ours != theirs} == DIFFERENCES

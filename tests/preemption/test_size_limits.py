"""An object past a limit costs its own namespace, and no other."""

import pytest

from benchmarks.dear_objects import (
    REQUIRED,
    Tenant,
    absent_labels,
    anti_affinity,
    large_claims,
    large_groups,
    large_pods,
)
from sandbox import objects, storage
from sandbox.objects import node
from tests.support.clusters import (
    PROTECTED,
    budget,
    cluster_of,
    drop,
    placements,
    plan_for,
    put,
    reasons,
    running,
    subject,
    verdicts,
    waiting,
)
from webhook.model.budget import MAX_SELECTOR_SIZE
from webhook.model.size_limits import LARGEST_BYTES, NAMESPACE_BYTES, ORDINARY_BYTES, size_of
from webhook.preemption import MAX_BUDGETS_PER_POD

TENANT = Tenant("default", ["n1"])


def labels_of(size):
    """About that many bytes."""
    return {f"{number:044}": "" for number in range(size // 50)}


def test_no_dear_object_leaves_a_large_record():
    tenant = Tenant("default", ["n1"], scale=0.1)
    manifests = [
        *large_pods(Tenant("default", ["n1"], scale=0.2)),
        *large_claims(tenant),
        *large_groups(tenant),
    ]
    cluster = cluster_of(*manifests)
    assert max(size_of(subject(cluster, each)) for each in manifests) <= ORDINARY_BYTES


@pytest.mark.parametrize(
    "large",
    [
        pytest.param({"labels": labels_of(2 * LARGEST_BYTES)}, id="labels"),
        pytest.param({"affinity": anti_affinity(1000, "a")}, id="anti-affinity"),
        pytest.param({"requests": {f"a/{number}": "1" for number in range(9000)}}, id="resources"),
    ],
)
def test_a_pod_past_the_limit_still_takes_its_room_and_is_still_a_victim(large):
    pod = running("large", **large)
    cluster = cluster_of(node("n1", cpu=1), pod)
    assert subject(cluster, pod).over_limit
    assert placements(plan_for(cluster, waiting())) == {"preemptor": ("n1", ["large"])}


def test_it_keeps_its_protection_and_its_smaller_parts():
    protected = running("protected", labels=PROTECTED | labels_of(2 * LARGEST_BYTES))
    covered = running("covered", labels={"app": "web"}, affinity=anti_affinity(1000, "a"))
    cluster = cluster_of(protected, covered, budget("web", 0))
    assert reasons(cluster, waiting(), protected, covered) == ["Protected", "DisruptionBudget"]


def test_nobody_is_evicted_for_it():
    pod = waiting(labels=labels_of(2 * LARGEST_BYTES))
    found = plan_for(cluster_of(node("n1", cpu=1), running("a"), pod), pod)
    assert (found.feasible, found.unchecked) == (False, ("sizeLimit",))


def node_affinity(*expressions):
    return {
        "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": expressions}]}}}
    }


def not_on(count):
    return {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": [f"x{n}" for n in range(count)]}


def avoiding(selector):
    return {"affinity": {"podAntiAffinity": {REQUIRED: [{"labelSelector": selector, "topologyKey": "zone"}]}}}


@pytest.mark.parametrize(
    ("most", "constraints"),
    [
        pytest.param(16, lambda n: {"affinity": anti_affinity(n, "a")}, id="affinity terms"),
        pytest.param(64, lambda n: avoiding(absent_labels(n)), id="expressions over pods"),
        pytest.param(64, lambda n: node_affinity(*[not_on(1)] * n), id="expressions over nodes"),
        pytest.param(1023, lambda n: node_affinity(not_on(n)), id="values"),
        pytest.param(128, lambda n: {"tolerations": [{"operator": "Exists"}] * n}, id="tolerations"),
        pytest.param(128, lambda n: {"volumes": storage.mounting(*["data"] * n)}, id="claims"),
    ],
)
def test_a_pod_with_too_many_constraints_gets_no_plan_even_if_it_is_not_stored(most, constraints):
    cluster = cluster_of(node("n1", cpu=1), running("a"), *storage.bound_pair("data"))
    assert plan_for(cluster, waiting(**constraints(most))).feasible
    found = plan_for(cluster, waiting(**constraints(most + 1)))
    assert (found.feasible, found.unchecked) == (False, ("sizeLimit",))


def test_a_namespace_has_an_allowance_for_large_pods_which_a_deletion_gives_back():
    labels = labels_of(LARGEST_BYTES - ORDINARY_BYTES)
    pods = [running(f"p{number:03}", labels=labels) for number in range(50)]
    theirs, ordinary = running("theirs", namespace="other", labels=labels), running("ordinary")
    cluster = cluster_of(*pods, *pods, theirs, ordinary)
    fitting = NAMESPACE_BYTES // (size_of(subject(cluster, pods[0])) - ORDINARY_BYTES)
    assert [bool(subject(cluster, pod).over_limit) for pod in pods] == [False] * fitting + [True] * (
        50 - fitting
    )
    assert not any(subject(cluster, pod).over_limit for pod in (theirs, ordinary))
    assert not subject(put(drop(cluster, pods[0]), pods[-1]), pods[-1]).over_limit


def test_a_claim_past_the_limit_leaves_its_pod_unchecked():
    claim = storage.claim("data", selector=absent_labels(5000))
    found = plan_for(cluster_of(node("n1"), claim), waiting(volumes=storage.mounting("data")))
    assert (found.feasible, found.unchecked) == (False, ("persistentvolumeclaims",))


def matching_nothing(number, terms):
    """No index can tell that it covers no pod."""
    selector = absent_labels(terms - 1)
    selector["matchExpressions"].append({"key": "app", "operator": "DoesNotExist"})
    return TENANT.budget(number, selector)


@pytest.mark.parametrize(
    ("count", "terms", "reason"),
    [
        pytest.param(MAX_BUDGETS_PER_POD, 1, "LowerPriority", id="as many as may be tried"),
        pytest.param(MAX_BUDGETS_PER_POD + 1, 1, "DisruptionBudget", id="one more"),
        pytest.param(2, MAX_SELECTOR_SIZE // 2, "LowerPriority", id="as many terms as may be tried"),
        pytest.param(2, MAX_SELECTOR_SIZE // 2 + 1, "DisruptionBudget", id="more terms"),
    ],
)
def test_too_many_budgets_for_one_pod_keep_it_and_no_other_namespaces(count, terms, reason):
    ours, theirs = running("ours", labels={"app": "a"}), running("theirs", namespace="other")
    budgets = (matching_nothing(number, terms) for number in range(count))
    cluster = cluster_of(objects.namespace("other"), ours, theirs, *budgets)
    (found, message), (other, _) = verdicts(cluster, waiting(), ours, theirs)
    assert (found, other) == (reason, "LowerPriority")
    assert ("than podrank evaluates" in message) == (reason == "DisruptionBudget")


def test_a_thousand_budgets_that_each_name_their_pods_are_within_the_limit():
    shared = {"app.kubernetes.io/part-of": "shop"}
    budgets = [budget(f"app-{n}", 0, selector={"app": f"app-{n}"} | shared) for n in range(1000)]
    covered, free = (running(name, labels={"app": name} | shared) for name in ("app-7", "free"))
    assert reasons(cluster_of(covered, free, *budgets), waiting(), covered, free) == [
        "DisruptionBudget",
        "LowerPriority",
    ]


def test_an_anti_affinity_that_lists_many_namespaces_holds_in_those_alone():
    listed = [f"ns-{number}" for number in range(50)]
    term = {"labelSelector": {}, "namespaces": listed, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    cluster = cluster_of(node("n1"), objects.namespace("ns-7"), running("a", affinity=affinity))
    assert placements(plan_for(cluster, waiting())) == {"preemptor": ("n1", [])}
    assert placements(plan_for(cluster, waiting(namespace="ns-7"))) == {"preemptor": ("n1", ["a"])}

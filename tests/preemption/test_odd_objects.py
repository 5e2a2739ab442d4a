"""One odd object never stops the cache, and is never taken as preemptible by mistake."""

import pytest

from sandbox import objects
from sandbox.objects import member_of, node, pod_group
from tests.support.clusters import (
    budget,
    cluster_of,
    held,
    placements,
    plan_for,
    put,
    reasons,
    running,
    verdicts,
    waiting,
    wanted,
)

SOUND = (node("n1", cpu=9), node("n2", cpu=1), running("b", 2, "n2"), held("s", 2, "n2", cpu=0))


def changed(manifest, part, **fields):
    return manifest | {part: manifest[part] | fields}


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        pytest.param(running("odd", cpu="lots"), "lots", id="a bad quantity"),
        pytest.param(running("odd", cpu="-1"), "negative", id="a negative quantity"),
        pytest.param(changed(held("odd"), "spec", template=None), "spec.template", id="no template"),
        pytest.param(held("odd", spec={"ttl": "1d"}), "1d", id="a bad ttl"),
        pytest.param(held("odd", "low"), "priority", id="a priority in words"),
        pytest.param(changed(held("odd"), "status", allocatable={"cpu": "x"}), "cpu", id="a bad status"),
        pytest.param(changed(held("odd"), "status", currentOwners="all"), "currentOwners", id="bad owners"),
        pytest.param(changed(held("odd"), "status", phase=["Available"]), "phase", id="a bad phase"),
        pytest.param(held("odd") | {"spec": "none"}, "spec", id="a spec that is no object"),
    ],
)
def test_an_unreadable_object_is_kept_and_its_node_is_left_alone(odd, cause):
    cluster = cluster_of(*SOUND, odd)
    for preemptor in (waiting(), waiting(priority=2 * 10**9)) if odd["kind"] == "Pod" else [wanted()]:
        ((reason, message),) = verdicts(cluster, preemptor, odd)
        assert reason in ("Protected", "ReservationHasNoPriority")
        assert cause in message
    assert placements(plan_for(cluster, waiting())) == {"preemptor": ("n2", ["b"])}
    assert not plan_for(cluster, odd).feasible
    assert reasons(cluster, odd, running("b")) == ["PreemptorMayNotPreempt"]


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        pytest.param(running("odd", 2**31), "priority", id="a priority past int32"),
        pytest.param(running("odd", labels={"a": 1}), "labels", id="a label that is no text"),
        pytest.param(running("odd", affinity=[]), "affinity", id="affinity of the wrong type"),
    ],
)
def test_an_unreadable_pod_whose_requests_can_be_read_takes_only_its_own_room(odd, cause):
    cluster = cluster_of(node("n1", cpu=2), running("a"), odd)
    ((reason, message),) = verdicts(cluster, waiting(), odd)
    assert (reason, cause in message) == ("Protected", True)
    assert placements(plan_for(cluster, waiting())) == {"preemptor": ("n1", ["a"])}
    assert not plan_for(cluster, waiting(cpu=2)).feasible
    assert not plan_for(cluster, odd).feasible


def test_a_corrected_object_is_judged_again():
    cluster = cluster_of(node("n1", cpu=1), running("a", cpu="lots"))
    assert plan_for(cluster, waiting()).excluded == {"unreadableObject": 1}
    assert placements(plan_for(put(cluster, running("a")), waiting())) == {"preemptor": ("n1", ["a"])}


def test_a_long_flaw_is_cut_short():
    odd = running("odd", requests={"x" * 100_000: "lots"})
    assert len(verdicts(cluster_of(odd), waiting(), odd)[0][1]) < 500


@pytest.mark.parametrize("limit", ["1" * 70, "10e10002", f"1e{2**62}"])
def test_a_huge_limit_that_the_api_server_accepts_protects_nobody(limit):
    pod = running("a", resources={"requests": {"cpu": "1"}, "limits": {"memory": limit}})
    assert reasons(cluster_of(pod), waiting(), pod) == ["LowerPriority"]


def test_an_unreadable_group_has_no_surplus_and_outranks_every_job():
    odd, ours = pod_group("odd", min_member="two"), pod_group("ours", priority_class="high")
    pod = running("a", **member_of(odd))
    cluster = cluster_of(objects.priority_class("high", 1000), odd, ours, pod)
    assert reasons(cluster, waiting(), pod, odd) == ["GangMinimum", "Protected"]
    assert reasons(cluster, waiting(**member_of(ours)), pod) == ["NotLowerPriority"]
    assert reasons(cluster, waiting(**member_of(odd)), running("b")) == ["PreemptorMayNotPreempt"]
    assert "minMember" in plan_for(cluster, odd).message


@pytest.mark.parametrize("minimum", ["two", "-1", "1_0", "4294967296"])
def test_a_junk_gang_minimum_leaves_nothing_to_spare(minimum):
    prefix = "gang.scheduling.koordinator.sh"
    pod = running("a", annotations={f"{prefix}/name": "gang", f"{prefix}/min-available": minimum})
    ((reason, message),) = verdicts(cluster_of(pod), waiting(), pod)
    assert (reason, "cannot be read" in message) == ("GangMinimum", True)


def test_an_unreadable_budget_covers_its_whole_namespace():
    odd = changed(budget("odd", 9), "spec", selector={"matchExpressions": [{"key": "a", "operator": "Near"}]})
    assert reasons(cluster_of(odd, running("a")), waiting(), running("a")) == ["DisruptionBudget"]


def test_an_unreadable_node_has_no_room():
    assert not plan_for(cluster_of(node("n1", cpu="lots")), waiting()).feasible

"""Job priorities, and gangs in each scheduler's dialect."""

import pytest

from sandbox import objects
from sandbox.objects import member_of, pod_group
from tests.support.clusters import cluster_of, drop, put, reasons, running, terminating, verdicts, waiting
from webhook.model.meta import Ref
from webhook.policy.schema import Policy, VictimsSection
from webhook.preemption import Ambiguous, NotFound, find

CLASSES = [objects.priority_class("low", 10), objects.priority_class("high", 1000)]
BATCH_APIS = (objects.VOLCANO, objects.KUBE_BATCH, objects.KUBE_BATCH_V2)
GANG_NAME, GANG_MINIMUM = (f"gang.scheduling.koordinator.sh/{key}" for key in ("name", "min-available"))


def between_jobs(ours, theirs, *others, pods=(100, 100), api=objects.VOLCANO, policy=None):
    new = pod_group("new", priority_class=ours, api_version=api)
    old = pod_group("old", priority_class=theirs, api_version=api)
    victim = running("victim", pods[1], **member_of(old))
    cluster = cluster_of(*CLASSES, new, old, victim, *others, policy=policy)
    return reasons(cluster, waiting(priority=pods[0], **member_of(new)), victim)[0]


@pytest.mark.parametrize("api", BATCH_APIS)
@pytest.mark.parametrize(
    ("ours", "theirs", "pods", "reason"),
    [
        pytest.param("high", "low", (1, 999), "LowerPriority", id="a lower job, whatever its pods"),
        pytest.param("high", "high", (999, 1), "NotLowerPriority", id="an equal job"),
        pytest.param("low", "high", (999, 1), "NotLowerPriority", id="a higher job"),
        pytest.param("low", None, (1, 1), "LowerPriority", id="no class is 0"),
        pytest.param("missing", None, (999, 1), "NotLowerPriority", id="an unknown class is 0"),
    ],
)
def test_jobs_are_compared_by_their_classes(api, ours, theirs, pods, reason):
    assert between_jobs(ours, theirs, pods=pods, api=api) == reason


@pytest.mark.parametrize("api", [objects.SCHEDULER_PLUGINS, objects.KOORDINATOR])
def test_other_dialects_have_no_job_priority(api):
    assert between_jobs("high", "low", pods=(1, 2), api=api) == "NotLowerPriority"
    assert between_jobs("low", "high", pods=(2, 1), api=api) == "LowerPriority"


def test_with_the_job_comparison_off_the_pods_decide():
    off = {"jobs": {"enablePreemptable": False}}
    assert between_jobs("high", "low", pods=(1, 2), policy=off) == "NotLowerPriority"
    assert between_jobs("low", "high", pods=(2, 1), policy=off) == "LowerPriority"


def test_a_job_without_a_class_takes_the_global_default():
    assert (
        between_jobs("high", None, objects.priority_class("usual", 2000, global_default=True))
        == "NotLowerPriority"
    )


@pytest.mark.parametrize("rule", [{"maxPriority": 10}, {"allowedClasses": ["low"]}])
def test_a_rule_caps_a_job(rule):
    assert between_jobs("high", "low", policy={"rules": [rule]}) == "NotLowerPriority"


def test_an_unreadable_group_does_not_lift_a_job_over_its_rule():
    odd, ours = pod_group("odd", "capped", min_member="two"), pod_group("ours", priority_class="high")
    rule = {"namespaceSelector": {"matchLabels": {"env": "dev"}}, "maxPriority": 10, "allowProtection": False}
    pod = running("a", namespace="capped", **member_of(odd))
    capped = objects.namespace("capped", labels={"env": "dev"})
    cluster = cluster_of(*CLASSES, capped, odd, ours, pod, policy={"rules": [rule]})
    assert reasons(cluster, waiting(**member_of(ours)), pod) == ["LowerPriority"]


def test_a_job_with_no_pods_yet_may_not_preempt_where_its_rule_forbids_that():
    job, pod = pod_group("new", priority_class="high"), running("a")
    cluster = cluster_of(*CLASSES, job, pod, policy={"rules": [{"allowPreemption": False}]})
    assert reasons(cluster, job, pod) == ["PreemptorMayNotPreempt"]


def test_within_one_job_the_pods_are_compared():
    job = pod_group("job", priority_class="high")
    pods = [running("a", 99, **member_of(job)), running("b", 100, **member_of(job))]
    found = reasons(cluster_of(*CLASSES, job, *pods), waiting(**member_of(job)), *pods)
    assert found == ["LowerPriority", "NotLowerPriority"]


def test_a_lone_pod_is_a_job_of_its_own():
    job, pods = pod_group("job", priority_class="high"), [running("a", 999), running("b", 1000)]
    found = reasons(cluster_of(*CLASSES, job, *pods), waiting(priority=1, **member_of(job)), *pods)
    assert found == ["LowerPriority", "NotLowerPriority"]


def test_a_preemptor_outside_any_job_compares_pods():
    job = pod_group("job", priority_class="high")
    victim = running("a", 99, **member_of(job))
    assert reasons(cluster_of(*CLASSES, job, victim), waiting(), victim) == ["LowerPriority"]


def test_whole_jobs_can_be_asked_about():
    jobs = [pod_group("new", priority_class="high"), pod_group("old", priority_class="low")]
    cluster = cluster_of(*CLASSES, *jobs, *(running(name, **member_of(jobs[1])) for name in "ab"))
    assert verdicts(cluster, *jobs) == [
        (
            "LowerPriority",
            "PodGroup default/old has job priority 10, below the preemptor's 1000, and nothing guards it.",
        )
    ]
    put(cluster, waiting(**member_of(jobs[1])))
    assert reasons(cluster, jobs[1], jobs[0]) == ["NotLowerPriority"]
    put(cluster, pod_group("old", priority_class="low", min_member=2))
    assert reasons(cluster, *jobs) == ["LowerPriority"]
    cluster.use(Policy(victims=VictimsSection(gangs="Surplus")))
    assert reasons(cluster, *jobs) == ["GangMinimum"]


def dialect(api):
    group = pod_group("gang", min_member=2, api_version=api)
    return pytest.param([group], member_of(group), id=api)


@pytest.mark.parametrize(
    ("groups", "link"),
    [
        *map(dialect, objects.POD_GROUP_APIS),
        pytest.param([], {"annotations": {GANG_NAME: "gang", GANG_MINIMUM: "2"}}, id="annotations alone"),
        pytest.param(
            [],
            {
                "labels": {
                    "pod-group.scheduling.sigs.k8s.io/name": "gang",
                    "pod-group.scheduling.sigs.k8s.io/min-available": "2",
                }
            },
            id="deprecated labels",
        ),
    ],
)
def test_a_gang_gives_up_only_its_surplus(groups, link):
    pods = [running(name, **link) for name in "abc"]
    cluster = cluster_of(*groups, *pods, waiting("unplaced", **link))
    assert reasons(cluster, waiting(), *pods) == ["LowerPriority", "GangMinimum", "GangMinimum"]
    assert find(Ref("PodGroup", "default", "gang"), cluster).minimum == 2
    put(cluster, terminating(pods[2]))
    assert reasons(cluster, waiting(), pods[0]) == ["GangMinimum"]


@pytest.mark.parametrize(("phase", "reason"), [("Succeeded", "LowerPriority"), ("Failed", "GangMinimum")])
def test_a_member_that_has_succeeded_still_counts(phase, reason):
    gang = pod_group("gang", min_member=2)
    pods = [running("a", **member_of(gang)), running("b", **member_of(gang))]
    cluster = cluster_of(gang, *pods, running("done", status={"phase": phase}, **member_of(gang)))
    assert reasons(cluster, waiting(), pods[0]) == [reason]


def test_a_namesake_takes_over_when_a_group_is_deleted():
    first, second = (
        pod_group("gang", min_member=1),
        pod_group("gang", min_member=2, api_version=objects.KUBE_BATCH),
    )
    pod = running("a", **member_of(first))
    cluster = cluster_of(second, first, pod)
    assert reasons(cluster, waiting(), pod) == ["LowerPriority"]
    with pytest.raises(Ambiguous, match="apiVersion"):
        find(Ref("PodGroup", "default", "gang"), cluster)
    assert reasons(drop(cluster, first), waiting(), pod) == ["GangMinimum"]


def test_a_gang_of_annotations_is_not_another_schedulers_group():
    cluster = cluster_of(running("a", annotations={GANG_NAME: "gang"}))
    with pytest.raises(NotFound, match="PodGroup default/gang"):
        find(Ref("PodGroup", "default", "gang"), cluster, objects.VOLCANO)

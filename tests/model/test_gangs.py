"""Which gang a pod is in, and what Kubernetes' own PodGroup says, in each of its versions."""

import pytest

from sandbox import objects
from tests.support.clusters import read
from webhook.model.kinds import NATIVE_GROUPS

LWS = "leaderworkerset.sigs.k8s.io"
KUEUE = "kueue.x-k8s.io/pod-group"
OURS = {"podrank.io/gang": "g"}
JOB_SET = {"jobset.sigs.k8s.io/jobset-name": "set"}


def in_set(worker):
    labels = {f"{LWS}/name": "llm", f"{LWS}/group-index": "2", f"{LWS}/worker-index": worker}
    return {"labels": labels, "annotations": {f"{LWS}/size": "4"}}


def stating(minimum):
    return {"labels": OURS, "annotations": {"podrank.io/gang-minimum": minimum}}


def gang_of(pod):
    membership = read(objects.pod("a", "team", **pod)).membership
    dialect, namespace, name = membership.group
    assert namespace == "team"
    return (f"{dialect}/{name}", membership.minimum, membership.all_members)


@pytest.mark.parametrize(
    ("pod", "gang"),
    [
        pytest.param({"schedulingGroup": {"podGroupName": "g"}}, ("kubernetes/g", None, False), id="native"),
        pytest.param({"labels": OURS}, ("podrank/g", None, True), id="ours is all by default"),
        pytest.param(stating("3"), ("podrank/g", 3, False), id="ours with a minimum"),
        pytest.param(stating("many"), ("podrank/g", None, True), id="a minimum that is no number is all"),
        pytest.param(stating("-1"), ("podrank/g", None, True), id="a negative minimum is all"),
        pytest.param(
            {"labels": {f"{KUEUE}-name": "g"}, "annotations": {f"{KUEUE}-total-count": "4"}},
            ("kueue/g", 4, True),
            id="Kueue",
        ),
        pytest.param(
            {"annotations": {f"{KUEUE}-name": "g"}}, ("kueue/g", None, True), id="Kueue by annotation"
        ),
        pytest.param(
            {
                "annotations": {
                    f"{KUEUE}-name": "g",
                    f"{KUEUE}-total-count": "4",
                    f"{KUEUE}-fast-admission": "true",
                }
            },
            ("kueue/g", None, True),
            id="a Kueue group whose pods come one by one waits for none",
        ),
        pytest.param(in_set("1"), ("leaderworkerset/llm-2", 4, True), id="a LeaderWorkerSet's worker"),
        pytest.param(in_set("0"), ("leaderworkerset/llm-2", None, True), id="its leader waits for no worker"),
        pytest.param({"labels": JOB_SET}, ("jobset/set", None, True), id="JobSet"),
        pytest.param({"labels": {"spark-app-selector": "app"}}, ("spark/app", 0, False), id="Spark"),
        pytest.param({"labels": {"ray.io/cluster": "c"}}, ("ray/c", 0, False), id="Ray"),
        pytest.param(
            {"labels": JOB_SET | OURS}, ("podrank/g", None, True), id="our label overrides an operator's"
        ),
        pytest.param(
            {"labels": OURS, "annotations": {"scheduling.k8s.io/group-name": "job"}},
            ("batch/job", None, False),
            id="a scheduler's group overrides our label",
        ),
    ],
)
def test_a_pod_names_its_gang(pod, gang):
    assert gang_of(pod) == gang


@pytest.mark.parametrize(
    ("labels", "leads"),
    [
        ({"spark-app-selector": "app", "spark-role": "driver"}, True),
        ({"spark-app-selector": "app", "spark-role": "executor"}, False),
        ({"ray.io/cluster": "c", "ray.io/node-type": "head"}, True),
        ({"ray.io/cluster": "c", "ray.io/node-type": "worker"}, False),
        ({"scheduling.x-k8s.io/pod-group": "g", "ray.io/node-type": "head"}, True),
    ],
)
def test_a_driver_or_a_head_leads_its_gang(labels, leads):
    assert read(objects.pod("a", labels=labels)).membership.leader is leads


def test_a_role_alone_is_no_gang():
    assert read(objects.pod("a", labels={"spark-role": "driver"})).membership is None


def native(version=NATIVE_GROUPS.api_version, **spec):
    return read(objects.ref("PodGroup", "g", "team", api_version=version) | {"spec": spec})


@pytest.mark.parametrize("version", NATIVE_GROUPS.versions)
def test_kubernetes_own_group_is_read_in_every_version(version):
    group = native(
        version,
        schedulingPolicy={"gang": {"minCount": 3}},
        priorityClassName="high",
        priority=7,
        preemptionPolicy="Never",
    )
    assert (group.minimum, group.class_name, group.priority, group.preemption_policy) == (
        3,
        "high",
        7,
        "Never",
    )


def test_the_basic_policy_is_no_gang():
    group = native(schedulingPolicy={"basic": {}})
    assert (group.minimum, group.all_members) == (0, False)


@pytest.mark.parametrize(
    ("mode", "all_members"),
    [("PodGroup", True), ("Pod", False), ({"all": {}}, True), ({"single": {}}, False), (None, False)],
)
def test_a_group_disrupted_only_whole_has_no_surplus(mode, all_members):
    assert native(schedulingPolicy={"gang": {"minCount": 1}}, disruptionMode=mode).all_members is all_members

import pytest

from sandbox import objects
from tests.support.clusters import MAY_PREEMPT
from tests.support.commands import EXAMPLES, ON_EXAMPLES, answer, error_of, podrank, saved
from tests.support.events import event, preempted, preempting
from tests.support.ranks import PREEMPT
from webhook.files.snapshot import SNAPSHOT_COMMAND


def explain(*arguments):
    return answer("explain", *arguments, *ON_EXAMPLES)


def test_an_old_pod_has_two_ranks_and_every_guard_is_listed(tmp_path):
    pod = objects.pod(
        "db",
        labels={"app": "db", "podrank.io/preemptible": "false"},
        status=objects.running_status(),
        cpu=1,
        node="n1",
        priority=0,
        preemptionPolicy=PREEMPT,
    )
    snapshot = saved(
        tmp_path / "s", objects.namespace("default"), pod, objects.pdb("db", selector={"app": "db"})
    )
    policy = saved(tmp_path / "p", {"victims": {"minRuntime": "1h"}})
    found = answer("explain", "pod/db", "--snapshot", snapshot, "--policy", policy)
    assert (found["stored"]["priority"], found["effective"]["priority"]) == (0, 9500)
    assert found["effective"]["reason"].startswith("koord-prod is the tier")
    assert [each["reason"] for each in found["guards"]] == ["Protected", "MinRuntime", "DisruptionBudget"]
    assert found["plan"] is None


@pytest.mark.parametrize(
    ("target", "victim"),
    [("pod/checkout-1", "reports-0"), ("reservation/launch-day", "spare"), ("podgroup/retrain", "sweep-0")],
)
def test_whatever_waits_gets_a_plan(target, victim):
    placements = explain(target, "-A")["plan"]["placements"]
    assert [each["name"] for placement in placements for each in placement["victims"]] == [victim]
    assert victim in podrank("explain", target, "-A", *ON_EXAMPLES).stdout


@pytest.mark.parametrize(
    ("arguments", "guard"),
    [
        (["reservation/unmarked"], "ReservationNotMarked"),
        (["rsv/no-priority"], "ReservationHasNoPriority"),
        (["podgroups.scheduling.volcano.sh/ml/sweep"], "GangMinimum"),
        (["po/billing-0", "-n", "legacy"], "NotOptedIn"),
    ],
)
def test_guards(arguments, guard):
    assert [each["reason"] for each in explain(*arguments)["guards"]] == [guard]


def test_one_verdict():
    assert explain("pod/reports-0", "-n", "shop", "--by", "pod/checkout-1")["preemptible"]
    result = podrank("explain", "pod/billing-0", "-n", "legacy", "--by", "pod/shop/checkout-1", *ON_EXAMPLES)
    assert result.stdout.startswith("Pod shop/checkout-1 may not preempt Pod legacy/billing-0: NotOptedIn\n")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["pod/web-0"], "Pod default/web-0 was not found; there is one in shop"),
        (["pod/nobody", "-A"], "no namespace has a Pod nobody"),
        (["web"], "is not KIND/NAME"),
        (["deployment/nothing"], "Deployment default/nothing has no pods"),
        (["deployment/web", "--by", "pod/a"], "name one of the workload's pods"),
        (["pod/web-0", "--context", "a"], "not both"),
    ],
)
def test_mistakes(arguments, expected):
    assert expected in error_of("explain", *arguments, *ON_EXAMPLES)


def owned(name, kind, owner, *, labels=None, node="n1", **options):
    placed = {"node": node, "status": objects.running_status()} if node else {}
    pod = objects.pod(name, labels={"pod-template-hash": "5d", **(labels or {})}, cpu=1, **placed, **options)
    pod["metadata"] |= {
        "uid": f"uid-{name}",
        "ownerReferences": [{"kind": kind, "name": owner, "controller": True}],
    }
    return pod


@pytest.fixture
def workloads(tmp_path):
    return "--snapshot", saved(
        tmp_path / "s",
        objects.namespace("default"),
        objects.node("n1", cpu=7),
        *(owned(f"web-5d-{each}", "ReplicaSet", "web-5d") for each in "ab"),
        owned("web-5d-kept", "ReplicaSet", "web-5d", labels={"podrank.io/preemptible": "false"}),
        owned("web-5d-waits", "ReplicaSet", "web-5d", node=None),
        owned("web-admin-5d-a", "ReplicaSet", "web-admin-5d"),
        owned("db-0", "StatefulSet", "db"),
        owned("night-29000000-a", "Job", "night-29000000"),
        owned("ray-head", "RayCluster", "ray"),
        event("PreemptionNotAllowed", "web-5d-waits", "default", message="It may not preempt."),
        preempted("web-4c-old", "default", workload="ReplicaSet/web-4c"),
        preempted("web-admin-4c-old", "default", workload="ReplicaSet/web-admin-4c"),
        preempted("db-0", "default", workload="StatefulSet/db"),
        preempting("train", "ml"),
    )


def test_a_workloads_pods_are_grouped_and_those_that_wait_come_first(workloads):
    found = answer("explain", "deployment/web", *workloads)
    assert [each["pods"] for each in found["groups"]] == [
        ["web-5d-waits"],
        ["web-5d-a", "web-5d-b"],
        ["web-5d-kept"],
    ]
    waiting = found["groups"][0]["example"]
    assert not waiting["plan"]["feasible"]
    assert [each["reason"] for each in waiting["events"]] == ["PreemptionNotAllowed"]
    assert [each["victim"]["name"] for each in found["preempted"]] == ["web-4c-old"]
    text = podrank("explain", "deployment/web", *workloads).stdout
    assert text.startswith("Deployment default/web: 4 pods\n")
    assert "Pod default/web-5d-a, and 1 more like it" in text


@pytest.mark.parametrize(
    ("words", "pod"),
    [
        (["statefulset", "db"], "db-0"),
        (["sts/db", "-A"], "db-0"),
        (["statefulsets.apps/db"], "db-0"),
        (["rs", "web-admin-5d"], "web-admin-5d-a"),
        (["cronjob/night"], "night-29000000-a"),
        (["job/night-29000000"], "night-29000000-a"),
        (["rayclusters.ray.io", "ray"], "ray-head"),
    ],
)
def test_kubectls_spellings(workloads, words, pod):
    assert [each["pods"] for each in answer("explain", *words, *workloads)["groups"]] == [[pod]]


@pytest.mark.parametrize("flags", [[], ["-A"]])
def test_a_pod_that_has_gone_is_explained_by_its_history(workloads, flags):
    result = podrank("explain", "pod", "web-4c-old", *workloads, *flags)
    assert (result.exit_code, result.stdout.splitlines()[0]) == (0, "Pod default/web-4c-old has gone")
    assert "pod/ml/train   It ranked lowest." in result.stdout


def test_a_pod_that_came_back_under_its_name_shows_its_eviction(workloads):
    found = answer("explain", "pod/db-0", *workloads)
    assert (found["state"], len(found["preempted"])) == ("Running on n1", 1)


OURS = ["--preempt-for", "default-scheduler"]


@pytest.mark.parametrize(
    ("stored", "labels", "flags", "mode", "evicts", "bind"),
    [
        pytest.param(
            "Never", MAY_PREEMPT, OURS, "Enforce", "podrank, within", "podrank, which", id="the default chart"
        ),
        pytest.param(
            PREEMPT, MAY_PREEMPT, OURS, "Enforce", "default-scheduler", "podrank", id="a pod from before"
        ),
        pytest.param(
            PREEMPT, MAY_PREEMPT, [], "Enforce", "default-scheduler", "no scheduler", id="no sidecar"
        ),
        pytest.param(
            "Never", MAY_PREEMPT, [], "Enforce", "nobody: it is stored", "no scheduler", id="flag removed"
        ),
        pytest.param("Never", {}, [], "Enforce", "nobody: it may not", "no scheduler", id="may not preempt"),
        pytest.param(
            "Never", MAY_PREEMPT, OURS, "Audit", "nobody: podrank is in Audit", "nobody", id="Audit"
        ),
    ],
)
def test_it_says_who_evicts_and_whom_the_guards_bind(tmp_path, stored, labels, flags, mode, evicts, bind):
    pod = objects.pod(
        "a", cpu=1, labels=labels, priority_class="high", priority=7000, preemptionPolicy=stored
    )
    snapshot = saved(tmp_path / "s", objects.namespace("default"), objects.priority_class("high", 7000), pod)
    found = answer(
        "explain", "pod/a", "--snapshot", snapshot, "--policy", saved(tmp_path / "p", {"mode": mode}), *flags
    )
    assert found["evictsForIt"].startswith(evicts)
    assert found["guardsBind"].startswith(bind)


def test_a_file_that_is_no_snapshot_is_refused_with_the_command_that_makes_one(tmp_path):
    complaint = error_of("explain", "pod/a", "--snapshot", saved(tmp_path / "s", objects.deployment("web")))
    assert SNAPSHOT_COMMAND in complaint
    assert SNAPSHOT_COMMAND in (EXAMPLES.parent / "docs" / "cli.md").read_text()


def test_a_namespace_that_the_snapshot_lacks_is_named(tmp_path):
    snapshot = saved(tmp_path / "s", objects.namespace("other"), objects.pod("a"))
    (unseen,) = answer("explain", "pod/a", "--snapshot", snapshot)["notSeen"]
    assert unseen.startswith("the Namespace default")

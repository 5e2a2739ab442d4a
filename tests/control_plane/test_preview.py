"""`preview` and `explain` on a live cluster, and a real scheduler to bear them out."""

import subprocess

import pytest

from sandbox import objects
from sandbox.crds import reservation_crd
from sandbox.kube import ApiError
from sandbox.waiting import wait_for
from tests.support.commands import answer, error_of, saved
from tests.support.live import existing, registered_webhook, wait_for_rank
from tests.support.ranks import PREEMPT, PROD

PREEMPTING = {"preemptionPolicy": {"default": PREEMPT}}
PODS = [("shop", "web"), ("legacy", "db"), ("legacy", "queue"), ("legacy", "vip")]


@pytest.fixture(scope="module")
def control_plane_options():
    return {"users": {"viewer": []}}


@pytest.fixture(scope="module", autouse=True)
def namespaces(kube):
    kube.create_all(
        *(objects.namespace(name, enabled=False) for name in ("shop", "legacy", "podrank-system")),
        objects.priority_class("vip", 20_000),
        objects.node("n1", cpu=len(PODS)),
    )


@pytest.fixture(autouse=True)
def full_node(kube):
    """All at priority 0 but one, which shows that the preview does not simply name everybody."""
    for namespace, name in PODS:
        pod = objects.pod(name, namespace, cpu=1, node="n1", priority_class=name if name == "vip" else None)
        kube.mark_running(wait_for(lambda pod=pod: kube.create(pod), "the class", ignore=(ApiError,)))
    yield
    for namespace in ("shop", "legacy"):
        kube.delete_all("Pod", namespace)
    kube.patch(objects.namespace("shop"), {"metadata": {"labels": {"podrank.io/enabled": None}}})


def live(control_plane, *arguments):
    return answer(*arguments, env={"KUBECONFIG": str(control_plane.kubeconfig)})


@pytest.mark.parametrize(
    ("policy", "rank", "expected"),
    [
        pytest.param(
            PREEMPTING, ("podrank.koord-prod.9500.preempt", 9500, PREEMPT), set(PODS[:3]), id="outage"
        ),
        pytest.param({}, PROD, set(), id="defaults"),
    ],
)
def test_the_scheduler_evicts_exactly_the_pods_named(control_plane, kube, tmp_path, policy, rank, expected):
    report = live(control_plane, "preview", "--opt-in", "shop", "--policy", saved(tmp_path / "p", policy))
    named = {(each["namespace"], pod) for each in report["changes"] if each["risk"] for pod in each["pods"]}
    assert named == expected

    with registered_webhook(control_plane, policy=policy), control_plane.start_scheduler():
        kube.patch(objects.namespace("shop"), {"metadata": {"labels": objects.OPT_IN}})
        wait_for_rank(kube, objects.pod("probe", "shop", cpu=1), rank)
        # One more than the node could hold after every eviction, so that nothing is spared for want of need.
        for number in range(len(named) + 1):
            pod = kube.create(objects.pod(f"web-{number}", "shop", cpu=1))
            if number < len(named):
                wait_for(lambda pod=pod: kube.get(pod)["spec"].get("nodeName"), "a node")
        wait_for(lambda: kube.get(pod)["status"].get("conditions"), "the scheduler to give up")
        assert {each for each in PODS if not kube.find(objects.ref("Pod", each[1], each[0]))} == named

    explained = live(control_plane, "explain", f"pod/web-{len(named)}", "-n", "shop")
    assert explained["stored"]["reason"].endswith("came with no class")
    assert not explained["plan"]["feasible"]


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_what_kubectl_prints_gives_the_same_report_as_the_cluster(control_plane, tool, tmp_path, form):
    kubectl = [tool("kubectl"), "--kubeconfig", control_plane.kubeconfig, "--cache-dir", tmp_path]
    kinds = "namespaces,priorityclasses,resourcequotas,nodes,pods,poddisruptionbudgets"
    (tmp_path / "s").write_bytes(subprocess.check_output([*kubectl, "get", kinds, "-A", "-o", form]))
    flags = ("preview", "--opt-in", "shop", "--policy", saved(tmp_path / "p", PREEMPTING))
    assert answer(*flags, "--snapshot", tmp_path / "s") == live(control_plane, *flags)


def test_the_installed_policy_is_the_default(control_plane, kube):
    installed = objects.ref("ConfigMap", "podrank-policy", "podrank-system")
    with existing(kube, installed | {"data": {"policy.yaml": "priority: {tiers: {koord-prod: 42}}"}}):
        (change,) = live(control_plane, "preview", "--opt-in", "shop")["changes"]
    assert change["after"]["priority"] == 42


def test_a_missing_permission_is_named_and_an_absent_crd_is_not(control_plane, kube, tmp_path):
    viewer = ("--kubeconfig", control_plane.write_kubeconfig("viewer", token=control_plane.tokens["viewer"]))
    kube.install_crds([reservation_crd()])
    wait_for(lambda: "reservations.scheduling.koordinator.sh" in error_of("preview", *viewer), "discovery")
    complaint = error_of("explain", "pod/web", "-A", *viewer)
    assert "permission to list namespaces, " in complaint
    assert "nodes" in complaint
    assert "podgroups" not in complaint

    resources = [
        "namespaces",
        "priorityclasses",
        "resourcequotas",
        "pods",
        "poddisruptionbudgets",
        "reservations",
    ]
    rule = {"apiGroups": ["*"], "resources": resources, "verbs": ["list"]}
    binding = {
        "roleRef": {"kind": "ClusterRole", "name": "viewer"},
        "subjects": [{"kind": "User", "name": "viewer"}],
    }
    kube.create_all(
        objects.ref("ClusterRole", "viewer") | {"rules": [rule]},
        objects.ref("ClusterRoleBinding", "viewer") | binding,
    )
    wait_for(
        lambda: "get ConfigMap podrank-system/podrank-policy" in error_of("preview", *viewer), "the role"
    )
    assert answer("preview", *viewer, "--policy", saved(tmp_path / "p", {}))["pods"] == len(PODS)

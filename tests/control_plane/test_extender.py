"""A real kube-scheduler with the shipped configuration, and the same cases with no extender."""

import json
import shutil

import pytest

from sandbox import objects
from sandbox.crds import pod_group_crd
from sandbox.extender import Credentials
from sandbox.proxy import Proxy
from sandbox.waiting import wait_for
from tests.support.clusters import PROTECTED
from tests.support.scheduling import install_classes

POLICY = {
    "rules": [{"name": "slow", "namespaceSelector": {"matchLabels": {"slow": "true"}}, "minRuntime": "1h"}]
}
VETOED = "no candidate node for preemption"
FORMS = pytest.mark.parametrize(
    "form", [{}, {"nodeCacheCapable": False}], ids=["as shipped", "whole pods on the wire"]
)


@pytest.fixture(scope="module", autouse=True)
def cluster(control_plane, kube):
    kube.install_crds([pod_group_crd(objects.SCHEDULER_PLUGINS)])
    install_classes(kube)
    control_plane.start_controllers("disruption")


@pytest.fixture
def guarded(stage, kube, new_namespace):
    """By reason: a pod that fills its node, and another tenant's pod that fits nowhere else."""
    theirs, slow, ours = new_namespace(), new_namespace(labels={"slow": "true"}), new_namespace()
    gang = kube.create(objects.pod_group("gang", theirs, min_member=2, api_version=objects.SCHEDULER_PLUGINS))
    stage.occupy("partner", theirs, **objects.member_of(gang))
    victims = {
        "Protected": stage.occupy("labelled", theirs, labels=PROTECTED),
        "MinRuntime": stage.occupy("young", slow),
        "GangMinimum": stage.occupy("member", theirs, **objects.member_of(gang)),
        "DisruptionBudget": stage.occupy("last-replica", theirs, labels={"app": "web"}),
        "NotLowerPriority": stage.occupy("unranked", theirs, priority_class=None),
    }
    stage.wait_for_budget(
        kube.create(objects.pdb("web", theirs, selector={"app": "web"}, min_available=1)), 0
    )
    return {
        reason: (victim, stage.preemptor(f"preemptor-{number}", ours, on=victim["spec"]["nodeName"]))
        for number, (reason, victim) in enumerate(victims.items())
    }


@pytest.fixture
def neighbours(stage, kube, new_namespace):
    """The scheduler prefers the guarded pod, whose priority is lower."""
    namespace = new_namespace()
    kube.create(objects.node("shared", cpu=2))
    protected = stage.occupy("guarded", namespace, "shared", labels=PROTECTED)
    plain = stage.occupy("plain", namespace, "shared", priority_class="middle")
    return (protected, plain), stage.preemptor("preemptor", namespace)


@FORMS
def test_guarded_pods_survive_and_the_preemptor_is_told_why(stage, guarded, form):
    stage.start_sidecar(policy=POLICY)
    stage.start_scheduler(**form)
    for reason, (victim, preemptor) in guarded.items():
        stage.wait_until_turned_away(preemptor, VETOED)
        [event] = wait_for(lambda preemptor=preemptor: stage.refusals(preemptor), "the Event")
        assert (
            event["message"]
            == f"podrank allowed no preemption on the 1 node(s) offered. Victims kept: 1 {reason}."
        )
        theirs = victim["metadata"]
        assert not any(f'{theirs[key]}"' in json.dumps(event) for key in ("namespace", "name", "uid"))
        kept = {"victim": f"Pod {theirs['namespace']}/{theirs['name']}", "reason": reason}
        assert [kept] in [decision["kept"] for decision in stage.decisions()]
    assert stage.evicted(*(victim for victim, _ in guarded.values())) == set()


def test_a_refusal_clears_a_stale_nomination(stage, kube, new_namespace):
    namespace = new_namespace()
    victim = stage.occupy("guarded", namespace, labels=PROTECTED)
    preemptor = stage.preemptor("preemptor", namespace)
    kube.patch_status(preemptor, {"nominatedNodeName": victim["spec"]["nodeName"]})
    stage.start_sidecar()
    stage.start_scheduler()
    wait_for(lambda: "nominatedNodeName" not in kube.get(preemptor)["status"], "the nomination to be cleared")
    assert stage.evicted(victim) == set()


def test_without_the_extender_they_are_evicted(stage, guarded):
    stage.start_scheduler(extender=False)
    for victim, preemptor in guarded.values():
        stage.wait_until_bound(preemptor)
        assert stage.evicted(victim)


@FORMS
def test_an_allowed_neighbour_goes_in_place_of_a_guarded_victim(stage, neighbours, form):
    pods, preemptor = neighbours
    sidecar = stage.start_sidecar()
    stage.start_scheduler(**form)
    assert stage.wait_until_bound(preemptor) == "shared"
    assert stage.evicted(*pods) == {"plain"}
    assert sidecar.metric("podrank_extender_requests_total", outcome="replaced") >= 1


def test_deeply_nested_pods_do_not_stop_preemption(stage, kube, neighbours):
    pods, preemptor = neighbours
    entry = {
        "manager": "m",
        "operation": "Update",
        "apiVersion": "v1",
        "fieldsType": "FieldsV1",
        "fieldsV1": 0,
    }
    nested = '{"f:a":' * 3000 + "{}" + "}" * 3000
    patch = json.dumps({"metadata": {"managedFields": [entry]}}).replace("0", nested).encode()
    for pod in (pods[0], preemptor):
        headers = {"Content-Type": "application/merge-patch+json"}
        assert nested in kube.http.request("PATCH", kube.path(pod), patch, headers).text
    try:
        stage.start_sidecar()
        with stage.start_scheduler(nodeCacheCapable=False):
            wait_for(lambda: not kube.find(pods[1]), "the allowed pod to go")
    finally:
        for pod in (pods[0], preemptor):  # too deep for the test's own client to list
            kube.http.request("DELETE", kube.path(pod))


def test_audit_leaves_the_scheduler_its_own_choice_and_logs_the_other(stage, neighbours):
    pods, preemptor = neighbours
    stage.start_sidecar(policy={"mode": "Audit"})
    stage.start_scheduler()
    stage.wait_until_bound(preemptor)
    assert stage.evicted(*pods) == {"guarded"}
    decision = stage.decisions()[0]
    assert (decision["mode"], decision["outcome"]) == ("Audit", "replaced")


def test_repeated_refusals_leave_one_event(stage, new_namespace):
    namespace = new_namespace()
    stage.occupy("guarded", namespace, labels=PROTECTED)
    preemptor = stage.preemptor("preemptor", namespace)
    stage.start_sidecar()
    for calls in (1, 2):
        with stage.start_scheduler():
            wait_for(lambda calls=calls: len(stage.decisions()) >= calls, "a refusal")
    stage.start_scheduler()
    # Events are written in order, so once this pod's is there, a repeat would be too.
    last = stage.preemptor("last", namespace)
    wait_for(lambda: stage.refusals(last), "the last Event")
    assert len(stage.refusals(preemptor)) == 1


def test_an_unsynced_or_dead_sidecar_stops_only_what_it_must(stage, control_plane, kube, new_namespace):
    namespace = new_namespace()
    first, second = stage.occupy("first", namespace, labels=PROTECTED), stage.occupy("second", namespace)
    with Proxy(control_plane.port) as proxy:
        proxy.paused = True
        silent = control_plane.write_kubeconfig("silent", server=proxy.url)
        sidecar = stage.start_sidecar(kubeconfig=silent, synced=False)
        stage.start_scheduler(ignorable=False)
        stage.wait_until_turned_away(stage.preemptor("ordinary", namespace, on="second"), "code 503")
        critical = stage.preemptor(
            "critical", "kube-system", on="first", priority_class="system-node-critical"
        )
        assert stage.wait_until_bound(critical) == "first"
        assert not sidecar.is_ready()
        sidecar.kill()

    stage.wait_until_turned_away(stage.preemptor("later", namespace, on="second"), "connection refused")
    kube.create(objects.node("empty", cpu=1))
    assert stage.wait_until_bound(kube.create(objects.pod("plain", namespace, cpu=1))) == "empty"
    assert stage.evicted(first, second) == {"first"}


def test_as_shipped_a_system_pod_preempts_while_the_sidecar_is_down(stage, new_namespace):
    stage.occupy("full", new_namespace())
    stage.start_sidecar().kill()
    stage.start_scheduler()
    critical = stage.preemptor("critical", "kube-system", priority_class="system-node-critical")
    assert stage.wait_until_bound(critical) == "full"


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        pytest.param(["ca.crt"], "certificate signed by unknown authority", id="the scheduler checks the CA"),
        pytest.param(["tls.crt", "tls.key"], "/kube-scheduler/preempt", id="the sidecar checks the caller"),
    ],
)
def test_a_stranger_gets_no_answer(stage, new_namespace, tmp_path, files, complaint):
    namespace = new_namespace()
    victim, preemptor = stage.occupy("plain", namespace), stage.preemptor("preemptor", namespace)
    stranger = Credentials(tmp_path / "stranger")
    for name in files:
        shutil.copy(stranger.client / name, stage.credentials.client)
    stage.start_sidecar()
    stage.start_scheduler(ignorable=False)
    stage.wait_until_turned_away(preemptor, complaint)
    assert (stage.evicted(victim), stage.decisions()) == (set(), [])

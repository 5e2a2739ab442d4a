"""`podrank decide` follows Reservations and PodGroups on a real API server."""

import pytest

from sandbox import crds, objects
from sandbox.objects import member_of, pod_group
from sandbox.podrank import Podrank
from sandbox.proxy import Proxy
from sandbox.waiting import wait_for
from tests.support.clusters import CAN_PREEMPT, MARKED, MAY_PREEMPT


@pytest.fixture(scope="module")
def sidecar(control_plane, kube):
    """It is ready before any CRD exists."""
    with Podrank("decide", control_plane.directory, kubeconfig=control_plane.kubeconfig) as server:
        kube.install_crds(crds.all_crds())
        kube.create_all(
            *(objects.priority_class(name, value) for name, value in (("low", 10), ("high", 1000)))
        )
        yield server


def ref(manifest):
    metadata = manifest["metadata"]
    return {"kind": manifest["kind"], "namespace": metadata.get("namespace", ""), "name": metadata["name"]}


def ask(sidecar, preemptor, *victims):
    return sidecar.https.post(
        "/v1/preemptible", {"preemptor": ref(preemptor), "victims": list(map(ref, victims))}
    )


def eventually(get, expected):
    def check():
        assert get() == expected
        return True

    wait_for(check, repr(expected), ignore=(AssertionError,))


def expect(sidecar, preemptor, victims, expected):
    """`expected` is the reasons, or an error's status."""

    def answer():
        reply = ask(sidecar, preemptor, *victims)
        return [each["reason"] for each in reply.json()["verdicts"]] if reply.status == 200 else reply.status

    eventually(answer, expected)


def expect_victims(sidecar, preemptor, victims):
    def planned():
        plan = sidecar.https.post("/v1/plan", {"preemptor": ref(preemptor)}).json()
        return plan.get("feasible") and [victim for each in plan["placements"] for victim in each["victims"]]

    eventually(planned, victims and list(map(ref, victims)))


def label(kube, manifest, labels):
    kube.patch(manifest, {"metadata": {"labels": labels}})


def test_verdicts_and_plans_follow_a_reservation(sidecar, kube, new_namespace):
    kube.create(objects.node("reserved", cpu=2, labels={"pool": "reserved"}))
    owner = kube.create(objects.pod("owner", new_namespace(), node="reserved", cpu=1))
    new = kube.create(objects.reservation("new", priority=100, cpu=2, nodeSelector={"pool": "reserved"}))
    old = kube.create(objects.reservation("old", cpu=2))
    expect(sidecar, new, [old], ["PreemptorMayNotPreempt"])
    label(kube, new, CAN_PREEMPT)
    expect(sidecar, new, [old, owner], ["ReservationHasNoPriority", "KindMismatch"])
    label(kube, old, {"koordinator.sh/priority": "100"})
    expect(sidecar, new, [old], ["ReservationNotMarked"])
    label(kube, old, MARKED)
    expect(sidecar, new, [old], ["NotLowerPriority"])
    kube.patch(old, {"spec": {"template": {"spec": {"priority": 0}}}})
    expect(sidecar, new, [old], ["FreesNothing"])
    kube.patch_status(old, objects.available_status("reserved", {"cpu": "2"}, [owner]))
    expect(sidecar, new, [old], ["LowerPriority"])
    expect_victims(sidecar, new, [old])
    label(kube, owner, {"podrank.io/preemptible": "false"})
    expect(sidecar, new, [old], ["Protected"])
    expect_victims(sidecar, new, False)
    kube.delete(old)
    expect(sidecar, new, [old], 404)
    kube.delete(owner)
    expect_victims(sidecar, new, [])


@pytest.mark.parametrize("api", objects.POD_GROUP_APIS)
def test_verdicts_follow_a_gang(sidecar, kube, new_namespace, api):
    space = new_namespace()
    gang = kube.create(pod_group("gang", space, min_member=2, api_version=api))
    pods = [
        kube.create(objects.pod(name, space, node="any", priority_class="low", **member_of(gang)))
        for name in "ab"
    ]
    preemptor = kube.create(objects.pod("new", space, priority_class="high", labels=MAY_PREEMPT))
    expect(sidecar, preemptor, pods, ["GangMinimum"] * 2)
    kube.patch(gang, {"spec": {"minMember": 1}})
    expect(sidecar, preemptor, pods, ["LowerPriority"] * 2)


def test_verdicts_and_plans_follow_job_priorities(sidecar, kube, new_namespace):
    space = new_namespace()
    kube.create(objects.node("batch", cpu=1, labels={"pool": "batch"}))
    new, old = (kube.create(pod_group(name, space, priority_class="high")) for name in ("new", "old"))
    task = {"cpu": 1, "schedulerName": "volcano"}
    victim = kube.create(objects.pod("a", space, node="batch", **task, **member_of(old)))
    kube.create(
        objects.pod("b", space, nodeSelector={"pool": "batch"}, labels=MAY_PREEMPT, **task, **member_of(new))
    )
    expect(sidecar, new, [old, victim], ["NotLowerPriority"] * 2)
    kube.patch(old, {"spec": {"priorityClassName": "low"}})
    expect(sidecar, new, [old, victim], ["LowerPriority"] * 2)
    expect_victims(sidecar, new, [victim])
    sidecar.write_policy({"jobs": {"enablePreemptable": False}})
    try:
        expect(sidecar, new, [victim], ["NotLowerPriority"])
    finally:
        sidecar.write_policy({})
    expect(sidecar, new, [victim], ["LowerPriority"])


def test_odd_objects_do_not_stop_the_cache(sidecar, kube):
    odd = kube.create_all(
        objects.reservation("no-template", labels=MARKED) | {"spec": {}},
        objects.reservation("bad-quantity", labels=MARKED, priority=1, cpu="lots"),
        objects.reservation("junk-label", labels=MARKED | {"koordinator.sh/priority": "1_0"}),
    )
    after = kube.create(objects.reservation("after", labels=CAN_PREEMPT, priority=100))
    expect(sidecar, after, odd, ["ReservationHasNoPriority"] * 3)


def test_a_crd_can_be_removed_and_installed_again(sidecar, kube, new_namespace):
    crd, group = (
        crds.pod_group_crd(objects.KUBE_BATCH),
        pod_group("job", new_namespace(), api_version=objects.KUBE_BATCH),
    )
    kube.create(group)
    expect(sidecar, group, [], [])
    kube.delete(crd)
    wait_for(lambda: kube.find(crd) is None, "the CRD to go")
    expect(sidecar, group, [], 404)
    kube.install_crds([crd])
    kube.create(group)
    expect(sidecar, group, [], [])


def test_an_unknown_object_and_a_malformed_request_are_named(sidecar):
    ghost = objects.pod("ghost", "nowhere")
    expect(sidecar, ghost, [], 404)
    assert ask(sidecar, ghost).json() == {"error": "preemptor: Pod nowhere/ghost was not found"}
    reply = sidecar.https.post("/v1/plan", {"preemptor": {"kind": "Pod", "name": 7}})
    assert (reply.status, "preemptor.name" in reply.json()["error"]) == (400, True)


def test_an_unsynced_or_stale_cache_is_a_503(control_plane, kube, new_namespace, tmp_path):
    pod = kube.create(objects.pod("a", new_namespace()))
    with Proxy(control_plane.port) as proxy:
        proxy.refusing = True
        server = Podrank(
            "decide", tmp_path, kubeconfig=control_plane.write_kubeconfig("cut", server=proxy.url)
        )
        try:
            server.wait_until(lambda: server.probes.get("/healthz").status == 200 and ask(server, pod))
            reply = ask(server, pod)
            assert (reply.status, "not synced" in reply.text) == (503, True)
            proxy.refusing = False
            expect(server, pod, [], [])
            proxy.refusing = True
            proxy.cut()
            expect(server, pod, [], 503)
            reply = server.https.post("/v1/plan", {"preemptor": ref(pod)})
            assert (reply.status, "stale" in reply.text) == (503, True)
        finally:
            server.kill()

"""Real `podrank decide` processes preempt Reservations, with only the rights that the chart grants."""

import json

import pytest
import yaml

from sandbox import objects
from sandbox.crds import reservation_crd
from sandbox.manifests import PREAMBLE, render
from sandbox.podrank import OWN_NAMESPACE
from sandbox.waiting import wait_for
from tests.support.reconciling import labels
from tests.support.refusals import refuse_evictions
from tests.support.reserving import Scene

LEASE = objects.ref("Lease", "podrank-reservations", OWN_NAMESPACE)
RIGHTS = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")
PLAN = "podrank.io/preemption-plan"
WEB = {"app": "web"}


@pytest.fixture(scope="module", autouse=True)
def _installed(kube, tool):
    tool("helm")
    kube.install_crds([reservation_crd()])
    kube.apply(yaml.safe_load(PREAMBLE))


@pytest.fixture
def scene(kube, new_namespace):
    scene = Scene(kube, new_namespace())
    yield scene
    scene.clear()
    kube.delete(LEASE)


@pytest.fixture
def decide(scene, control_plane, kube, run_podrank):
    """Takes `scene` so that the servers stop before it is cleared."""

    def start(action, *, rights=None, **policy):
        for manifest in render({"policy": {"reservations": {"action": rights or action}}}):
            if manifest["kind"] in RIGHTS:
                kube.apply(manifest)
        token = control_plane.service_account_token(OWN_NAMESPACE, "podrank-decide")
        kubeconfig = control_plane.write_kubeconfig("podrank", token=token)
        return run_podrank(
            "decide", kubeconfig=kubeconfig, policy={"reservations": {"action": action}, **policy}
        )

    return start


def actions(server, outcome="done"):
    counts = {
        action: server.metric("podrank_reservation_actions_total", action=action, outcome=outcome)
        for action in ("record", "label", "unlabel", "evict", "delete", "hold", "release", "tolerate")
    }
    return {action: count for action, count in counts.items() if count}


def wait_for_state(server, state):
    wait_for(lambda: server.metric("podrank_reservations_waiting", state=state), state)


def leads(server):
    return server.metric("podrank_leader")


def test_evict_displaces_the_marked_lower_reservation_and_no_other(scene, decide, kube):
    kept = [
        scene.hold("unmarked", 9990, marked=False),
        scene.hold("unprioritised", None),
        scene.hold("junk", "abc"),
        scene.hold("equal", 9999),
    ]
    scene.hold("low", 9990, owners=2)
    owner = kube.get(scene.pod("low-0"))
    server = decide("Evict")
    assert kube.find(LEASE) is None

    high, second = scene.want("high"), scene.want("second", 9995)

    wait_for(lambda: "tolerate" in actions(server), "the toleration")
    assert scene.tainted() == {"low"}
    assert [scene.reservation(each["metadata"]["name"]) for each in kept] == kept
    assert scene.reservation("low") is None
    assert scene.staying() == {"unmarked-0", "unprioritised-0", "junk-0", "equal-0"}
    assert scene.wait_for_event(high, "Preempting").endswith("with 2 owner pod(s): low (priority 9990).")
    assert scene.wait_for_event(second, "PreemptionRefused").endswith(
        "1 NotLowerPriority, 2 ReservationHasNoPriority, 1 ReservationNotMarked."
    )
    assert "high" not in scene.wait_for_event(owner, "Preempted")
    scene.place("high", "low")
    once = dict.fromkeys(("record", "hold", "label", "delete", "tolerate", "release"), 1)
    wait_for(lambda: actions(server) == once | {"evict": 2}, "the counts")
    assert scene.tainted() == set()
    assert actions(server, "failed") == {}

    assert server.terminate() == 0
    assert "holderIdentity" not in kube.get(LEASE)["spec"]


def test_killing_the_leader_half_way_evicts_nothing_extra(scene, decide, kube):
    scene.hold("low", 9990, owners=2, lingering=True)
    scene.hold("next", 9991)
    replicas = [decide("Evict"), decide("Evict")]
    scene.want()
    wait_for(lambda: scene.staying() == {"next-0"}, "the evictions")
    [leader] = filter(leads, replicas)
    [standby] = [each for each in replicas if each is not leader]
    assert actions(standby) == {}

    leader.kill()
    scene.hold("tempting", 1, owners=0)  # what a fresh plan would take

    wait_for_state(standby, "Preempting")
    assert scene.reservations() == {"high", "low", "next", "tempting"}
    for name in ("low-0", "low-1"):
        kube.delete(scene.pod(name), grace=0)
    wait_for(lambda: actions(standby) == {"delete": 1, "tolerate": 1}, "the end of the plan")
    assert scene.reservations() == {"high", "next", "tempting"}
    assert (scene.staying(), scene.labelled()) == ({"next-0"}, set())

    # Someone else gets the room, and yet another leader still knows to wait.
    kube.create(objects.pod("squatter", scene.namespace, node="low", cpu=4))
    standby.terminate()
    third = decide("Evict")
    wait_for_state(third, "CoolingDown")
    wait_for(lambda: not scene.tainted(), "the taint to come off")
    assert (actions(third).keys() - {"record", "release"}, scene.labelled()) == (set(), set())


def test_a_victim_that_cannot_be_evicted_costs_nobody_anything_and_is_not_chosen_again(scene, decide, kube):
    scene.hold("low", 9990, owners=2)
    scene.hold("next", 9991)
    refuse_evictions(kube, scene.pod("low-1"))
    server = decide("Evict")

    high = scene.want()

    assert "low-1" not in scene.wait_for_event(high, "PreemptionBlocked")
    wait_for(lambda: scene.reservations() == {"high", "low"}, "the deletion")
    assert (scene.staying(), scene.labelled()) == ({"low-0", "low-1"}, set())
    assert set(actions(server, "refused")) == {"evict"}


def test_an_owner_under_two_budgets_that_have_room_is_deleted(scene, decide, kube):
    scene.hold("low", 9990, pod_labels=WEB, lingering=True)
    status = {"observedGeneration": 1, "disruptionsAllowed": 1, "currentHealthy": 1, "desiredHealthy": 0}
    for name in "ab":
        kube.create_with_status(
            objects.pdb(name, scene.namespace, selector=WEB, min_available=0, status=status)
        )
    decide("Evict")

    scene.want()

    wait_for(lambda: not scene.staying(), "the deletion")
    assert "DisruptionTarget" in [
        each["type"] for each in kube.get(scene.pod("low-0"))["status"]["conditions"]
    ]


def test_a_victim_is_given_back_when_the_preemptor_is_deleted_half_way(scene, decide, kube):
    low = scene.hold("low", 9990, lingering=True)
    decide("Evict")
    high = scene.want()
    wait_for(lambda: not scene.staying(), "the eviction")

    kube.delete(high)

    scene.wait_for_event(low, "PreemptionCancelled")
    now = scene.reservation("low")
    assert (labels(now), now["spec"]) == (labels(low), low["spec"])
    wait_for(lambda: not scene.tainted(), "the taint to come off")
    wait_for(lambda: "holderIdentity" not in kube.get(LEASE)["spec"], "the idle Lease to be given back")


def test_label_marks_the_victim_until_the_preemptor_is_placed(scene, decide, kube):
    low = scene.hold("low", 9990)
    server = decide("Label")
    high = scene.want()
    scene.wait_for_event(low, "Preempted")
    assert scene.labelled() == {"low"}
    assert json.loads(scene.reservation("high")["metadata"]["annotations"][PLAN])["victims"] == [
        low["metadata"]["uid"]
    ]

    kube.patch_status(high, objects.available_status("elsewhere", {"cpu": "4"}))

    wait_for(lambda: actions(server) == {"record": 1, "label": 1, "unlabel": 1}, "the label to come off")
    now = scene.reservation("low")
    assert (labels(now), now["spec"], scene.staying()) == (labels(low), low["spec"], {"low-0"})


@pytest.mark.parametrize(("action", "mode"), [("Report", "Enforce"), ("Evict", "Audit")])
def test_report_and_audit_write_the_plan_as_an_event(scene, decide, action, mode):
    low, high = scene.hold("low", 9990), scene.want()

    server = decide(action, mode=mode)

    assert "on node low" in scene.wait_for_event(high, "PreemptionPlanned")
    assert (scene.reservation("low"), scene.reservation("high"), scene.staying()) == (low, high, {"low-0"})
    assert actions(server) == actions(server, "failed") == {}


def test_missing_rights_are_named(scene, decide):
    scene.hold("low", 9990)
    high = scene.want()

    decide("Evict", rights="Label")

    assert "'hold' failed and will be retried; its ServiceAccount" in scene.wait_for_event(
        high, "PreemptionFailed"
    )
    assert (scene.reservations(), scene.staying()) == ({"high", "low"}, {"low-0"})


def test_with_no_namespace_of_its_own_the_lease_is_in_kube_system(scene, control_plane, kube, run_podrank):
    scene.hold("low", 9990)
    high = scene.want()

    run_podrank("decide", kubeconfig=control_plane.kubeconfig, namespace="absent")

    scene.wait_for_event(high, "PreemptionPlanned")
    assert kube.find(objects.ref("Lease", "podrank-reservations", "kube-system"))

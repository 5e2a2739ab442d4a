"""Reservations under a stand-in for koord-scheduler, which writes the statuses that a real one wrote."""

import json
import threading
from contextlib import suppress

import pytest

from sandbox import objects
from sandbox.crds import reservation_crd
from sandbox.kube import ApiError
from sandbox.waiting import wait_for
from tests.support.clusters import CAN_PREEMPT, read
from tests.support.reserving import PRIORITY, Scene

EVICT = {"reservations": {"action": "Evict"}}


class Koordinator(threading.Thread):
    """Tries a Reservation when it is new or its tolerations change, and never on a deletion.

    It gives any free room that is not tainted to waiting pods first. CPU is all that it counts.
    """

    def __init__(self, kube, statuses):
        super().__init__(daemon=True)
        self._kube, self._statuses, self._tried = kube, statuses, set()
        self.stopping = threading.Event()
        self.placed = threading.Event()

    def run(self):
        for _ in range(6000):
            if self.stopping.wait(0.05):
                return
            with suppress(ApiError):
                self._schedule()

    def _schedule(self):
        reservations = [read(each) for each in self._kube.list("Reservation")]
        pods = [read(each) for each in self._kube.list("Pod")]
        nodes = [read(each) for each in self._kube.list("Node")]
        outside = [pod for pod in pods if not any(each.is_owned_by(pod) for each in reservations)]
        used = [(each.node, each.requests["cpu"]) for each in (*reservations, *outside)]

        def node_for(cpu, placement):
            for node in nodes:
                taken = sum(amount for name, amount in used if name == node.name) + node.set_aside.get(
                    "cpu", 0
                )
                if placement.tolerates(node) and cpu <= node.allocatable["cpu"] - taken:
                    used.append((node.name, cpu))
                    return node.name
            return None

        for pod in pods:
            if pod.waits and (node := node_for(pod.requests["cpu"], pod.placement)):
                binding = {"metadata": {"name": pod.name}, "target": {"name": node}}
                self._kube.call(
                    "POST", f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/binding", binding
                )
        for each in reservations:
            if (
                each.template
                and (attempt := (each.uid, each.template.placement.tolerations)) not in self._tried
            ):
                self._tried.add(attempt)
                over_quota = "quota.scheduling.koordinator.sh/name" in each.labels
                node = None if over_quota else node_for(each.requests["cpu"], each.template.placement)
                situation = "placed" if node else "over its ElasticQuota" if over_quota else "too little room"
                status = self._statuses[situation][0]["status"] | (
                    {"nodeName": node, "allocatable": {"cpu": "4"}} if node else {}
                )
                self._kube.patch_status(objects.ref("Reservation", each.name), status)
                if node:
                    self.placed.set()


@pytest.fixture
def scene(kube, new_namespace):
    kube.install_crds([reservation_crd()])
    scene = Scene(kube, new_namespace())
    yield scene
    scene.clear()


@pytest.fixture
def koordinator(scene, kube, shared):
    scheduler = Koordinator(kube, json.loads((shared / "samples" / "koordinator-statuses.json").read_text()))
    yield scheduler
    scheduler.stopping.set()
    scheduler.join()


@pytest.fixture
def decide(scene, control_plane, run_podrank):
    server = run_podrank("decide", kubeconfig=control_plane.kubeconfig, policy=EVICT)
    yield server
    server.terminate()


def launch(kube, **labels):
    return kube.create(objects.reservation("launch", labels=CAN_PREEMPT | {PRIORITY: "9999"} | labels, cpu=4))


def test_the_preemptor_gets_the_room_though_pods_are_waiting_for_it(scene, koordinator, decide, kube):
    scene.hold("nightly", 9990, owners=2, lingering=True)
    koordinator.start()
    launch(kube)
    wait_for(lambda: not scene.staying(), "the evictions")
    for name in ("replacement", "later"):
        kube.create(objects.pod(name, scene.namespace, cpu=1))

    for name in ("nightly-0", "nightly-1"):
        kube.delete(scene.pod(name), grace=0)

    assert koordinator.placed.wait(30)
    wait_for(lambda: not scene.tainted(), "the taint to come off")
    assert scene.reservation("launch")["status"]["nodeName"] == "nightly"
    assert not any(pod["spec"].get("nodeName") for pod in kube.list("Pod", scene.namespace))


@pytest.mark.parametrize(
    ("labels", "set_aside", "reason"),
    [
        pytest.param(
            {"quota.scheduling.koordinator.sh/name": "tiny"}, "{}", "PreemptionUnexplained", id="quota"
        ),
        pytest.param({}, '{"resources": {"cpu": "1"}}', "PreemptionRefused", id="set aside"),
    ],
)
def test_nobody_goes_where_it_could_not_help(scene, koordinator, kube, request, labels, set_aside, reason):
    nightly = scene.hold("nightly", 9990)
    kube.patch(
        objects.ref("Node", "nightly"),
        {"metadata": {"annotations": {"node.koordinator.sh/reservation": set_aside}}},
    )
    koordinator.start()
    request.getfixturevalue("decide")

    scene.wait_for_event(launch(kube, **labels), reason)

    assert (scene.reservation("nightly"), scene.staying(), scene.tainted()) == (nightly, {"nightly-0"}, set())


def test_a_taint_that_a_crashed_leader_left_is_swept_whatever_the_policy(
    scene, kube, control_plane, run_podrank
):
    taints = [{"key": key, "value": "gone", "effect": "NoSchedule"} for key in ("theirs", "podrank.io/held")]
    node = kube.create(objects.node("left", taints=taints))

    server = run_podrank("decide", kubeconfig=control_plane.kubeconfig)

    wait_for(lambda: not scene.tainted(), "the taint to come off")
    assert taints[0] in kube.get(node)["spec"]["taints"]
    server.terminate()

"""Both caches find their way back by themselves, and catch up on what changed meanwhile."""

import pytest

from sandbox import objects
from sandbox.kube import ApiError
from sandbox.podrank import OWN_NAMESPACE
from sandbox.proxy import Proxy
from sandbox.waiting import wait_for
from tests.support.installation import Installation, verdict
from tests.support.traffic import PREEMPTS

RULES = [{"namespaceSelector": {"matchLabels": {"env": "dev"}}, "defaultClass": "koord-free"}]


@pytest.fixture(scope="module")
def link(control_plane):
    with Proxy(control_plane.port) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def podrank(control_plane, link):
    with Installation(control_plane, {"policy": {"rules": RULES}}) as installation:
        installation.start_pod(api_port=link.port).wait_until_ready()
        yield installation


class Scene:
    """Objects that change while podrank is cut off. Only its caches can tell it so."""

    def __init__(self, podrank, namespace):
        self.kube, self.namespace = podrank.kube, namespace
        podrank.wait_until_ranking(namespace)
        self.high, self.low, self.doomed = self.kube.create_all(
            objects.pod("high", namespace, labels=PREEMPTS),
            objects.pod("low", namespace),
            objects.pod("doomed", namespace),
        )
        self.sidecar = podrank.sidecar(podrank.scheduler_credentials())
        wait_for(lambda: self.seen() == (5500, "LowerPriority", "LowerPriority"), ignore=(ApiError,))

    def seen(self):
        new = self.kube.create(objects.pod("new", self.namespace), dry_run=True)
        verdicts = (verdict(self.sidecar, self.high, victim) for victim in (self.low, self.doomed))
        return new["spec"]["priority"], *verdicts

    def change(self):
        self.kube.patch(objects.namespace(self.namespace), {"metadata": {"labels": {"env": "dev"}}})
        self.kube.patch(self.low, {"metadata": {"labels": {"podrank.io/preemptible": "false"}}})
        self.kube.delete(self.doomed, grace=0)

    def wait_until_caught_up(self):
        wait_for(
            lambda: self.seen() == (3500, "Protected", 404), "both caches", timeout=120, ignore=(ApiError,)
        )


@pytest.fixture
def scene(podrank, new_namespace):
    return Scene(podrank, new_namespace())


def failures(podrank, cause):
    """How often each process has logged a failed watch with this cause."""
    [pod] = podrank.running
    logs = (container.log().splitlines() for container in pod.containers.values())
    return [sum("watch_failed" in line and cause in line for line in log) for log in logs]


def test_after_a_restart_of_the_api_server_that_leaves_the_watches_too_old(
    podrank, control_plane, link, scene
):
    link.refusing = True
    link.cut()
    scene.change()
    # A restarted API server remembers no history, so it answers the old versions with 410.
    control_plane.restart_api_server()
    link.refusing = False

    scene.wait_until_caught_up()
    assert all(failures(podrank, ": 410 "))


def test_after_a_silent_stall_during_which_the_token_is_rotated(podrank, control_plane, kube, link, scene):
    [pod] = podrank.running
    account = objects.ref("ServiceAccount", "podrank", OWN_NAMESPACE)
    old = control_plane.client((pod.root / "account" / "token").read_text())

    link.stall()
    scene.change()
    kube.delete(account)  # a token names its account's UID, so the old one is now refused
    kube.create(account)
    pod.mount_token(control_plane.service_account_token(OWN_NAMESPACE, "podrank"))
    assert scene.seen()[0] == 5500, "admission goes on from what it last knew"

    scene.wait_until_caught_up()
    assert all(failures(podrank, "Timeout"))
    assert old.http.get("/api/v1/namespaces").status == 401
    assert all(container.popen.poll() is None for container in pod.containers.values())

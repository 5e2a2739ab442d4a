"""The parts of the sandbox whose failure would make other tests pass for the wrong reason."""

import socket
import subprocess
import sys
import time

import pytest

from sandbox import objects
from sandbox.binaries import ROOT
from sandbox.crds import all_crds
from sandbox.http import Http
from sandbox.kube import ApiError
from sandbox.process import LOOPBACK, Process, StartFailed, free_port
from sandbox.proxy import Proxy
from sandbox.waiting import wait_for


def test_a_service_account_has_only_the_rights_it_is_given(control_plane, kube):
    kube.create(objects.ref("ServiceAccount", "robot", "default"))
    robot = control_plane.client(control_plane.service_account_token("default", "robot"))
    with pytest.raises(ApiError, match=r"403.*system:serviceaccount:default:robot"):
        robot.list("Pod")


def test_every_stand_in_crd_is_served(kube):
    kube.install_crds(all_crds())
    for api in objects.POD_GROUP_APIS:
        assert kube.create(objects.pod_group("a", min_member=2, api_version=api))["spec"] == {"minMember": 2}
    held = objects.reservation("a", status=objects.available_status("n1", {"cpu": "1"}))
    assert kube.create_with_status(held)["status"]["nodeName"] == "n1"


def test_a_deployment_is_scheduled(control_plane, kube):
    with (
        control_plane.start_scheduler() as scheduler,
        control_plane.start_controllers("deployment", "replicaset"),
    ):
        kube.create_all(objects.node("n1"), objects.deployment("web", cpu=1))
        [pod] = wait_for(lambda: kube.list("Pod", fields="spec.nodeName=n1"))
        assert kube.mark_running(pod)["status"]["phase"] == "Running"
        assert "scheduler_schedule_attempts_total" in scheduler.metrics()


def test_the_proxy_delays_and_refuses(control_plane, kube):
    with Proxy(control_plane.port) as proxy:
        http = Http(proxy.url, kube.http.tls, kube.http.headers)
        assert http.get("/readyz").status == 200
        proxy.delay, start = 0.2, time.monotonic()
        http.get("/readyz")
        assert time.monotonic() - start >= 0.19
        proxy.refusing = True
        proxy.cut()
        with pytest.raises(OSError):  # noqa: PT011 - a reset or a TLS error, by timing
            http.get("/readyz")


def test_a_failed_start_shows_the_log(tmp_path):
    process = Process([sys.executable, "-c", "raise SystemExit('bad flag')"], tmp_path / "child.log")
    with pytest.raises(StartFailed, match=r"(?s)child exited with status 1.*bad flag"):
        process.wait_until(lambda: False)


def test_a_child_dies_with_a_killed_parent(tmp_path):
    port = free_port()
    child = f"import socket, time; s = socket.create_server(('{LOOPBACK}', {port})); time.sleep(120)"
    script = (
        "import pathlib, sys, time; from sandbox.process import Process; "
        "p = Process([sys.executable, '-c', sys.argv[1]], pathlib.Path(sys.argv[2])); time.sleep(120)"
    )

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, port)) == 0

    with subprocess.Popen([sys.executable, "-c", script, child, tmp_path / "log"], cwd=ROOT) as parent:
        wait_for(is_listening)
        parent.kill()
    wait_for(lambda: not is_listening(), "the child to die")

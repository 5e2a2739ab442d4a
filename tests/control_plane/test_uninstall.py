"""Runs the uninstall commands of docs/install.md in the middle of a preemption."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from sandbox import objects
from sandbox.binaries import ROOT
from sandbox.cluster import Cluster
from sandbox.manifests import CHART, render
from sandbox.waiting import wait_for
from sandbox.watch import Watch
from tests.support.history import name_of
from tests.support.preempting import Scene, on

HELD = {"key": "podrank.io/held", "value": "someone", "effect": "NoSchedule"}
THEIRS = {"key": "dedicated", "effect": "NoSchedule"}
CONTROLLERS = ("garbagecollector", "namespace")


def test_uninstalling_by_the_manual_leaves_nothing_behind(control_plane, kube, tool, tmp_path):
    [commands] = re.findall(
        r"## Uninstall.*?```sh\n(.*?)```", (ROOT / "docs" / "install.md").read_text(), re.S
    )
    path = os.pathsep.join(
        map(str, (Path(sys.executable).parent, tool("kubectl").parent, tool("helm").parent))
    )
    environment = os.environ | {
        "PATH": path,
        "HOME": str(tmp_path),
        "KUBECONFIG": str(control_plane.kubeconfig),
    }

    def shell(script, text=""):
        command = ["/bin/sh", "-e", "-c", script]
        done = subprocess.run(
            command, env=environment, input=text, capture_output=True, text=True, timeout=180
        )
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    def stop_pods(_change, deployment):
        if "deletionTimestamp" in deployment["metadata"]:
            for pod in cluster.podrank.running:
                pod.kill()

    with Cluster(control_plane, controllers=CONTROLLERS) as cluster, Scene(cluster) as scene:
        adopt = f"helm install podrank {CHART} --namespace=podrank-system --take-ownership --values=-"
        shell(adopt, json.dumps(cluster.podrank.values))
        scene.enter_context(Watch(kube, "Deployment", stop_pods))
        cluster.kubelet.stops_in = lambda: 600
        scene.occupy("slow", scene.node("ours"), terminationGracePeriodSeconds=100)
        scene.occupy("slower", scene.node("stock"), terminationGracePeriodSeconds=100)
        scene.start_sidecar()
        ranked = scene.preemptor("ranked", **on("ours"))
        scene.preemptor("critical", priority_class="system-node-critical", **on("stock"))
        wait_for(lambda: scene.nominated() == {"ranked", "critical"}, "both nominations")
        assert "left to it" in shell("podrank cleanup")
        assert scene.nominated() == {"ranked", "critical"}
        scene.node("held", taints=[THEIRS, HELD])

        output = shell(commands)

        assert "Nominations cleared: 1.\nTaints removed: 1." in output
        assert scene.nominated() == {"critical"}
        assert [each["type"] for each in kube.get(ranked)["status"]["conditions"]] == ["PodScheduled"]
        assert kube.get(objects.node("held"))["spec"]["taints"] == [THEIRS]
        assert [manifest for manifest in render() if kube.find(manifest)] == []
        assert not [each for each in kube.list("PriorityClass") if name_of(each).startswith("podrank.")]
        assert "priorityClassName" not in kube.create(objects.pod("afterwards", scene.home))["spec"]

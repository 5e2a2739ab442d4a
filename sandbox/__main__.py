"""`make sandbox`: a stock control plane with fake nodes and the default install, until Ctrl-C."""

import shlex
import signal
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from sandbox import objects
from sandbox.binaries import MissingBinary, binary
from sandbox.cluster import EVERY_WORKLOAD, Cluster
from sandbox.control_plane import ControlPlane
from sandbox.crds import all_crds
from sandbox.kube import ApiError
from sandbox.process import StartFailed
from sandbox.watch import Watch

NODES, CPUS = ("node-1", "node-2"), 4
ROUND_SECONDS = 0.5

BANNER = """
The sandbox is ready: {nodes} fake nodes of {cpus} CPUs. In another terminal:

    export KUBECONFIG={kubeconfig} PATH={path}:"$PATH"

Then try `kubectl get nodes`, or follow docs/tutorial.md.

    kubectl  {kubectl}
    policy   the ConfigMap podrank-policy in podrank-system
    logs     {directory}

Ctrl-C stops everything, and deletes the kubeconfig and the logs."""


def remount(cluster: Cluster) -> None:
    with suppress(ApiError):  # with its ConfigMap deleted, a volume stays as it is
        for pod in cluster.podrank.running:
            pod.mount_volumes()


def run() -> None:
    print("Starting a control plane. The first run also downloads it.", flush=True)
    kubectl = binary("kubectl")
    with ExitStack() as stack:
        control_plane = stack.enter_context(ControlPlane())
        control_plane.kube.install_crds(all_crds())
        control_plane.kube.create_all(*(objects.node(name, cpu=CPUS) for name in NODES))
        cluster = stack.enter_context(Cluster(control_plane, controllers=EVERY_WORKLOAD))
        processes = [control_plane.api_server, *cluster.processes, cluster.podrank.start_sidecar()]
        stack.enter_context(Watch(control_plane.kube, "ConfigMap", lambda *_: remount(cluster)))
        banner = BANNER.format(
            nodes=len(NODES),
            cpus=CPUS,
            kubeconfig=shlex.quote(str(control_plane.kubeconfig)),
            path=shlex.quote(f"{Path(sys.executable).parent}:{kubectl.parent}"),
            kubectl=kubectl,
            directory=control_plane.directory,
        )
        print(banner, flush=True)
        while True:
            for process in processes:
                process.wait_until(lambda: True)  # raises, with the log, if it has exited
            time.sleep(ROUND_SECONDS)


def main() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            run()
    except (MissingBinary, StartFailed, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

"""`make sandbox`: a control plane with fake nodes, podrank and a scheduler that obeys it, until Ctrl-C."""

import shlex
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from sandbox import objects
from sandbox.binaries import MissingBinary, binary
from sandbox.control_plane import ControlPlane
from sandbox.crds import all_crds
from sandbox.extender import RETRY_SOON, Credentials, scheduler_configuration
from sandbox.kubelet import mount, tend_pods
from sandbox.podrank import OWN_NAMESPACE, Podrank
from sandbox.process import Process, StartFailed
from sandbox.registration import install_admission_policy, register_webhook

NODES, CPUS = ("node-1", "node-2"), 4
CONTROLLERS = (
    *("deployment", "replicaset", "statefulset", "daemonset", "job"),
    *("disruption", "garbagecollector", "namespace", "resourcequota"),
)
POLICY = objects.ref("ConfigMap", "podrank-policy", OWN_NAMESPACE)
ROUND_SECONDS = 0.2

BANNER = """
The sandbox is ready: {nodes} fake nodes of {cpus} CPUs. In another terminal:

    export KUBECONFIG={kubeconfig} PATH={path}:"$PATH"

Then try `kubectl get nodes`, or follow docs/tutorial.md.

    kubectl  {kubectl}
    policy   the ConfigMap podrank-policy in podrank-system
    logs     {directory}

Ctrl-C stops everything, and deletes the kubeconfig and the logs."""


def start(control_plane: ControlPlane, policy: Path, stack: ExitStack) -> Sequence[Process]:
    kube, directory, kubeconfig = control_plane.kube, control_plane.directory, control_plane.kubeconfig
    kube.install_crds(all_crds())
    kube.create(objects.namespace(OWN_NAMESPACE, enabled=False))
    kube.create_all(*(objects.node(name, cpu=CPUS) for name in NODES))
    install_admission_policy(kube)
    kube.create(POLICY | {"data": {policy.name: "mode: Enforce\n"}})
    mount(kube, POLICY, policy)
    credentials, one_policy = Credentials(directory), f"--policy={policy}"
    webhook = stack.enter_context(Podrank("serve", directory, kubeconfig=kubeconfig, flags=[one_policy]))
    sidecar = stack.enter_context(credentials.sidecar(directory, one_policy, kubeconfig=kubeconfig))
    register_webhook(kube, webhook)
    configuration = scheduler_configuration(sidecar.url, credentials.client)
    scheduler = control_plane.start_scheduler(configuration, [RETRY_SOON])
    controllers = control_plane.start_controllers(*CONTROLLERS)
    return [control_plane.api_server, webhook, sidecar, scheduler, controllers]


def run() -> None:
    print("Starting a control plane. The first run also downloads it.", flush=True)
    kubectl = binary("kubectl")
    with ExitStack() as stack:
        control_plane = stack.enter_context(ControlPlane())
        policy = control_plane.directory / "policy.yaml"
        processes = start(control_plane, policy, stack)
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
            tend_pods(control_plane.kube)
            mount(control_plane.kube, POLICY, policy)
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

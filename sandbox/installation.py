"""The chart, applied to a real API server. Its pods start when asked, and its Services reach them."""

from contextlib import ExitStack

import yaml

from sandbox import objects
from sandbox.containers import Container, Pod
from sandbox.control_plane import ControlPlane
from sandbox.kube import ApiError
from sandbox.manifests import PREAMBLE, render
from sandbox.objects import Manifest
from sandbox.podrank import OWN_NAMESPACE
from sandbox.process import free_port
from sandbox.service_proxy import ServiceProxy
from sandbox.waiting import wait_for

SHUTDOWN_DELAY = 2


def merged(base: Manifest, changes: Manifest) -> Manifest:
    nested = {key: merged(base[key], changes[key]) for key in base if isinstance(changes.get(key), dict)}
    return base | changes | nested


class Installation(ExitStack):
    """Apart from `values`, only the ports and the shutdown delay differ from the chart's defaults."""

    def __init__(self, control_plane: ControlPlane, values: Manifest | None = None) -> None:
        super().__init__()
        self.control_plane, self.kube = control_plane, control_plane.kube
        self.pods: list[Pod] = []
        # Ports that need no root, and that nothing on this machine holds on every interface.
        ports = {part: {"port": free_port(), "probePort": free_port()} for part in ("webhook", "decide")}
        local = {"servicePort": free_port(), "shutdownDelaySeconds": SHUTDOWN_DELAY, **ports}
        self.values = merged(local, values or {})
        self.kube.apply(yaml.safe_load(PREAMBLE))
        self.apply()
        for service in self.kube.list("Service", OWN_NAMESPACE):
            self.enter_context(self._proxy(service["spec"]))

    def apply(self, **changes: object) -> None:
        """Server-side, with no force: a field that podrank had taken over would be a conflict."""
        self.values = merged(self.values, changes)
        for manifest in render(self.values):
            if not manifest["apiVersion"].startswith("cert-manager.io/"):
                self.kube.apply(manifest, manager="helm")

    def start_pod(
        self, deployment: str = "podrank", *, only: str | None = None, api_port: int | None = None
    ) -> Pod:
        template = self.kube.get(objects.ref("Deployment", deployment, OWN_NAMESPACE))["spec"]["template"]
        port = self.control_plane.port
        ip = f"127.{128 + (port >> 8)}.{port & 255}.{len(self.pods) + 1}"
        pod = Pod(self.control_plane, template, ip, api_port or port, only)
        self.pods.append(pod)
        self.callback(pod.kill)
        return pod

    def start_sidecar(self, api_port: int | None = None) -> Container:
        """Returns once its cache is filled."""
        sidecar = self.start_pod("podrank-decide", api_port=api_port).wait_until_ready()["decide"]
        sidecar.wait_until(lambda: sidecar.metric("podrank_ready"))
        return sidecar

    @property
    def running(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.in_service]

    def wait_until_ranking(self, namespace: str) -> None:
        def ranked() -> bool:
            stored = self.kube.create(objects.pod("canary", namespace), dry_run=True)
            return bool(stored["spec"].get("priorityClassName", "").startswith("podrank."))

        wait_for(ranked, "a ranked pod", ignore=(ApiError,))

    def _proxy(self, service: Manifest) -> ServiceProxy:
        port = service["ports"][0]

        def endpoints() -> list[tuple[str, int]]:
            selected = (pod for pod in self.running if service["selector"].items() <= pod.labels.items())
            containers = ((pod, each) for pod in selected for each in list(pod.containers.values()))
            name = port["targetPort"]
            return [(pod.ip, each.ports[name]) for pod, each in containers if name in each.ports]

        return ServiceProxy((service["clusterIP"], port["port"]), endpoints)

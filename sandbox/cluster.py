"""A whole cluster on a control plane: a stock scheduler, controllers, a kubelet, and podrank's chart."""

from collections.abc import Sequence
from contextlib import ExitStack

from sandbox import objects
from sandbox.control_plane import ControlPlane
from sandbox.installation import Installation
from sandbox.kubelet import Kubelet
from sandbox.objects import Manifest
from sandbox.process import Process

CONTROLLERS = ("deployment", "replicaset", "job", "disruption")
EVERY_WORKLOAD = (
    *CONTROLLERS,
    "statefulset",
    "daemonset",
    "garbagecollector",
    "namespace",
    "resourcequota",
    "clusterrole-aggregation",
)
CANARY = "podrank-canary"


class Cluster(ExitStack):
    """The webhook is running and ranks pods. Start the sidecar with `podrank.start_sidecar()`."""

    def __init__(
        self,
        control_plane: ControlPlane,
        values: Manifest | None = None,
        controllers: Sequence[str] = CONTROLLERS,
    ) -> None:
        super().__init__()
        self.control_plane, self.kube = control_plane, control_plane.kube
        with ExitStack() as starting:
            self.kube.create_all(objects.control_plane_node(), objects.namespace(CANARY))
            self.podrank = starting.enter_context(Installation(control_plane, values))
            self.webhook = self.podrank.start_pod()
            self.processes: list[Process] = [
                self.webhook["webhook"],
                starting.enter_context(control_plane.start_scheduler()),
                starting.enter_context(control_plane.start_controllers(*controllers)),
            ]
            self.kubelet = starting.enter_context(Kubelet(self.kube))
            self.webhook.wait_until_ready()
            self.podrank.wait_until_ranking(CANARY)
            self.push(starting.pop_all())

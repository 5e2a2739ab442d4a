"""A real kube-scheduler, the sidecar that it asks, and full nodes for them to decide about."""

import json
from contextlib import ExitStack

from sandbox import objects
from sandbox.extender import RETRY_SOON, Credentials, scheduler_configuration
from sandbox.waiting import wait_for
from tests.support.clusters import MAY_PREEMPT

CLASSES = {"low": 10, "middle": 500, "high": 7000, "top": 100_000}


def install_classes(kube):
    kube.create_all(*(objects.priority_class(name, value) for name, value in CLASSES.items()))


class Stage(ExitStack):
    """One test's processes, nodes and pods. The control plane is shared, and is left with no pod or node."""

    def __init__(self, control_plane, directory):
        super().__init__()
        self.control_plane, self.kube, self.directory = control_plane, control_plane.kube, directory
        self.credentials = Credentials(directory)
        self.callback(self.kube.delete_all, "Node")
        self.callback(self.kube.delete_all, "Pod")

    def start_sidecar(self, *flags, synced=True, **options):
        options.setdefault("kubeconfig", self.control_plane.kubeconfig)
        self.sidecar = sidecar = self.credentials.sidecar(self.directory, *flags, **options)
        self.callback(sidecar.kill)
        self.callback(lambda: print(sidecar.log()))
        sidecar.wait_until(sidecar.is_ready if synced else lambda: sidecar.https.get("/").status)
        return sidecar

    def start_scheduler(self, *, extender=True, **changes):
        """`changes` go into the extender's entry."""
        configuration = None
        if extender:
            configuration = scheduler_configuration(self.sidecar.url, self.credentials.client)
            configuration["extenders"][0] |= changes
        return self.enter_context(self.control_plane.start_scheduler(configuration, [RETRY_SOON]))

    def occupy(self, name, namespace, node=None, *, priority_class="low", **options):
        """A running pod of one CPU. With no `node`, it fills a new one of its own name."""
        if node is None:
            self.kube.create(objects.node(name, cpu=1))
        pod = objects.pod(name, namespace, node=node or name, cpu=1, priority_class=priority_class, **options)
        return self.kube.mark_running(self.kube.create(pod))

    def preemptor(self, name, namespace, on=None, *, priority_class="high", **options):
        """A pod of one CPU that may preempt, perhaps on just one node."""
        options["nodeSelector"] = on and {"kubernetes.io/hostname": on}
        return self.kube.create(
            objects.pod(name, namespace, cpu=1, labels=MAY_PREEMPT, priority_class=priority_class, **options)
        )

    def wait_for_budget(self, budget, allowed):
        wait_for(lambda: self.kube.get(budget)["status"].get("currentHealthy"), "the disruption controller")
        wait_for(lambda: self.kube.get(budget)["status"]["disruptionsAllowed"] == allowed, "the budget")

    def evicted(self, *pods):
        """The names of those that are gone or going."""
        listed = (pod["metadata"] for pod in self.kube.list("Pod"))
        staying = {metadata["uid"] for metadata in listed if "deletionTimestamp" not in metadata}
        return {pod["metadata"]["name"] for pod in pods if pod["metadata"]["uid"] not in staying}

    def wait_until_bound(self, pod):
        return wait_for(lambda: self.kube.get(pod)["spec"].get("nodeName"), "the pod to be bound")

    def wait_until_turned_away(self, pod, saying):
        """Until the scheduler has given up on it for now, with these words and no nomination."""

        def complaint():
            status = self.kube.get(pod)["status"]
            assert "nominatedNodeName" not in status
            assert saying in "".join(each.get("message", "") for each in status.get("conditions", ()))
            return True

        wait_for(complaint, f"the scheduler to say {saying!r}", ignore=(AssertionError,))

    def refusals(self, pod):
        fields = f"reason=PreemptionRefused,involvedObject.uid={pod['metadata']['uid']}"
        return self.kube.list("Event", pod["metadata"]["namespace"], fields=fields)

    def decisions(self):
        lines = self.sidecar.log().split("\n")[:-1]
        return [json.loads(line) for line in lines if '"preemption_decided"' in line]

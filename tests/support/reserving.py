"""Reservations on a real API server, with the test playing Koordinator's part, and the kubelet's."""

from sandbox import objects
from sandbox.waiting import wait_for
from tests.support.clusters import CAN_PREEMPT, MARKED, TOO_LITTLE_ROOM
from tests.support.reconciling import REUSABLE, SOFT_EVICTION, labels

PRIORITY = "koordinator.sh/priority"
UNSCHEDULABLE = {
    "phase": "Pending",
    "conditions": [
        {"type": "Scheduled", "status": "False", "reason": "Unschedulable", "message": TOO_LITTLE_ROOM}
    ],
}


class Scene:
    """Every Reservation fills a node of its own."""

    def __init__(self, kube, namespace):
        self.kube, self.namespace = kube, namespace

    def hold(self, name, priority, *, marked=True, owners=1, lingering=False, pod_labels=None):
        """Its owner pods are NAME-0 and so on."""
        self.kube.create(objects.node(name, cpu=4))
        options = {"node": name, "cpu": 1, "labels": pod_labels, "status": objects.running_status()}
        options["terminationGracePeriodSeconds"] = 600 if lingering else 0
        pods = [objects.pod(f"{name}-{n}", self.namespace, **options) for n in range(owners)]
        status = objects.available_status(name, {"cpu": "4"}, list(map(self.kube.create_with_status, pods)))
        own = (MARKED if marked else {}) | ({} if priority is None else {PRIORITY: str(priority)})
        return self.kube.create_with_status(
            objects.reservation(name, labels=own, cpu=4, spec=REUSABLE, status=status)
        )

    def want(self, name="high", priority=9999):
        own = CAN_PREEMPT | {PRIORITY: str(priority)}
        return self.kube.create_with_status(
            objects.reservation(name, labels=own, cpu=4, status=UNSCHEDULABLE)
        )

    def reservation(self, name):
        return self.kube.find(objects.ref("Reservation", name))

    def reservations(self):
        return {each["metadata"]["name"] for each in self.kube.list("Reservation")}

    def labelled(self):
        return {
            each["metadata"]["name"]
            for each in self.kube.list("Reservation")
            if SOFT_EVICTION in labels(each)
        }

    def tainted(self):
        nodes = self.kube.list("Node")
        return {each["metadata"]["name"] for each in nodes if "podrank.io/held" in str(each["spec"])}

    def place(self, name, node):
        self.kube.patch_status(objects.ref("Reservation", name), objects.available_status(node, {"cpu": "4"}))

    def pod(self, name):
        return objects.ref("Pod", name, self.namespace)

    def staying(self):
        pods = (pod["metadata"] for pod in self.kube.list("Pod", self.namespace))
        return {pod["name"] for pod in pods if "deletionTimestamp" not in pod}

    def wait_for_event(self, subject, reason):
        """Returns its message."""
        fields = f"involvedObject.uid={subject['metadata']['uid']},reason={reason}"
        return wait_for(lambda: self.kube.list("Event", fields=fields), f"a {reason} Event")[0]["message"]

    def clear(self):
        for kind in ("Reservation", "Pod", "Node"):
            self.kube.delete_all(kind)

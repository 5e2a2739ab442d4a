"""One test's share of a cluster where podrank is installed from the chart: its nodes, pods and sidecars."""

import itertools
from contextlib import ExitStack

from sandbox import objects
from sandbox.podrank import OWN_NAMESPACE
from sandbox.waiting import wait_for
from tests.support.history import History, name_of

LOW = {"podrank.io/tier": "koord-batch"}
PREEMPTS = {"podrank.io/tier": "koord-prod", "podrank.io/preemption-policy": "PreemptLowerPriority"}
PROTECTED = {"podrank.io/preemptible": "false"}
LEASE = objects.ref("Lease", "podrank-reservations", OWN_NAMESPACE)
GRACE = {"terminationGracePeriodSeconds": 30}

_serial = itertools.count(1)


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


class Scene(ExitStack):
    """On the way out it removes what it made, and prints the sidecars' logs for a test that failed."""

    def __init__(self, cluster):
        super().__init__()
        self.cluster, self.kube = cluster, cluster.kube
        self.namespaces, self.nodes = [], []
        self.history = self.enter_context(History(self.kube))
        self.callback(self._clear)
        self.home = self.namespace()

    def namespace(self, **options):
        self.namespaces.append(name_of(self.kube.create(objects.namespace(f"n{next(_serial)}", **options))))
        return self.namespaces[-1]

    def node(self, name, cpu=1, **options):
        self.nodes.append(self.kube.create(objects.node(name, cpu=cpu, **options)))
        return name

    def start_sidecar(self, api_port=None):
        sidecar = self.cluster.podrank.start_sidecar(api_port)
        self.callback(lambda: print(sidecar.log()))
        self.callback(self.free_lease)
        self.callback(sidecar.kill)
        return sidecar

    def start_leader(self, api_port=None):
        sidecar = self.start_sidecar(api_port)
        sidecar.wait_until(lambda: sidecar.metric("podrank_leader"))
        return sidecar

    def free_lease(self):
        """Spares the next sidecar the wait for a dead leader's Lease."""
        if self.kube.find(LEASE):
            self.kube.patch(LEASE, {"spec": {"holderIdentity": None}})

    def occupy(self, name, node, namespace=None, *, labels=None, **options):
        """A low pod of one CPU, which the kubelet is about to start."""
        options = {"node": node, "cpu": 1, "labels": LOW | (labels or {}), **GRACE, **options}
        return self.kube.create(objects.pod(name, namespace or self.home, **options))

    def preemptor(self, name, namespace=None, *, cpu=1, **options):
        return self.kube.create(
            objects.pod(name, namespace or self.home, cpu=cpu, labels=PREEMPTS, **options)
        )

    def budget(self, app, *, keeps, spares, namespace=None, name=None):
        """Covers the pods labelled `app`. Returns once the disruption controller has counted them."""
        budget = objects.pdb(name or app, namespace or self.home, selector={"app": app}, min_available=keeps)
        self.kube.create(budget)
        wait_for(lambda: self.kube.get(budget)["status"]["currentHealthy"] == keeps + spares, "the budget")

    def pods(self, **selectors):
        return [pod for each in self.namespaces for pod in self.kube.list("Pod", each, **selectors)]

    def wait_until_running(self):
        wait_for(lambda: not self.pods(fields="spec.nodeName!=,status.phase=Pending"), "the kubelet")

    def node_of(self, pod):
        return self.kube.get(pod)["spec"].get("nodeName")

    def wait_until_bound(self, pod):
        return wait_for(lambda: self.node_of(pod), f"{name_of(pod)} to be bound")

    def nominated(self):
        """The pods that wait with a nomination."""
        return {name_of(pod) for pod in self.pods(fields="spec.nodeName=,status.nominatedNodeName!=")}

    def evicted(self):
        return self.history.removed(*self.namespaces)

    def told(self, reason):
        """The messages of podrank's Events with that reason, by the name of the pod that each is about."""
        fields = f"source=podrank,reason={reason}"
        events = (event for each in self.namespaces for event in self.kube.list("Event", each, fields=fields))
        return {event["involvedObject"]["name"]: event["message"] for event in events}

    def wait_until_told(self, pod, reason):
        return wait_for(lambda: self.told(reason).get(name_of(pod)), f"{reason} on {name_of(pod)}")

    def _clear(self):
        self.cluster.kubelet.stops_in = lambda: 0
        for namespace, kind in itertools.product(self.namespaces, ("Deployment", "ReplicaSet", "Job", "Pod")):
            path = self.kube.collection_path(objects.ref(kind, "", namespace))
            self.kube.call("DELETE", path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
        for node in self.nodes:
            self.kube.delete(node)

"""Full nodes and a pod that waits, as an API server would store them.

Every name and topology key starts with the cluster's own name, so that many can share a control plane.
"""

import random

from sandbox import objects
from tests.support.clusters import MAY_PREEMPT, ago

GPU = "example.com/gpu"
ZONE = "topology.kubernetes.io/zone"
RUNNING_PRIORITIES = (-5, 1, 1, 2, 2, 3, 5, 8, 50)
PRIORITIES = sorted({*RUNNING_PRIORITIES, 10})


def priority_classes():
    return [
        objects.priority_class(f"p{value}{suffix}", value, policy=policy)
        for value in PRIORITIES
        for suffix, policy in (("", "PreemptLowerPriority"), ("-never", "Never"))
    ]


def rank(pod, priority, suffix=""):
    pod["spec"] |= {"priority": priority, "priorityClassName": f"p{priority}{suffix}"}


def container(pod):
    return pod["spec"]["containers"][0]


def name_of(manifest):
    return manifest["metadata"]["name"]


def requested(pods, resource):
    return sum(int(container(pod)["resources"]["requests"].get(resource, 0)) for pod in pods)


class Draft:
    """A cluster being made. Of its two namespaces, only `home` has opted in."""

    def __init__(self, seed, name="c", *, most_nodes=4, most_pods=5, waiting=1):
        self.name, self.rng = name, (rng := random.Random(seed))
        self.home, self.away = f"{name}-home", f"{name}-away"
        self.zone_key, self.host_key = f"{name}/zone", f"{name}/host"
        self._ages = iter(rng.sample(range(1000, 2000), 99))
        self.policy = {}
        self.others = [
            objects.namespace(self.home, labels={"team": "x"}),
            objects.namespace(self.away, enabled=False, labels={"team": rng.choice("xy")}),
        ]
        self.nodes, self.running, self.nominees = [], [], []
        for number in range(rng.randint(2, most_nodes)):
            self._add_node(f"{name}-n{number}", rng.randint(1, most_pods))
        priority = rng.choice([3, 10, 10, 10])
        self.waiting = [self.pending(f"preemptor-{number}", priority) for number in range(waiting)]
        self.question = self.waiting[0]

    @property
    def pods(self):
        return [*self.running, *self.nominees, *self.waiting]

    @property
    def manifests(self):
        return [*self.others, *self.nodes, *self.pods]

    def chance(self, probability):
        return self.rng.random() < probability

    def some(self, items, probability):
        return [item for item in items if self.chance(probability)]

    def running_in(self, namespace):
        return [pod for pod in self.running if pod["metadata"]["namespace"] == namespace]

    def pods_on(self, node):
        return [pod for pod in self.running if pod["spec"]["nodeName"] == name_of(node)]

    def _pod(self, name, namespace, priority, **options):
        rng, age = self.rng, next(self._ages)
        extra = {"memory": rng.choice("00012"), GPU: rng.choice("0000001")}
        requests = {"cpu": rng.choice("11123")} | {key: value for key, value in extra.items() if value != "0"}
        limits = {GPU: requests[GPU]} if GPU in requests else None
        labels = {"app": rng.choice("aab"), "revision": rng.choice("12")}
        pod = objects.pod(name, namespace, labels=labels, requests=requests, limits=limits, **options)
        # Between two drafts, a namesake has been recreated or, with the same UID, updated.
        pod["metadata"] |= {"uid": f"{name}-{age % 2}", "creationTimestamp": ago(age)}
        if "node" in options:
            pod["status"] = objects.running_status(since=ago(age))
        rank(pod, priority)
        return pod

    def pending(self, name, priority):
        pod = self._pod(name, self.home, priority, nodeSelector={"cluster": self.name})
        pod["metadata"]["labels"] |= MAY_PREEMPT
        return pod

    def _add_node(self, name, count):
        rng = self.rng
        for number in range(count):
            namespace = self.home if self.chance(0.75) else self.away
            self.running.append(
                self._pod(f"{name}-p{number}", namespace, rng.choice(RUNNING_PRIORITIES), node=name)
            )
        spare = {
            "cpu": rng.choice([-1, 0, 0, 0, 1, 1, 3]),
            "memory": rng.choice([0, 2, 6]),
            GPU: rng.choice([0, 1]),
        }
        room = {key: str(max(0, requested(self.running[-count:], key) + more)) for key, more in spare.items()}
        labels = {"cluster": self.name, self.host_key: name}
        if self.chance(0.92):
            labels |= dict.fromkeys((self.zone_key, ZONE), rng.choice("ppqqr"))
        self.nodes.append(
            objects.node(name, pods=count + rng.choice([0, 9, 9, 9, 9]), extended=room, labels=labels)
        )

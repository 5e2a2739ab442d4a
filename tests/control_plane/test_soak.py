"""Random work on a full three-zone cluster, with every eviction checked. `make soak` runs it longer."""

import itertools
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from sandbox import objects, storage
from sandbox.api_servers import FAULTS, TwoApiServers
from sandbox.cluster import Cluster
from sandbox.kube import ApiError
from sandbox.kubelet import RUNS_FOR
from sandbox.waiting import wait_for
from tests.support.eviction_audit import SPREAD, Audit, Facts
from tests.support.history import name_of
from tests.support.preempting import GRACE, PREEMPTS, PROTECTED, Scene

SECONDS = float(os.environ.get("SOAK_SECONDS") or 25)
SEED = int(os.environ.get("SOAK_SEED") or 1)
WITH_FAULTS = bool(os.environ.get("SOAK_FAULTS"))
STEP_SECONDS = 0.4
STEPS_PER_NODE_LOSS = 40
LONGEST_FAULT = 20
MOST_WAITING = 8
SETTLE_SECONDS = 180
"""A preemptor whose plan a lost node spoiled may have to cool down first."""

ZONE, ZONES = "topology.kubernetes.io/zone", ("a", "b", "c")
TIER = "podrank.io/tier"
MIN_RUNTIME = 8
POLICY = {
    "rules": [{"namespaceSelector": {"matchLabels": {"rule": "patient"}}, "minRuntime": f"{MIN_RUNTIME}s"}]
}


def spread(app):
    term = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [term | {"labelSelector": {"matchLabels": {"app": app}}}]}


class Workload:
    def __init__(self, scene):
        self.scene, self.kube, self.random = scene, scene.kube, random.Random(SEED)
        self.shop, self.lab = scene.home, scene.namespace()
        patient, outside = scene.namespace(labels={"rule": "patient"}), scene.namespace(enabled=False)
        self.facts = Facts({self.shop, self.lab, patient}, {patient: MIN_RUNTIME}, {"web": 4}, node_cpu=4)
        self._serial = itertools.count()
        for zone in ZONES * 3:
            self.add_node(zone)
        self.kube.create(objects.priority_class("legacy", 5500, policy="Never"))
        self.deploy("legacy", outside, 2, priority_class="legacy")
        self.deploy("vault", self.lab, 3, PROTECTED)
        self.deploy("young", patient, 5)
        self.deploy("web", self.lab, 6, **spread("web"))
        scene.budget("web", keeps=4, spares=2, namespace=self.lab)
        self.gang()
        self.deploy("batch", self.lab, 24)
        stops = random.Random(SEED)
        scene.cluster.kubelet.stops_in = lambda: stops.uniform(0, 3)

    def add_node(self, zone):
        name = self.scene.node(f"node-{next(self._serial)}", self.facts.node_cpu, labels={ZONE: zone})
        self.facts.zones[name] = zone

    def deploy(self, name, namespace, replicas, labels=None, **spec):
        labels = {TIER: "koord-batch", **(labels or {})}
        self.kube.create(
            objects.deployment(name, namespace, replicas=replicas, labels=labels, cpu=1, **GRACE, **spec)
        )

    def job(self, namespace, pods, labels, annotations, **spec):
        job = objects.job(f"job-{next(self._serial)}", namespace, labels=labels, **GRACE, **spec)
        job["spec"] |= {"parallelism": pods, "completions": pods, "backoffLimit": 1000}
        job["spec"]["template"]["metadata"]["annotations"] = annotations
        self.kube.create(job)

    def gang(self):
        labels = {TIER: "koord-batch", "podrank.io/gang": f"gang-{next(self._serial)}"}
        self.job(self.lab, 3, labels, {"podrank.io/gang-minimum": "2", RUNS_FOR: "20"}, cpu=1)

    def preemptor(self, forever=False):
        name, cpu = f"urgent-{next(self._serial)}", self.random.choice([1, 1, 2, 2, 3, 4])
        lifetime = {} if forever else {RUNS_FOR: str(self.random.uniform(2, 8))}
        shape = self.random.choice(["plain", "mid", "spread", "volume", "job"])
        labels, spec = PREEMPTS, {}
        if shape == "job":
            return self.job(self.shop, 2, labels, lifetime, cpu=min(cpu, 2))
        if shape == "mid":
            labels = PREEMPTS | {TIER: "koord-mid"}
        if shape == "spread":
            labels, spec = PREEMPTS | {"app": SPREAD}, spread(SPREAD)
        if shape == "volume":
            self.facts.zones[name] = zone = self.random.choice(ZONES)
            self.kube.create_all(
                *storage.bound_pair(name, self.shop, nodes=storage.nodes_labelled(ZONE, zone))
            )
            spec = {"volumes": storage.mounting(name)}
        pod = objects.pod(name, self.shop, labels=labels, annotations=lifetime, cpu=cpu, **GRACE, **spec)
        return self.kube.create(pod)

    def lose_node(self):
        """Its pods go as the pod garbage collector would take them, and a new node joins in its zone."""
        node = self.scene.nodes.pop(self.random.randrange(len(self.scene.nodes)))
        self.facts.lost_nodes[name_of(node)] = time.time()
        self.kube.delete(node)
        self.add_node(self.facts.zones[name_of(node)])

    def collect_garbage(self):
        for pod in self.scene.pods():
            if pod["status"]["phase"] == "Succeeded" or pod["spec"].get("nodeName") in self.facts.lost_nodes:
                self.kube.delete(pod, grace=0)

    def withdraw(self, pod):
        """Makes way for new work, unless a plan for this pod is under way."""
        if "nominatedNodeName" not in pod["status"]:
            unchanged = {"resourceVersion": pod["metadata"]["resourceVersion"]}
            with suppress(ApiError):
                self.kube.call("DELETE", self.kube.path(pod), {"preconditions": unchanged})

    def step(self, number):
        waiting = self.kube.list("Pod", self.shop, fields="spec.nodeName=")
        if number % STEPS_PER_NODE_LOSS == 0:
            self.lose_node()
            self.gang()
        elif len(waiting) < MOST_WAITING:
            self.preemptor()
        else:
            self.withdraw(min(waiting, key=lambda pod: pod["metadata"]["creationTimestamp"]))
        if number % 2 == 0:
            self.collect_garbage()

    def run(self):
        began = time.monotonic()
        for step in range(1, int(SECONDS / STEP_SECONDS)):
            time.sleep(max(0, began + step * STEP_SECONDS - time.monotonic()))
            self.step(step)


def cause_faults(servers):
    """Between the sidecars and their two API servers, and between one of those and etcd."""
    chance, caused, until = random.Random(SEED), Counter(), time.monotonic() + SECONDS
    while time.monotonic() < until:
        time.sleep(chance.uniform(5, 15))
        with servers.fault(name := chance.choice(FAULTS)):
            time.sleep(chance.uniform(1, LONGEST_FAULT))
        caused[name] += 1
    return caused


def test_no_eviction_is_wrongful_or_fruitless_and_nobody_with_a_plan_is_left_waiting(control_plane):
    with Cluster(control_plane, {"policy": POLICY}) as cluster, Scene(cluster) as scene:
        work = Workload(scene)
        if WITH_FAULTS:
            servers = scene.enter_context(TwoApiServers(control_plane))
            work.facts.gang_seconds += 2 * LONGEST_FAULT
            scene.start_leader(servers.balancer.port)
            scene.start_sidecar(servers.balancer.port)
            with ThreadPoolExecutor() as threads:
                faults = threads.submit(cause_faults, servers)
                work.run()
            print(f"Faults: {dict(faults.result())}")
        else:
            scene.start_leader()
            work.run()
        for _ in range(MOST_WAITING):
            work.preemptor(forever=True)

        def audit():
            work.collect_garbage()
            scene.history.catch_up()
            changes = scene.history.changes[:]
            return Audit(
                work.facts, [each for each in changes if each[2]["metadata"]["namespace"] in scene.namespaces]
            )

        def settled():
            so_far = audit()
            assert so_far.left_waiting(time.time()) == []
            assert scene.nominated() == set()
            return so_far

        final = wait_for(
            settled, "every plan to end", timeout=SETTLE_SECONDS, interval=1, ignore=(AssertionError,)
        )

    (timeline := control_plane.directory / "timeline.txt").write_text("\n".join(final.timeline))
    outcomes = final.outcomes()
    print(f"Seed {SEED}, {SECONDS:g} s, evictions by outcome: {dict(Counter(each for _, each in outcomes))}")
    assert final.wrongful == [], timeline
    assert [victim for victim, outcome in outcomes if outcome == "fruitless"] == [], timeline
    assert sum(outcome == "bound" for _, outcome in outcomes) >= 10

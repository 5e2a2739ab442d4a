"""`/v1/plan` beside a real kube-scheduler's PostFilter step, on one real cluster.

The cluster has 2,000 full nodes, 30,000 pods and 50 PDBs, written straight into etcd, which is many times
quicker than creating each pod and then its status. The sidecar and the scheduler watch the same API server
and share a core; each starts its turn once both are idle. In each of five rounds, both get the same new
preemptors, one after another, each with requests of its own. A figure is the median of the rounds' means. A
third of the running pods have a spread or an anti-affinity, and a fifth a claim. The preemptors are:

- a plain pod;
- one more replica of a large workload, with a spread over zones and an anti-affinity by host;
- such a replica that asks for a little more than evicting every lower pod would free on any node;
- one that could make room on most nodes, but has an anti-affinity by zone, and replicas in every zone.

podrank's time is the caller's round trip over TLS, and it searches every node. The scheduler's comes from
its own metrics and has no network in it. It stops once a tenth of the nodes have victims.
"""

import base64
import json
import random
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import count, islice

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.bodies import ZONE, Workload
from benchmarks.cluster import KINDS, MEDIUM, STORAGE_KINDS, Cluster, Replica
from benchmarks.machine import server_core, wait_until_idle
from benchmarks.preemptions import Examiner, wait_until_seen
from benchmarks.results import Row
from benchmarks.run import SYNC_PATIENCE, Run, require
from benchmarks.workloads import CLASSES, HOST
from sandbox import objects
from sandbox.control_plane import Component, ControlPlane
from sandbox.http import Http
from sandbox.kube import Kube
from sandbox.objects import Manifest
from sandbox.podrank import Podrank
from sandbox.waiting import wait_for

ETCD_FOLDERS = {
    "Namespace": "namespaces",
    "PriorityClass": "priorityclasses",
    "Node": "minions",
    "PodDisruptionBudget": "poddisruptionbudgets",
    "Pod": "pods",
    "StorageClass": "storageclasses",
    "CSINode": "csinodes",
    "PersistentVolume": "persistentvolumes",
    "PersistentVolumeClaim": "persistentvolumeclaims",
    "VolumeAttachment": "volumeattachments",
}
PUTS_PER_TRANSACTION = 100
"""etcd takes at most 128, and 1.5 MiB."""
STEP_METRIC = "scheduler_framework_extension_point_duration_seconds"
ROUNDS = 5
LARGE_WORKLOADS = 10

_measured: dict[tuple[int, bool], list[Row]] = {}


def _put(kind: str, body: bytes) -> dict[str, dict[str, str]]:
    metadata = json.loads(body)["metadata"]
    key = "/".join(
        filter(None, ("/registry", ETCD_FOLDERS[kind], metadata.get("namespace"), metadata["name"]))
    )
    encoded = (base64.b64encode(each).decode() for each in (key.encode(), body))
    return {"requestPut": dict(zip(("key", "value"), encoded, strict=True))}


def fill(control_plane: ControlPlane, cluster: Cluster) -> None:
    etcd = Http(control_plane.etcd_url)
    control_plane.stop_api_server()
    puts = (_put(kind, body) for kind in (*STORAGE_KINDS, *KINDS) for body in cluster.objects(kind))
    while batch := list(islice(puts, PUTS_PER_TRANSACTION)):
        reply = etcd.post("/v3/kv/txn", {"success": batch})
        require(reply.status == 200, f"etcd refused the cluster: {reply.text}")
    control_plane.start_api_server()


class Preemptors:
    """Each method makes one kind of preemptor from its name."""

    def __init__(self, examiner: Examiner) -> None:
        self._cluster = cluster = examiner.cluster
        largest = sorted(cluster.workloads, key=lambda workload: -workload.replicas)
        self._large = [each for each in largest if each.namespace in cluster.opted_in][:LARGE_WORKLOADS]

        def left_for_reports(node: str) -> int:
            staying = (
                pod.workload
                for pod in examiner.residents(node)
                if pod.workload.priority >= CLASSES["reports"]
            )
            return cluster.millicpu[node] - sum(workload.millicpu for workload in staying)

        self._most_millicpu = max(map(left_for_reports, cluster.node_names))

    def plain(self, name: str) -> Workload:
        return self._cluster.preempting(name)

    def replica(self, name: str) -> Workload:
        of = random.Random(name).choice(self._large)
        return replace(self.plain(name), namespace=of.namespace, name=of.name, spread=True, apart=HOST)

    def too_large(self, name: str) -> Workload:
        replica = self.replica(name)
        millicpu = self._most_millicpu + replica.millicpu // 100
        return replace(replica, class_name="reports", priority=CLASSES["reports"], millicpu=millicpu)

    def shut_out(self, name: str) -> Workload:
        return replace(self.replica(name), apart=ZONE)


class Scheduler:
    def __init__(self, process: Component, kube: Kube, cluster: Cluster) -> None:
        self._process, self._kube, self._cluster = process, kube, cluster

    def _post_filter_totals(self, status: str) -> tuple[float, float]:
        families = text_string_to_metric_families(self._process.metrics())
        totals = {
            sample.name: sample.value
            for family in families
            if family.name == STEP_METRIC
            for sample in family.samples
            if (sample.labels["extension_point"], sample.labels["status"]) == ("PostFilter", status)
        }
        return totals.get(f"{STEP_METRIC}_sum", 0), totals.get(f"{STEP_METRIC}_count", 0)

    def _place(self, pod: Manifest) -> None:
        wait_for(lambda: self._kube.get(pod)["spec"].get("nodeName"), "a node", timeout=SYNC_PATIENCE)

    def _turn_away(self, pod: Manifest) -> None:
        wait_for(lambda: self._kube.get(pod)["status"].get("conditions"), "a refusal", timeout=SYNC_PATIENCE)
        self._kube.delete(pod)

    def mean_milliseconds(self, preemptors: Mapping[str, Workload], feasible: bool) -> float:
        status, finish = ("Success", self._place) if feasible else ("Unschedulable", self._turn_away)
        seconds_before, steps_before = self._post_filter_totals(status)
        for name, preemptor in preemptors.items():
            finish(self._kube.create(self._cluster.pending_pod(preemptor, name)))
        seconds, steps = self._post_filter_totals(status)
        # Now and then a pod fits in what an earlier one's victims left over.
        require(steps - steps_before >= len(preemptors) / 2, f"PostFilter seldom ended with {status}")
        return (seconds - seconds_before) / (steps - steps_before) * 1000


class LiveExaminer(Examiner):
    """The scheduler really evicts, so a plan is checked against what the API server holds now."""

    def __init__(self, cluster: Cluster, kube: Kube) -> None:
        super().__init__(cluster)
        self._kube = kube

    def _from_watch_cache(self, path: str) -> list[Manifest]:
        return list(self._kube.call("GET", f"{path}&resourceVersion=0")["items"])

    def residents(self, node: str) -> list[Replica]:
        replicas = []
        for pod in self._from_watch_cache(f"/api/v1/pods?fieldSelector=spec.nodeName={node}"):
            namespace, name, uid = map(pod["metadata"].get, ("namespace", "name", "uid"))
            workload = self.workloads.get(name.rsplit("-", 2)[0]) or self.cluster.preempting(name)
            replicas.append(Replica(namespace, name, uid, node, workload))
        return sorted(replicas, key=lambda replica: -replica.workload.priority)

    def _check_topology(self, preemptor: Workload, placement: Manifest) -> None:
        going, zone_of = {victim["name"] for victim in placement["victims"]}, self.cluster.zone_of
        path = f"/api/v1/namespaces/{preemptor.namespace}/pods?labelSelector=app={preemptor.name}"
        hosts = [
            pod["spec"]["nodeName"]
            for pod in self._from_watch_cache(path)
            if pod["metadata"]["name"] not in going
        ]
        require(placement["node"] not in hosts, f"{preemptor.name} has a pod on {placement['node']} already")
        by_zone = Counter(zone_of[host] for host in hosts)
        fewest = min(by_zone[zone] for zone in set(zone_of.values()))
        require(by_zone[zone_of[placement["node"]]] == fewest, f"the plan skews {preemptor.name}")

    def mean_milliseconds(
        self, sidecar: Podrank, preemptors: Mapping[str, Workload], feasible: bool
    ) -> float:
        marker = {"kind": "Pod", "namespace": "default", "name": f"before-{min(preemptors)}"}
        self._kube.create(objects.pod(marker["name"], schedulerName="none"))
        wait_until_seen(sidecar, marker)
        answers = [self.ask(sidecar, preemptor, name) for name, preemptor in preemptors.items()]
        for preemptor, (_, plan) in zip(preemptors.values(), answers, strict=True):
            require(feasible or not plan["feasible"], f"a plan where there is none: {plan['placements']}")
            require(not plan["unchecked"], f"the plan left {plan['unchecked']} unchecked")
            if feasible:
                self.check_plan(preemptor, plan)
            if feasible and preemptor.spread:
                self._check_topology(preemptor, *plan["placements"])
        return statistics.mean(milliseconds for milliseconds, _ in answers)


def _side_by_side(run: Run) -> Iterator[Row]:
    cluster, names = run.cluster(MEDIUM), (f"preemptor-{number}" for number in count())
    make = Preemptors(Examiner(cluster))

    def compare(
        what: str, kind: Callable[[str], Workload], per_round: int, target: int, feasible: bool
    ) -> Row:
        ours, theirs = [], []
        for size in (2, *[per_round] * run.pick(ROUNDS, 1)):  # the first round warms both up
            preemptors = {name: kind(name) for name in islice(names, size)}
            wait_until_idle(process.pid, sidecar.pid)
            ours.append(examiner.mean_milliseconds(sidecar, preemptors, feasible))
            wait_until_idle(process.pid, sidecar.pid)
            theirs.append(scheduler.mean_milliseconds(preemptors, feasible))
        plan, post_filter = statistics.median(ours[1:]), statistics.median(theirs[1:])
        return Row(
            what, plan, "ms", "kube-scheduler", post_filter, at_least=target, speedup=True, charted=feasible
        )

    with ExitStack() as running:
        control_plane = running.enter_context(ControlPlane(run.folder()))
        fill(control_plane, cluster)
        examiner = LiveExaminer(cluster, control_plane.kube)
        sidecar = running.enter_context(run.podrank("decide", kubeconfig=control_plane.kubeconfig))
        with server_core():
            process = control_plane.start_scheduler()
        scheduler = Scheduler(process, control_plane.kube, cluster)
        # These two come first: they rest on the cluster as it was generated.
        yield compare("No plan: too little to evict", make.too_large, 4, 5, feasible=False)
        yield compare("No plan: an anti-affinity in every zone", make.shut_out, 4, 5, feasible=False)
        yield compare(
            "A plan with a spread and an anti-affinity", make.replica, run.pick(10, 6), 10, feasible=True
        )
        what = f"A plan among {cluster.size.nodes:,} nodes and {cluster.size.pods:,} pods"
        yield compare(what, make.plain, run.pick(20, 6), 15, feasible=True)


def measure(run: Run) -> list[Row]:
    """Once a run, since the extender is held to the PostFilter time of the last row."""
    if (run.seed, run.quick) not in _measured:
        _measured[run.seed, run.quick] = list(_side_by_side(run))
    return _measured[run.seed, run.quick]

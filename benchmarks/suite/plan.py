"""`/v1/plan` beside a real kube-scheduler's PostFilter step, on one real cluster.

The cluster has 2,000 full nodes, 30,000 pods and 50 PDBs, written straight into etcd, which is many times
quicker than creating each pod and then its status. The sidecar and the scheduler watch the same API server
and share a core; only one is at work at a time. In each of five rounds, both are given the same 20 new
preemptors, one after another, each with a priority and requests of its own. A figure is the median of the
rounds' means.

podrank's time is the caller's round trip over TLS, and it searches every node. The scheduler's comes from
its own metrics and has no network in it. It stops at a tenth of the nodes, but runs more filters on each.
"""

import base64
import json
import statistics
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.cluster import KINDS, MEDIUM, Cluster, Replica
from benchmarks.machine import server_core
from benchmarks.preemptions import Examiner, wait_until_seen
from benchmarks.results import Row
from benchmarks.run import SYNC_PATIENCE, Run, require
from sandbox import objects
from sandbox.control_plane import Component, ControlPlane
from sandbox.http import Http
from sandbox.kube import Kube
from sandbox.podrank import Podrank
from sandbox.waiting import wait_for

ETCD_FOLDERS = {
    "Namespace": "namespaces",
    "PriorityClass": "priorityclasses",
    "Node": "minions",
    "PodDisruptionBudget": "poddisruptionbudgets",
    "Pod": "pods",
}
PUTS_PER_TRANSACTION = 100
"""etcd takes at most 128, and 1.5 MiB."""
STEP_METRIC = "scheduler_framework_extension_point_duration_seconds"
ROUNDS = 5

_measured: dict[tuple[int, bool], Row] = {}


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
    puts = (_put(kind, body) for kind in KINDS for body in cluster.objects(kind))
    while batch := list(islice(puts, PUTS_PER_TRANSACTION)):
        reply = etcd.post("/v3/kv/txn", {"success": batch})
        require(reply.status == 200, f"etcd refused the cluster: {reply.text}")
    control_plane.start_api_server()


class Scheduler:
    def __init__(self, process: Component, kube: Kube, cluster: Cluster) -> None:
        self._process, self._kube, self._cluster = process, kube, cluster

    def _post_filter_totals(self) -> tuple[float, float]:
        families = text_string_to_metric_families(self._process.metrics())
        totals = {
            sample.name: sample.value
            for family in families
            if family.name == STEP_METRIC
            for sample in family.samples
            if (sample.labels["extension_point"], sample.labels["status"]) == ("PostFilter", "Success")
        }
        return totals.get(f"{STEP_METRIC}_sum", 0), totals.get(f"{STEP_METRIC}_count", 0)

    def place(self, number: int) -> None:
        pod = self._kube.create(self._cluster.preemptor(number))
        wait_for(lambda: self._kube.get(pod)["spec"].get("nodeName"), "a node", timeout=SYNC_PATIENCE)

    def mean_milliseconds(self, numbers: range) -> float:
        seconds_before, count_before = self._post_filter_totals()
        for number in numbers:
            self.place(number)
        seconds, count = self._post_filter_totals()
        # Now and then a pod fits in what an earlier one's victims left over.
        require(
            count - count_before >= len(numbers) / 2, "kube-scheduler placed most pods without preempting"
        )
        return (seconds - seconds_before) / (count - count_before) * 1000


class LiveExaminer(Examiner):
    """The scheduler really evicts, so a plan is checked against what the API server holds now."""

    def __init__(self, cluster: Cluster, kube: Kube) -> None:
        super().__init__(cluster)
        self._kube = kube
        self._workloads = {workload.name: workload for workload in cluster.workloads}

    def residents(self, node: str) -> list[Replica]:
        replicas = []
        from_watch_cache = f"/api/v1/pods?fieldSelector=spec.nodeName={node}&resourceVersion=0"
        for pod in self._kube.call("GET", from_watch_cache)["items"]:
            who, app = pod["metadata"], pod["metadata"]["labels"]["app"]
            workload = self._workloads.get(app) or self.cluster.preempting(app)
            replicas.append(Replica(who["namespace"], who["name"], who["uid"], node, workload))
        return sorted(replicas, key=lambda replica: -replica.workload.priority)

    def mean_milliseconds(self, sidecar: Podrank, numbers: range) -> float:
        marker = {"kind": "Pod", "namespace": "default", "name": f"before-{numbers.start}"}
        self._kube.create(objects.pod(marker["name"], schedulerName="none"))
        wait_until_seen(sidecar, marker)
        return statistics.mean(self.plan_pod(sidecar, number) for number in numbers)


def _side_by_side(run: Run) -> Row:
    cluster, per_round = run.cluster(MEDIUM), run.pick(20, 6)
    with ExitStack() as running:
        control_plane = running.enter_context(ControlPlane(run.folder()))
        fill(control_plane, cluster)
        examiner = LiveExaminer(cluster, control_plane.kube)
        sidecar = running.enter_context(run.podrank("decide", kubeconfig=control_plane.kubeconfig))
        with server_core():
            scheduler = Scheduler(control_plane.start_scheduler(), control_plane.kube, cluster)
        examiner.plan_pod(sidecar, 0)
        scheduler.place(0)
        ours, theirs = [], []
        for first in range(1, run.pick(ROUNDS, 1) * per_round, per_round):
            numbers = range(first, first + per_round)
            ours.append(examiner.mean_milliseconds(sidecar, numbers))
            theirs.append(scheduler.mean_milliseconds(numbers))
    plan, post_filter = statistics.median(ours), statistics.median(theirs)
    what = f"A plan among {cluster.size.nodes:,} nodes and {cluster.size.pods:,} pods"
    return Row(what, plan, "ms", "kube-scheduler", post_filter, at_least=5, speedup=True, charted=True)


def comparison(run: Run) -> Row:
    """Measured once a run, since the extender is held to the same PostFilter time."""
    if (run.seed, run.quick) not in _measured:
        _measured[run.seed, run.quick] = _side_by_side(run)
    return _measured[run.seed, run.quick]


def measure(run: Run) -> Iterator[Row]:
    yield comparison(run)

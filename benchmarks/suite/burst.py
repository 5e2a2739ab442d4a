"""podrank carrying out preemption beside a real kube-scheduler, against that scheduler alone.

podrank is installed from the chart. etcd and the API server have one core; the scheduler, podrank and the
client share the other. Each node holds three low pods, and a preemptor needs a whole node. For the scheduler
alone the pods are in a namespace that has not opted in, and no sidecar runs. Times run from the first create
to the change on a watch. A round counts only if podrank evicts exactly three pods for each preemptor. In
the round with a PDB, the disruption controller runs too.

`measure_waiting` fills the nodes with protected pods, so that no waiting pod has a plan. They come in 50
sizes. Small pods then start and stop on those nodes. The figure is the sidecar's processor time over 10 s.
"""

import itertools
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from benchmarks.machine import cpu_seconds, server_core
from benchmarks.results import Row
from benchmarks.run import Run, require
from sandbox import objects
from sandbox.containers import Container
from sandbox.control_plane import ControlPlane
from sandbox.installation import Installation
from sandbox.objects import Manifest
from sandbox.podrank import OWN_NAMESPACE
from sandbox.waiting import wait_for
from sandbox.watch import Watch

T = TypeVar("T")

VICTIMS_EACH = 3
DEFAULT_RATE, UNLIMITED = (50, 100), (-1, 0)
"""The scheduler's requests a second, and their burst."""
BURSTS = (
    ("the scheduler at its default rate", DEFAULT_RATE, False, 4),
    ("its rate unlimited", UNLIMITED, False, 1),
    ("its default rate, all victims under one PDB", DEFAULT_RATE, True, 1),
)
RANKED, STOCK = "ranked", "stock"
PATIENCE, STALL_SECONDS = 300.0, 40.0
EVENTS_A_SECOND = 200
PREEMPTS = {"podrank.io/preemption-policy": "PreemptLowerPriority"}
WEB = {"app": "web"}
UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


class Bench(ExitStack):
    """A control plane with nodes and the webhook, and when each pod was bound or removed."""

    def __init__(self, run: Run, nodes: int) -> None:
        super().__init__()
        with server_core():
            self.control_plane = self.enter_context(ControlPlane(run.folder()))
        self.kube, self.nodes = self.control_plane.kube, [f"node-{n}" for n in range(nodes)]
        self.bound: dict[str, float] = {}
        self.removed: list[float] = []
        self.changes = 0
        self._threads = self.enter_context(ThreadPoolExecutor(8))
        self.kube.create_all(objects.namespace(RANKED), objects.namespace(STOCK, enabled=False))
        self.kube.create_all(objects.priority_class("low", 10), objects.priority_class("high", 20))
        self.each(self.kube.create, (objects.node(name, cpu=VICTIMS_EACH) for name in self.nodes))
        self.podrank = self.enter_context(Installation(self.control_plane))
        self.podrank.start_pod().wait_until_ready()
        self.podrank.wait_until_ranking(RANKED)
        self.enter_context(Watch(self.kube, "Pod", self._notice))

    def each(self, call: Callable[[T], object], items: Iterable[T]) -> None:
        list(self._threads.map(call, items))

    def fill(self, namespace: str, labels: dict[str, str] | None = None, cpu: str = "1") -> None:
        """Replaces every pod with running victims on every node."""
        for old in (RANKED, STOCK):
            self.kube.call("DELETE", f"/api/v1/namespaces/{old}/pods", {"gracePeriodSeconds": 0})
        victims = [
            objects.pod(f"{node}-{n}", namespace, node=node, cpu=cpu, priority_class="low", labels=labels)
            for node, n in itertools.product(self.nodes, range(VICTIMS_EACH))
        ]
        self.bound.clear()
        self.each(lambda pod: self.kube.mark_running(self.kube.create(pod)), victims)
        wait_for(lambda: all(pod["metadata"]["name"] in self.bound for pod in victims), "the watch")
        # Only now has the watch told of the last round's pods, whose names are used again.
        self.bound.clear()
        self.removed.clear()

    @contextmanager
    def leader(self) -> Iterator[Container]:
        with self.podrank.start_sidecar() as sidecar:
            sidecar.wait_until(lambda: sidecar.metric("podrank_leader"))
            yield sidecar
        self.kube.patch(
            objects.ref("Lease", "podrank-reservations", OWN_NAMESPACE), {"spec": {"holderIdentity": None}}
        )

    @contextmanager
    def under_one_budget(self, namespace: str) -> Iterator[None]:
        """It covers every victim, and can spare them all."""
        budget = self.kube.create(objects.pdb("web", namespace, selector=WEB, min_available=0))
        with self.control_plane.start_controllers("disruption"):
            spare = VICTIMS_EACH * len(self.nodes)
            wait_for(lambda: self.kube.get(budget)["status"]["disruptionsAllowed"] == spare, "the budget")
            yield
        self.kube.delete(budget)

    @contextmanager
    def contender(self, namespace: str, rate: tuple[int, int], budget: bool = False) -> Iterator[None]:
        """A full cluster, and whoever preempts for `namespace`."""
        self.fill(namespace, WEB if budget else None)
        with ExitStack() as running:
            if budget:
                running.enter_context(self.under_one_budget(namespace))
            limits = {"clientConnection": {"qps": rate[0], "burst": rate[1]}}
            running.enter_context(self.control_plane.start_scheduler(limits))
            if namespace == RANKED:
                running.enter_context(self.leader())
            self.kube.create(objects.pod("warm-up", namespace))
            wait_for(lambda: "warm-up" in self.bound, "the scheduler to start")
            yield

    def preempt(self, namespace: str, names: list[str]) -> tuple[list[float], float]:
        """Seconds until each victim goes, and until the last preemptor is bound."""
        began, before = time.monotonic(), len(self.removed)
        self.each(self.kube.create, (_preemptor(name, namespace) for name in names))
        while waiting := self._unbound(names):
            wait_for(lambda: self._unbound(names) < waiting, "the next preemptor", timeout=STALL_SECONDS)
        evicted = len(self.removed) - before
        require(
            namespace == STOCK or evicted == VICTIMS_EACH * len(names),
            f"{evicted} evictions for {len(names)} pods",
        )
        return [at - began for at in self.removed[before:]], max(self.bound[name] for name in names) - began

    def _unbound(self, names: list[str]) -> int:
        return sum(name not in self.bound for name in names)

    def _notice(self, change: str, pod: Manifest) -> None:
        self.changes += 1
        if change == "DELETED":
            self.removed.append(time.monotonic())
        elif "nodeName" in pod["spec"]:
            self.bound.setdefault(pod["metadata"]["name"], time.monotonic())


def _preemptor(name: str, namespace: str, cpu: str = str(VICTIMS_EACH)) -> Manifest:
    return objects.pod(name, namespace, cpu=cpu, priority_class="high", labels=PREEMPTS)


def measure(run: Run) -> Iterator[Row]:
    count = run.pick(200, 12)
    names = [f"preemptor-{n}" for n in range(count)]
    with Bench(run, count) as bench:

        def burst(namespace: str, rate: tuple[int, int], budget: bool) -> float:
            with bench.contender(namespace, rate, budget):
                return bench.preempt(namespace, names)[1]

        for setting, rate, budget, target in BURSTS:
            ours = burst(RANKED, rate, budget)
            try:
                alone = burst(STOCK, rate, budget)
            except TimeoutError:  # now and then the scheduler leaves one of its own preemptors waiting
                alone = burst(STOCK, rate, budget)
            what = f"{count} preemptors all bound, {setting}"
            yield Row(what, ours, "s", "alone", alone, at_least=target, speedup=True)

        def lone(namespace: str) -> float:
            with bench.contender(namespace, DEFAULT_RATE):
                evictions = [bench.preempt(namespace, [name])[0] for name in names[: run.pick(9, 2)]]
            # The scheduler now and then empties a second node, and the next pod needs no victim.
            return 1000 * statistics.median(each[0] for each in evictions if each)

        ours, alone = lone(RANKED), lone(STOCK)
        note = f"{ours:.0f} ms against {alone:.0f} ms"
        yield Row("A lone preemptor's first eviction, later by", ours - alone, "ms", at_most=100, note=note)


def measure_waiting(run: Run) -> Iterator[Row]:
    count, seconds = run.pick(5000, 100), run.pick(10, 2)
    with Bench(run, run.pick(200, 12)) as bench:
        kube = bench.kube
        bench.fill(RANKED, {"podrank.io/preemptible": "false"}, cpu="900m")

        def turn_away(pod: Manifest) -> None:
            """As the scheduler would, without its Event."""
            kube.patch_status(kube.create(pod), {"conditions": [UNSCHEDULABLE]})

        def start_and_stop(n: int) -> None:
            """Four changes: created, running, marked for deletion, gone."""
            time.sleep(max(0, began + 4 * n / EVENTS_A_SECOND - time.monotonic()))
            node = bench.nodes[n % len(bench.nodes)]
            pod = objects.pod(f"brief-{n}", RANKED, node=node, cpu="10m", priority_class="low")
            kube.delete(kube.mark_running(kube.create(pod)))

        bench.each(
            turn_away, (_preemptor(f"waiting-{n}", RANKED, f"{1000 + 20 * (n % 50)}m") for n in range(count))
        )
        with bench.leader() as sidecar:

            def all_told() -> bool:
                page = kube.call("GET", f"/api/v1/namespaces/{RANKED}/events?limit=1")
                return bool(len(page["items"]) + page["metadata"].get("remainingItemCount", 0) >= count)

            wait_for(all_told, "an Event for each waiting pod", timeout=PATIENCE, interval=1)
            began, changes, used = time.monotonic(), bench.changes, cpu_seconds(sidecar.pid)
            bench.each(start_and_stop, range(seconds * EVENTS_A_SECOND // 4))
            took, used = time.monotonic() - began, cpu_seconds(sidecar.pid) - used
            rate = (bench.changes - changes) / took
            require(
                run.quick or rate > 0.95 * EVENTS_A_SECOND, f"only {rate:.0f} pod events a second were made"
            )
            require(sidecar.metric("podrank_preemptors_waiting") == count, "not every pod was seen to wait")
            require(sidecar.metric("podrank_evictions_total") == 0, "a pod was evicted")
        what = f"{count:,} pods with no plan, under pod events"
        yield Row(what, used / took, "cores", at_most=0.1, note=f"{rate:.0f} a second")


def measure_takeover(run: Run) -> Iterator[Row]:
    with Bench(run, 1) as bench, bench.contender(STOCK, DEFAULT_RATE):
        bench.fill(RANKED)
        with bench.leader() as leader, bench.podrank.start_sidecar():
            leader.kill()
            (seconds, *_), _ = bench.preempt(RANKED, ["preemptor"])
    yield Row("From killing the leader to the next one's first eviction", seconds, "s", at_most=20)

"""How the sidecar's answers grow in cost, from a tenth of the large cluster to all of it.

Two sidecars share a core and take turns: one holds 500 nodes and 15,000 pods, the other ten times that.
Figures are the caller's round trip, as medians of five rounds' means. Each request is asked in two ways:

- about 30 victims on both clusters, where a larger cluster should add nothing;
- about 30 victims on the small one and 300 on the large, where the work is ten times as much.

A group plan has ten times the members to place among ten times the nodes. Each target is 1.5 times the
growth that the job needs.
"""

import json
import random
import statistics
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from benchmarks.cluster import LARGE, Cluster
from benchmarks.preemptions import Examiner, replayed_sidecar
from benchmarks.results import Row, growth
from benchmarks.run import Run, require, timed_post
from sandbox.objects import Manifest
from sandbox.podrank import Podrank

CALLS = 20
ONE_NODE = 30
"""The pods of an average node."""
RUNNING, PENDING = 32, 1
"""Volcano's task states."""


def _task(pod: Manifest, status: int) -> Manifest:
    metadata, spec = pod["metadata"], pod["spec"]
    return {
        "UID": metadata["uid"],
        "Job": f"{metadata['namespace']}/{metadata['labels']['app']}",
        "Name": metadata["name"],
        "Namespace": metadata["namespace"],
        "NodeName": spec.get("nodeName", ""),
        "Status": status,
        "Priority": spec["priority"],
        "Preemptable": True,
        "Pod": pod,
    }


@dataclass
class Asker:
    sidecar: Podrank
    examiner: Examiner
    chance: random.Random

    def _preemptible(self, preemptor: Manifest, victims: list[int]) -> tuple[float, list[bool]]:
        refs = [self.examiner.cluster.replica(number).ref for number in victims]
        body = json.dumps({"preemptor": preemptor, "victims": refs}).encode()
        milliseconds, answer = timed_post(self.sidecar, "/v1/preemptible", body)
        return milliseconds, [verdict["preemptible"] for verdict in answer["verdicts"]]

    def _volcano(self, path: str, preemptor: Manifest, victims: list[int]) -> tuple[float, list[bool]]:
        tasks = [_task(json.loads(self.examiner.cluster.pod(number)), RUNNING) for number in victims]
        body = json.dumps({"evictor": _task(preemptor, PENDING), "evictees": tasks}).encode()
        milliseconds, answer = timed_post(self.sidecar, path, body)
        allowed = {task["UID"] for task in answer["victims"]}
        return milliseconds, [task["UID"] in allowed for task in tasks]

    def _ask(self, path: str, how_many: int) -> float:
        cluster = self.examiner.cluster
        victims = self.chance.sample(range(cluster.size.pods), how_many)
        ask = self._preemptible if path == "/v1/preemptible" else partial(self._volcano, path)
        milliseconds, allowed = ask(cluster.preemptor(self.chance.randrange(10**6)), victims)
        going = [cluster.replica(number) for number, may in zip(victims, allowed, strict=True) if may]
        require(going, f"{path} allowed none of {how_many} victims")
        require(not any(map(self.examiner.is_protected, going)), f"{path} allowed a protected victim")
        return milliseconds

    def mean(self, path: str, victims: int) -> float:
        return statistics.mean(self._ask(path, victims) for _ in range(CALLS))

    def plan_gang(self) -> float:
        return self.examiner.plan_gang(self.sidecar)


def measure(run: Run) -> Iterator[Row]:
    def compare(what: str, needed: int, tenth: Callable[[], float], full: Callable[[], float]) -> Row:
        return growth(what, run.medians(5, {"tenth": tenth, "full": full}), "ms", needed)

    def start(cluster: Cluster) -> Asker:
        sidecar, _ = running.enter_context(replayed_sidecar(run, cluster))
        asker = Asker(sidecar, Examiner(cluster), random.Random(run.seed))
        asker.plan_gang()
        return asker

    with ExitStack() as running:
        small, large = start(run.cluster(LARGE.scaled(0.1))), start(run.cluster(LARGE))
        for path in ("/v1/preemptible", "/volcano/preemptable", "/volcano/reclaimable"):
            for times, what in ((1, "the same request"), (10, "ten times the victims")):
                tenth, full = partial(small.mean, path, ONE_NODE), partial(large.mean, path, times * ONE_NODE)
                yield compare(f"{path}, {what}", times, tenth, full)
        members = large.examiner.cluster.size.waiting_gang
        yield compare(f"A plan for a group of {members}", 10, small.plan_gang, large.plan_gang)

"""The CPU time of `preview`, `explain`, `mutate` and `history`, at full size and at a tenth.

`preview` and `explain` read a JSON snapshot of the large cluster (5,000 nodes, 150,000 pods, about 1 GB).
`preview` covers every namespace, a tenth of which are about to opt in. `explain` is asked about a pending
pod, so it makes a plan. `mutate` reads one YAML file of 5,000 Deployments. `history` reads a JSON file of
50,000 Events, three quarters of them victims'. `explain` is also asked about a Deployment of 1,000 pods, a
tenth of them pending, in a cluster that holds little else. Each is a new process on one
core that prints JSON, and its time includes starting Python. Figures are medians of three rounds. Each
target for growth is 1.5 times what the job needs.
"""

import json
import os
import random
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import yaml

from benchmarks.cluster import LARGE, Cluster
from benchmarks.machine import server_core
from benchmarks.preemptions import Examiner
from benchmarks.results import Row, growth
from benchmarks.run import Run, require
from sandbox import objects
from webhook.model import event_names, names
from webhook.policy.schema import DEFAULT_TIERS


def _podrank(*arguments: str) -> tuple[float, Any]:
    """Seconds of CPU, and what it printed."""
    before = os.times()
    with server_core():
        command = [sys.executable, "-m", "webhook", *arguments, "--output=json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    after = os.times()
    require(done.returncode == 0, f"{arguments[0]} exited with {done.returncode}: {done.stderr[-300:]}")
    seconds = after.children_user - before.children_user + after.children_system - before.children_system
    return seconds, json.loads(done.stdout)


class Inputs:
    """The files of one size. Each method runs a command on them and checks its answer."""

    def __init__(self, run: Run, cluster: Cluster) -> None:
        self.cluster, folder = cluster, run.folder()
        self._snapshot, self._manifests = folder / "snapshot.json", folder / "deployments.yaml"
        cluster.write_snapshot(self._snapshot)
        self.tiers = random.Random(run.seed).choices(list(DEFAULT_TIERS), k=cluster.size.nodes)
        deployments = (
            objects.deployment(f"app-{number}", labels={names.TIER: tier}, cpu="500m")
            for number, tier in enumerate(self.tiers)
        )
        self._manifests.write_text(yaml.safe_dump_all(deployments))

    def preview(self) -> float:
        seconds, report = _podrank("preview", f"--snapshot={self._snapshot}", "--opt-in-all")
        size = self.cluster.size
        require(report["pods"] == size.pods + size.waiting_gang, f"preview saw {report['pods']} pods")
        unranked = {each.name for each in self.cluster.workloads if not each.class_name}
        changed = {change["name"] for change in report["changes"]}
        require(unranked <= changed, "preview left out a workload that predates podrank")
        return seconds

    def explain(self) -> float:
        gang = self.cluster.waiting_gang
        where = f"--namespace={gang.namespace}", f"--snapshot={self._snapshot}"
        seconds, explanation = _podrank("explain", f"pod/{gang.name}-0", *where)
        Examiner(self.cluster).check_plan(gang, explanation["plan"])
        return seconds

    def mutate(self) -> float:
        seconds, pods = _podrank("mutate", f"--filename={self._manifests}")
        given = [pod["priority"] for pod in pods]
        require(given == [DEFAULT_TIERS[tier] for tier in self.tiers], "mutate gave a wrong priority")
        return seconds


def _saved(run: Run, items: list[Any]) -> str:
    path = run.folder() / "snapshot.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=4))
    return f"--snapshot={path}"


def _event(number: int) -> dict[str, Any]:
    """Each preemptor is followed by its three victims."""
    name, namespace = f"pod-{number}", f"team-{number % 500}"
    annotations = {event_names.PREEMPTION: str(number // 4)}
    if number % 4:
        annotations |= {event_names.NODE: f"node-{number // 4}", event_names.RAN_SECONDS: "60"}
    return objects.ref("Event", name, namespace, api_version="v1", annotations=annotations) | {
        "involvedObject": {"kind": "Pod", "namespace": namespace, "name": name, "uid": str(number)},
        "reason": event_names.PREEMPTED if number % 4 else event_names.PREEMPTING,
        "message": "It was evicted to make room for a pod of higher priority.",
        "source": {"component": event_names.COMPONENT},
        "firstTimestamp": f"2027-01-01T00:{number % 59:02}:{number % 53:02}Z",
    }


def _history(run: Run, events: int) -> Callable[[], float]:
    snapshot = _saved(run, list(map(_event, range(events))))

    def history() -> float:
        seconds, found = _podrank("history", snapshot)
        joined = sum(each["preemptor"] is not None for each in found["preemptions"])
        lost = sum(each["lostSeconds"] for each in found["totals"])
        require((joined, lost) == (events * 3 // 4, events * 45), "history lost a victim or its preemptor")
        return seconds

    return history


def _explain_workload(run: Run, pods: int) -> Callable[[], float]:
    running = pods * 9 // 10
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d", "controller": True}
    items = [objects.namespace("default"), objects.pdb("web", selector={"app": "web"})]
    items += [objects.node(f"node-{number}", cpu=1) for number in range(running)]
    for number in range(pods):
        node, status = (f"node-{number}", objects.running_status()) if number < running else (None, None)
        labels = {"app": "web", "pod-template-hash": "5d"}
        items.append(objects.pod(f"web-5d-{number}", labels=labels, cpu=1, node=node, status=status))
        items[-1]["metadata"]["ownerReferences"] = [owner]
    snapshot = _saved(run, items)

    def explain() -> float:
        seconds, found = _podrank("explain", "deployment/web", snapshot)
        groups = {len(each["pods"]): each["example"]["plan"] is not None for each in found["groups"]}
        require(groups == {running: False, pods - running: True}, f"explain grouped the pods as {groups}")
        return seconds

    return explain


def _questions(run: Run) -> Iterator[Row]:
    for prepare, what, count in (
        (_history, "history on {:,} Events", run.pick(50_000, 400)),
        (_explain_workload, "explain on a Deployment of {:,} pods", run.pick(1000, 100)),
    ):
        seconds = run.medians(3, {"tenth": prepare(run, count // 10), "full": prepare(run, count)})
        yield growth(f"CPU for {what.format(count)}", seconds, "s", 10)


def measure(run: Run) -> Iterator[Row]:
    yield from _questions(run)
    sizes = {"tenth": Inputs(run, run.cluster(LARGE.scaled(0.1))), "full": Inputs(run, run.cluster(LARGE))}
    pods, deployments = f"{sizes['full'].cluster.size.pods:,} pods", len(sizes["full"].tiers)
    commands = {Inputs.preview: pods, Inputs.explain: pods, Inputs.mutate: f"{deployments:,} Deployments"}
    for command, subject in commands.items():
        seconds = run.medians(3, {size: partial(command, inputs) for size, inputs in sizes.items()})
        what = f"CPU for {command.__name__} on {subject}"
        if command is Inputs.preview:
            yield Row(what, seconds["full"], "s", at_most=20)
        yield growth(what, seconds, "s", 10)

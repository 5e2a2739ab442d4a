"""A seeded generator of full clusters. The same seed and size always give the same bytes.

    cluster = Cluster(seed=1, size=LARGE.scaled(0.1))
    cluster.write_snapshot(path)          # as `kubectl get -A -o json` prints it
    cluster.objects("Pod")                # JSON bodies, one at a time
    cluster.preemptor(7)                  # a pending pod that fits nowhere

Only the layout is held in memory; bodies are made on demand. From a shell:

    python -m benchmarks.cluster snapshot.json --scale 0.1 --seed 1
"""

import heapq
import json
import random
import uuid
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import typer

from benchmarks import bodies, storage
from benchmarks.bodies import Workload
from benchmarks.workloads import CLASSES, draw_workloads, priority_classes
from sandbox import objects
from sandbox.objects import Manifest
from sandbox.storage import csi_node, storage_class
from webhook.model import names

STORAGE_KINDS = ("StorageClass", "CSINode", "PersistentVolume", "PersistentVolumeClaim", "VolumeAttachment")
KINDS = (
    "Namespace",
    "PriorityClass",
    "Node",
    *STORAGE_KINDS,
    "PodDisruptionBudget",
    "PodGroup",
    "Reservation",
    "Pod",
)
PREEMPTOR_CLASSES = ("standard", "urgent", "critical")
WAITING_GANG = "waiting-gang"
"""The name of the PodGroup whose pods are all pending."""
MEBIBYTES_PER_MILLICPU = 4
"""Of a node."""
BUILT = datetime(2025, 1, 1, tzinfo=UTC)
"""Pods started in the 30 days after this."""

_NODE_UNITS = (1, 2, 2, 3)
_SCRAMBLE = 0x9E3779B97F4A7C15F39CC0605CEDC835
"""Odd, so multiplying by it modulo a power of two never gives two numbers the same name."""


@dataclass(frozen=True)
class Size:
    nodes: int
    pods: int
    """Running ones."""
    namespaces: int
    budgets: int = 0
    gangs: int = 0
    reservations: int = 0
    waiting_gang: int = 0
    """How many pending pods `WAITING_GANG` has."""
    rigid_gangs: int = 0
    """Further gangs, with no pod to spare. With any, more gangs wait too."""
    large_pods: bool = False
    """Each running pod has as much CPU as the largest preemptor."""

    def scaled(self, factor: float) -> Self:
        counts = {name: count for name, count in asdict(self).items() if count and name != "large_pods"}
        scaled: dict[str, Any] = {name: max(1, round(count * factor)) for name, count in counts.items()}
        return replace(self, **scaled)


LARGE = Size(5000, 150_000, namespaces=500, budgets=500, gangs=1000, reservations=50, waiting_gang=256)
"""The most nodes and pods that Kubernetes supports."""
MEDIUM = Size(2000, 30_000, namespaces=100, budgets=50)
TRAINING = Size(5000, 150_000, namespaces=9, waiting_gang=256, rigid_gangs=150_000)
"""Nothing but gangs, and too few namespaces for one to have stayed out."""
LARGE_PODS = replace(TRAINING, pods=40_000, large_pods=True)


class Replica(NamedTuple):
    namespace: str
    name: str
    uid: str
    node: str
    workload: Workload

    @property
    def ref(self) -> Manifest:
        return {"kind": "Pod", "namespace": self.namespace, "name": self.name}


class Cluster:
    """Running pods are numbered from 0. Each `generation` of a number is a new pod in the same place."""

    def __init__(self, seed: int, size: Size) -> None:
        self.seed, self.size = seed, size
        chance = random.Random(seed)
        self._salt = chance.getrandbits(64)
        self.namespaces = [f"team-{n:04}" for n in range(size.namespaces)]
        self.opted_in = frozenset(name for n, name in enumerate(self.namespaces) if n % 10 != 9)
        drawn = draw_workloads(
            chance, size.pods, size.gangs + size.rigid_gangs, self.namespaces, self.opted_in
        )
        if size.large_pods:
            drawn = (replace(each, millicpu=4000, mebibytes=8000) for each in drawn)
        self.workloads = sorted(drawn, key=lambda each: (each.namespace, each.name))
        self._owners = [n for n, workload in enumerate(self.workloads) for _ in range(workload.replicas)]
        self.node_names = [f"node-{n:05}" for n in range(size.nodes)]
        self.zone_of = {name: f"zone-{n % 3}" for n, name in enumerate(self.node_names)}
        self._units = [chance.choice(_NODE_UNITS) for _ in self.node_names]
        self.pods_on: dict[str, list[int]] = {name: [] for name in self.node_names}
        self.node_of = [""] * size.pods
        self.reserved = dict.fromkeys(chance.sample(self.node_names, size.reservations), 2000)
        self.millicpu = self._fill_nodes(chance)
        """What each node has in all. Under one core of it is free."""
        served = [each for each in self.workloads if not each.gang and each.replicas > 1]
        self.budgeted = chance.sample(served, min(size.budgets, len(served)))
        gangs = [each for each in self.workloads if each.gang]
        self.minimums = {gang.name: gang.replicas for gang in gangs}
        self.minimums |= {gang.name: max(1, gang.replicas * 3 // 4) for gang in gangs[: size.gangs : 2]}
        self._template = cache(lambda number: bodies.running_pod_template(self.workloads[number]))

    def _fill_nodes(self, chance: random.Random) -> dict[str, int]:
        """Each pod goes to the emptiest node for its size; the smallest come last and level them."""
        wanted = [self.workloads[owner].millicpu for owner in self._owners]
        order = chance.sample(range(self.size.pods), self.size.pods)
        order.sort(key=lambda pod: -min(wanted[pod], 1000))
        used = [self.reserved.get(name, 0) for name in self.node_names]
        emptiest = sorted((used[node] / units, node) for node, units in enumerate(self._units))
        for pod in order:
            node = emptiest[0][1]
            used[node] += wanted[pod]
            self.node_of[pod] = self.node_names[node]
            self.pods_on[self.node_names[node]].append(pod)
            heapq.heapreplace(emptiest, (used[node] / self._units[node], node))
        # A node that a few large pods overfilled gets a size of its own, so that the rest stay full.
        unit = int(emptiest[0][0]) + 150
        sizes = zip(self.node_names, self._units, used, strict=True)
        return {name: max(unit * units, taken) for name, units, taken in sizes}

    def _mixed(self, number: int) -> int:
        return (number + self._salt) * _SCRAMBLE % 2**128

    def _uid(self, number: int) -> str:
        return str(uuid.UUID(int=self._mixed(number)))

    def _revision(self, owner: int, generation: int) -> str:
        return f"{self._mixed(owner + (generation << 20)) % 16**10:010x}"

    def replica(self, number: int, generation: int = 0) -> Replica:
        owner = self._owners[number]
        workload, serial = self.workloads[owner], number + generation * self.size.pods
        name = f"{workload.name}-{self._revision(owner, generation)}-{self._mixed(number) % 16**5:05x}"
        return Replica(workload.namespace, name, self._uid(serial), self.node_of[number], workload)

    def pod(self, number: int, generation: int = 0, *, ready: bool = True, version: int = 1) -> bytes:
        owner, replica = self._owners[number], self.replica(number, generation)
        started = BUILT + timedelta(seconds=self._mixed(owner) % (29 * 86_400) + self._mixed(number) % 3600)
        holes = {
            "name": replica.name,
            "uid": replica.uid,
            "node": replica.node,
            "suffix": replica.uid[:5],
            "revision": self._revision(owner, generation),
            "owner": self._uid(-1 - owner - (generation << 20)),
            "time": objects.timestamp(started),
            "address": f"127.{128 + (number >> 16)}.{number >> 8 & 255}.{number & 255}",
            "claim": f"data-{number}",
            "ready": ready,
            "version": version,
        }
        return (self._template(owner) % holes).encode()

    def pending_pod(self, workload: Workload, name: str) -> Manifest:
        uid = str(uuid.uuid5(uuid.UUID(int=self._salt), name))
        revision, time = self._revision(0, 0), objects.timestamp(BUILT)
        pod = bodies.new_pod(workload, revision=revision, owner_uid=self._uid(-1), suffix=uid[:5], time=time)
        pod["metadata"] |= {"name": name, "uid": uid}
        return pod | {"status": {"phase": "Pending"}}

    def preemptor(self, number: int) -> Manifest:
        """A pod that is not in the cluster. Each number has a priority and requests of its own."""
        return self.pending_pod(self.preempting(f"preemptor-{number}"), f"preemptor-{number}")

    def preempting(self, name: str) -> Workload:
        chance = random.Random(f"{self.seed} {name}")
        base, millicpu = chance.choice(PREEMPTOR_CLASSES), chance.randint(1500, 4000)
        requests = millicpu, chance.randint(millicpu, 2 * millicpu)
        labels = {names.PREEMPTION_POLICY: names.PREEMPT}
        return Workload(self.namespaces[0], name, 1, *requests, base, CLASSES[base], names.PREEMPT, labels, 8)

    @property
    def waiting_gang(self) -> Workload:
        return replace(self.preempting(WAITING_GANG), replicas=self.size.waiting_gang, gang=True)

    @property
    def waiting_gangs(self) -> list[Workload]:
        """Among rigid gangs: of like pods and of unlike ones, and a tenth of each."""
        like = self.waiting_gang
        if not self.size.rigid_gangs:
            return [like] if like.replicas else []
        full, tenth = (like, replace(like, name="unlike-gang", unlike=True)), -(-like.replicas // 10)
        return [*full, *(replace(gang, name=f"small-{gang.name}", replicas=tenth) for gang in full)]

    def member(self, gang: Workload, name: str) -> Workload:
        own = self.preempting(name) if gang.unlike else gang
        return replace(gang, millicpu=own.millicpu, mebibytes=own.mebibytes)

    def waiting_pods(self) -> Iterator[Manifest]:
        for gang in self.waiting_gangs:
            for name in (f"{gang.name}-{n}" for n in range(gang.replicas)):
                yield self.pending_pod(self.member(gang, name), name)

    def objects(self, kind: str) -> Iterator[bytes]:
        if kind == "Pod":
            yield from map(self.pod, range(self.size.pods))
        yield from self.fixed_objects(kind)

    def fixed_objects(self, kind: str) -> Iterator[bytes]:
        """All but the running pods, which have generations."""
        for manifest in self._manifests(kind):
            key = f"{kind}/{manifest['metadata']['name']}"
            manifest["metadata"].setdefault("uid", str(uuid.uuid5(uuid.UUID(int=self._salt), key)))
            manifest["metadata"] |= {"resourceVersion": "1", "creationTimestamp": objects.timestamp(BUILT)}
            yield json.dumps(manifest, separators=(",", ":")).encode()

    def _manifests(self, kind: str) -> Iterator[Manifest]:
        makers: dict[str, Callable[[], Iterator[Manifest]]] = {
            "Namespace": self._namespace_manifests,
            "PriorityClass": priority_classes,
            "Node": self._node_manifests,
            **{each: partial(self._storage, each) for each in STORAGE_KINDS},
            "PodDisruptionBudget": self._budgets,
            "PodGroup": self._groups,
            "Reservation": self._reservations,
            "Pod": self.waiting_pods,
        }
        return makers[kind]() if kind in makers else iter(())

    def _namespace_manifests(self) -> Iterator[Manifest]:
        for name in self.namespaces:
            manifest = objects.namespace(name, enabled=name in self.opted_in, labels={"team": name})
            yield manifest | {"status": {"phase": "Active"}}

    def _node_manifests(self) -> Iterator[Manifest]:
        for name, millicpu in self.millicpu.items():
            slots = 110 if len(self.pods_on[name]) < 100 else 250
            zone, time = self.zone_of[name], objects.timestamp(BUILT)
            yield bodies.node(
                name,
                millicpu=millicpu,
                mebibytes=MEBIBYTES_PER_MILLICPU * millicpu,
                pods=slots,
                zone=zone,
                time=time,
            )

    def _storage(self, kind: str) -> Iterator[Manifest]:
        if kind == "StorageClass":
            yield storage_class(storage.CLASS)
        if kind == "CSINode":
            yield from (csi_node(name, storage.ATTACH_LIMIT) for name in self.node_names)
        time = objects.timestamp(BUILT)
        for number in (n for n, owner in enumerate(self._owners) if self.workloads[owner].claims):
            namespace, name = self.workloads[self._owners[number]].namespace, f"data-{number}"
            if kind == "PersistentVolumeClaim":
                yield storage.claim(namespace, name, time)
            if kind == "PersistentVolume":
                yield storage.volume(namespace, name, self.zone_of[self.node_of[number]], time)
            if kind == "VolumeAttachment":
                yield storage.attachment(name, self.node_of[number], time)

    def _budgets(self) -> Iterator[Manifest]:
        for number, workload in enumerate(self.budgeted):
            spare, healthy = min(number % 3, workload.replicas - 1), workload.replicas
            status = {"disruptionsAllowed": spare, "currentHealthy": healthy, "expectedPods": healthy}
            status["desiredHealthy"] = healthy - spare
            yield objects.pdb(
                workload.name,
                workload.namespace,
                selector={"app": workload.name},
                min_available=healthy - spare,
                status=status,
            )

    def _groups(self) -> Iterator[Manifest]:
        for gang in (each for each in (*self.workloads, *self.waiting_gangs) if each.gang):
            minimum, class_name = self.minimums.get(gang.name, gang.replicas), gang.class_name or None
            yield objects.pod_group(gang.name, gang.namespace, min_member=minimum, priority_class=class_name)

    def _reservations(self) -> Iterator[Manifest]:
        for number, (node, millicpu) in enumerate(self.reserved.items()):
            yield objects.reservation(
                f"reservation-{number}",
                labels={names.PREEMPTIBLE: "true"} if number % 2 else None,
                spec={"ttl": "0s", "allocateOnce": False},
                status=objects.available_status(node, {"cpu": f"{millicpu}m"}),
                cpu=f"{millicpu}m",
                priority=5500 if number % 3 else None,
            )

    def write_snapshot(self, path: Path) -> None:
        with path.open("wb") as file:
            separator = b'{"apiVersion":"v1","items":[\n'
            for kind in (*STORAGE_KINDS, *KINDS):
                for body in self.objects(kind):
                    file.write(separator + body)
                    separator = b",\n"
            file.write(b'\n],"kind":"List","metadata":{"resourceVersion":""}}\n')


def main(path: Path, scale: float = 1.0, seed: int = 0) -> None:
    """Write a snapshot. At scale 1 it has 5,000 nodes and 150,000 pods, and takes about 1 GB."""
    Cluster(seed, LARGE.scaled(scale)).write_snapshot(path)


if __name__ == "__main__":
    typer.run(main)

"""What a scheduler would ask about a generated cluster, and checks on the sidecar's answers.

Nothing here calls podrank's rules: the checks would otherwise agree with any fault in them.
"""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, islice
from typing import NamedTuple

from benchmarks.bodies import Workload
from benchmarks.cluster import MEBIBYTES_PER_MILLICPU, Cluster, Replica
from benchmarks.replay import Replay, replaying
from benchmarks.run import Run, require, timed_post
from sandbox.objects import Manifest
from sandbox.podrank import Podrank
from sandbox.waiting import wait_for
from webhook.model import names
from webhook.policy.schema import DEFAULT_TIERS

EXTENDER_PATH = "/kube-scheduler/preempt"


class Offer(NamedTuple):
    preemptor: Workload
    body: bytes
    nodes: int
    guarded_nodes: int


class Examiner:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.offered_nodes = cluster.node_names[: max(1, cluster.size.nodes // 2)]
        """Offers come from these, so pods elsewhere can be replaced without making one out of date."""
        self._residents: dict[str, list[Replica]] = {}
        self.workloads = {workload.name: workload for workload in cluster.workloads}
        self._budgeted = {workload.name for workload in cluster.budgeted}

    def residents(self, node: str) -> list[Replica]:
        """The most important first."""
        if node not in self._residents:
            replicas = map(self.cluster.replica, self.cluster.pods_on[node])
            self._residents[node] = sorted(replicas, key=lambda replica: -replica.workload.priority)
        return self._residents[node]

    def is_protected(self, pod: Replica) -> bool:
        return pod.namespace in self.cluster.opted_in and names.PREEMPTIBLE in pod.workload.labels

    def _fit(self, node: str, workloads: Sequence[Workload]) -> bool:
        room = self.cluster.millicpu[node]
        return (
            sum(each.millicpu for each in workloads) + self.cluster.reserved.get(node, 0) <= room
            and sum(each.mebibytes for each in workloads) <= room * MEBIBYTES_PER_MILLICPU
        )

    def _scheduler_victims(self, preemptor: Workload, node: str) -> list[Replica]:
        """Every lower pod is taken out, and then as many as fit are put back."""
        residents = self.residents(node)
        lower = [pod for pod in residents if pod.workload.priority < preemptor.priority]
        staying = [preemptor, *(pod.workload for pod in residents[: len(residents) - len(lower)])]
        victims = []
        for pod in lower if self._fit(node, staying) else ():
            if self._fit(node, [*staying, pod.workload]):
                staying.append(pod.workload)
            else:
                victims.append(pod)
        return victims

    def _offer(self, preemptor: Workload) -> Offer:
        """A tenth of the nodes, as kube-scheduler samples. A tenth of those have a protected victim."""
        wanted = self.cluster.size.nodes // 10
        left = {True: wanted // 10, False: wanted - wanted // 10}
        chance = random.Random(f"{self.cluster.seed} {preemptor.name}")
        offered = {}
        for node in chance.sample(self.offered_nodes, len(self.offered_nodes)):
            victims = self._scheduler_victims(preemptor, node)
            guarded = any(map(self.is_protected, victims))
            limited = any(pod.workload.gang or pod.workload.name in self._budgeted for pod in victims)
            if victims and left[guarded] and not limited:
                left[guarded] -= 1
                offered[node] = {"Pods": [{"UID": pod.uid} for pod in victims], "NumPDBViolations": 0}
            if len(offered) == wanted:
                break
        pod = self.cluster.pending_pod(preemptor, preemptor.name)
        body = json.dumps({"Pod": pod, "NodeNameToVictims": None, "NodeNameToMetaVictims": offered})
        return Offer(preemptor, body.encode(), len(offered), wanted // 10 - left[True])

    def offers(self, how_many: int) -> list[Offer]:
        """Each preemptor outranks every tier, so protection is the only ground for refusing a victim."""
        preemptors = (self.cluster.preempting(f"preemptor-{number}") for number in count())
        high = (each for each in preemptors if each.priority > max(DEFAULT_TIERS.values()))
        return [self._offer(preemptor) for preemptor in islice(high, how_many)]

    def _check_node(self, node: str, arrivals: Sequence[Workload], victims: Collection[str]) -> None:
        """`victims` are names or UIDs."""
        residents = self.residents(node)
        going = [pod for pod in residents if pod.name in victims or pod.uid in victims]
        require(len(going) == len(victims), f"a victim is not on {node}: {victims}")
        for pod in going:
            require(pod.workload.priority < arrivals[0].priority, f"victim {pod.name} is not lower")
            require(not self.is_protected(pod), f"victim {pod.name} is protected")
        staying = [pod.workload for pod in residents if pod not in going]
        require(self._fit(node, [*staying, *arrivals]), f"{arrivals[0].name} would not fit on {node}")

    def check_extender(self, offer: Offer, answer: Manifest) -> None:
        chosen = answer["NodeNameToMetaVictims"]
        require(len(chosen) == 1, f"the extender chose {len(chosen)} nodes")
        for node, victims in chosen.items():
            self._check_node(node, [offer.preemptor], {pod["UID"] for pod in victims["Pods"]})

    def _check_gangs(self, preemptor: Workload, victims: Collection[str], near: Collection[str]) -> None:
        """`near` are the victims on the plan's nodes. Any other goes with its whole gang."""
        owners = {name: name.rsplit("-", 2)[0] for name in victims}
        taken = Counter(owners.values())
        for name, owner in owners.items():
            gang = self.workloads.get(owner)
            whole = gang is not None and gang.gang and taken[owner] == gang.replicas
            require(whole or name in near, f"victim {name} is not on a node of {preemptor.name}'s plan")
            if gang and gang.gang and gang.namespace in self.cluster.opted_in and not whole:
                require(
                    gang.replicas - taken[owner] >= self.cluster.minimums[owner], f"{owner} is left in part"
                )
        reached = {owners[name] for name in near}
        require(reached == taken.keys(), f"gangs go that free nothing: {taken.keys() - reached}")

    def check_plan(self, preemptor: Workload, plan: Manifest) -> None:
        require(plan["feasible"], f"no plan for {preemptor.name}: {plan['message']}")
        require(len(plan["placements"]) == preemptor.replicas, f"the plan for {preemptor.name} omits pods")
        victims = {victim["name"] for placement in plan["placements"] for victim in placement["victims"]}
        arrivals = defaultdict(list)
        for placement in plan["placements"]:
            arrivals[placement["node"]].append(self.cluster.member(preemptor, placement["preemptor"]["name"]))
        near = {node: victims & {pod.name for pod in self.residents(node)} for node in arrivals}
        self._check_gangs(preemptor, victims, set().union(*near.values()))
        for node, members in arrivals.items():
            self._check_node(node, members, near[node])

    def ask(self, sidecar: Podrank, preemptor: Workload, name: str) -> tuple[float, Manifest]:
        """Milliseconds for a plan for a pod that is not in the cluster, and that plan."""
        body = json.dumps({"preemptor": self.cluster.pending_pod(preemptor, name)}).encode()
        return timed_post(sidecar, "/v1/plan", body)

    def plan_pod(self, sidecar: Podrank, number: int) -> float:
        """Milliseconds for a checked plan."""
        preemptor = self.cluster.preempting(f"preemptor-{number}")
        milliseconds, plan = self.ask(sidecar, preemptor, preemptor.name)
        self.check_plan(preemptor, plan)
        return milliseconds

    def plan_gang(self, sidecar: Podrank, gang: Workload | None = None) -> float:
        gang = gang or self.cluster.waiting_gang
        body = json.dumps({"preemptor": {"kind": "PodGroup", "namespace": gang.namespace, "name": gang.name}})
        milliseconds, plan = timed_post(sidecar, "/v1/plan", body.encode())
        self.check_plan(gang, plan)
        return milliseconds


def wait_until_seen(sidecar: Podrank, pod: Manifest) -> None:
    """Events come in order, so the sidecar then knows all that happened before `pod`, a reference."""
    question = {"preemptor": pod, "victims": []}
    wait_for(lambda: sidecar.https.post("/v1/preemptible", question).status == 200, f"news of {pod['name']}")


@contextmanager
def replayed_sidecar(run: Run, cluster: Cluster) -> Iterator[tuple[Podrank, Replay]]:
    with replaying(run, cluster) as replay, run.podrank("decide", kubeconfig=replay.kubeconfig) as sidecar:
        # After a long list the cache is stale until its first watch has caught up.
        wait_until_seen(sidecar, cluster.replica(0).ref)
        yield sidecar, replay

"""Plays the reconciler's actions on manifests, as an API server and a watch would."""

import copy

from sandbox import objects
from tests.support.clusters import NOW, ago, cluster_of, held, running, with_metadata
from webhook.model.node import HELD_TAINT
from webhook.model.pod import PLAN_CONDITION
from webhook.model.reservation import PLAN_ANNOTATION
from webhook.preemption import (
    CLOSED,
    Assumption,
    Circumstances,
    Delete,
    DryRun,
    Evict,
    Hold,
    Label,
    Nominate,
    RecordPlan,
    Simulation,
    Tolerate,
    demand_of,
    finish,
    pods_to_evict,
    reconcile_pods,
    reconcile_reservations,
)

SOFT_EVICTION = "scheduling.koordinator.sh/soft-eviction"
REUSABLE = {"allocateOnce": False}


def occupied(name, priority=1, node="n1", *, cpu=2, pod_labels=None, owners=1, **options):
    """A Reservation, and its owner pods NAME-0 and so on."""
    pods = [running(f"{name}-{n}", node=node, cpu="100m", labels=pod_labels) for n in range(owners)]
    return [held(name, priority, node, cpu=cpu, pods=pods, spec=REUSABLE, **options), *pods]


class World:
    """Evicted pods linger until `finish_leaving`. Every pass has a cache of its own, like a new leader's."""

    def __init__(self, *manifests, action="Evict", nodes=(2,), **policy):
        machines = [objects.node(f"n{number}", cpu=cpu) for number, cpu in enumerate(nodes, 1)]
        self.manifests = {}
        self.policy = {"reservations": {"action": action}, **policy}
        self.at = NOW
        self.paused_until = 0
        self.history = []
        self.unevictable = set()
        """The pods whose eviction the API server refuses."""
        self._refused, self._room_since = set(), {}
        self.put(*machines, *manifests)

    def __getitem__(self, name):
        return self.manifests[name]

    def put(self, *manifests):
        self.manifests |= {each["metadata"]["name"]: copy.deepcopy(each) for each in manifests}

    def drop(self, *names):
        for name in names:
            del self.manifests[name]

    def cache(self):
        cache = cluster_of(*self.manifests.values(), policy=self.policy)
        cache.assume("refused", Assumption(self.at, self.at + 1, refused=tuple(self._refused)))
        return cache

    def agenda(self):
        agenda = finish(reconcile_reservations(self.cache(), self.at, self._room_since, self.paused_until))
        self._room_since |= {each.preemptors[0].pod.uid: each.room_since for each in agenda.decisions}
        return agenda

    def states(self):
        return {each.preemptors[0].subject.name: str(each.state) for each in self.agenda().decisions}

    def decide(self, name):
        """For a pod, and the gang that it waits with."""
        cache = self.cache()
        demand = demand_of(cache.preemptor(cache.pods[name]), cache)
        given = Circumstances(cache.ranker.policy, self.paused_until, self._room_since.get(name))
        decision = finish(
            reconcile_pods(demand, Simulation.of(finish(cache.snapshot(self.at)), self.at), given)
        )
        self._room_since[name] = decision.room_since
        return decision

    def labelled(self):
        return {name for name, each in self.manifests.items() if SOFT_EVICTION in labels(each)}

    def tainted(self):
        nodes = (each for each in self.manifests.values() if each["kind"] == "Node")
        return {each["metadata"]["name"] for each in nodes if each.get("spec", {}).get("taints")}

    def step(self, pod=None):
        """One pass, over the Reservations or for one pod. Returns what it did, as in "evict pod-1"."""
        if pod:
            sequences = [self.decide(pod).actions]
        else:
            agenda = self.agenda()
            sequences = [*([each] for each in agenda.leftovers), *(each.actions for each in agenda.decisions)]
        done = [line for actions in sequences for line in self._take_all(actions)]
        self.history += done
        return done

    def settle(self, pod=None):
        """Passes until there is nothing to do."""
        done = []
        while lines := self.step(pod):
            done += lines
            assert len(done) < 200, done
        return done

    def finish_leaving(self):
        self.drop(*[name for name, each in self.manifests.items() if "deletionTimestamp" in each["metadata"]])

    def place_the_highest(self):
        """As the scheduler would, where podrank sees room for it. Returns those placed."""
        for decision in self.agenda().decisions:
            if decision.plan and decision.plan.feasible and not decision.plan.victims:
                subject, node = decision.preemptors[0].subject, decision.plan.nominations[0].node
                if node not in self.tainted() or self[subject.name]["spec"]["template"]["spec"].get(
                    "tolerations"
                ):
                    self[subject.name]["status"] = objects.available_status(node, {})
                    return [subject.name]
        return []

    def run_to_the_end(self):
        """Also waits out the scheduler, which places nothing here."""
        done = self.settle()
        self.finish_leaving()
        done += self.settle()
        self.at += 30
        return done + self.settle()

    def _take_all(self, actions):
        for action in actions:
            if not isinstance(action, DryRun):
                yield from self._take(action)
            elif refused := self.unevictable & {pod.uid for pod in pods_to_evict(action.victims)}:
                self._refused |= refused
                yield from (f"refused {name}" for name in sorted(refused))
                return

    def _take(self, action):
        match action:
            case Nominate():
                for pod in action.pods:
                    record = {"type": PLAN_CONDITION, "status": "True", "message": pod.recorded_plan}
                    self[pod.name]["status"] = {
                        "nominatedNodeName": pod.nominated_node,
                        "conditions": [record],
                    }
                    yield (
                        f"nominate {pod.name} {pod.nominated_node}"
                        if pod.nominated_node
                        else f"clear {pod.name}"
                    )
            case Evict():
                for name in sorted(each.pod.name for each in pods_to_evict(action.victims)):
                    grace = self[name]["spec"].get("terminationGracePeriodSeconds", 0)
                    self.put(with_metadata(self[name], deletionTimestamp=ago(NOW - self.at - grace)))
                    yield f"evict {name}"
            case Hold():
                taint = {"key": HELD_TAINT, "value": action.holder, "effect": "NoSchedule"}
                self[action.node].setdefault("spec", {})["taints"] = [taint] if action.holder else []
                yield f"{'hold' if action.holder else 'release'} {action.node}"
            case RecordPlan(subject=subject, record=record):
                self[subject.name]["metadata"]["annotations"] = {PLAN_ANNOTATION: record and record.encode()}
                if record and not record.ended:
                    self[subject.name]["spec"]["template"]["spec"].pop("tolerations", None)
                yield f"{'forget' if record is None else 'end' if record.ended else 'note'} {subject.name}"
            case Label(subject=subject):
                merged = labels(self[subject.name]) | action.labels
                self[subject.name]["metadata"]["labels"] = {
                    key: value for key, value in merged.items() if value
                }
                if CLOSED in action.labels:
                    self[subject.name]["spec"]["unschedulable"] = bool(action.labels[CLOSED])
                yield f"{'label' if action.marking else 'unlabel'} {subject.name}"
            case Delete(subject=subject):
                self.drop(subject.name)
                yield f"delete {subject.name}"
            case Tolerate(subject=subject):
                toleration = {
                    "key": HELD_TAINT,
                    "operator": "Equal",
                    "value": subject.uid,
                    "effect": "NoSchedule",
                }
                self[subject.name]["spec"]["template"]["spec"]["tolerations"] = [toleration]
                yield f"tolerate {subject.name}"


def labels(manifest):
    return manifest["metadata"].get("labels") or {}


def ending(name, node="n1"):
    """Once the victims have gone, if the scheduler then places nothing."""
    return [f"tolerate {name}", f"release {node}", f"end {name}"]

"""Plays the moves of Reservation preemption on manifests, as an API server and a watch would."""

import copy

from sandbox import objects
from tests.support.clusters import NOW, cluster_of, held, running, terminating
from webhook.model.reservation import PLAN_ANNOTATION
from webhook.preemption.reservations.displace import agenda
from webhook.preemption.reservations.moves import CLOSED, Delete, Evict, Mark, Note
from webhook.preemption.searching.search import finish

SOFT_EVICTION = "scheduling.koordinator.sh/soft-eviction"
REUSABLE = {"allocateOnce": False}


def occupied(name, priority=1, node="n1", *, cpu=2, pod_labels=None, owners=1, **options):
    """A Reservation, and its owner pods NAME-0 and so on."""
    pods = [running(f"{name}-{n}", node=node, cpu="100m", labels=pod_labels) for n in range(owners)]
    return [held(name, priority, node, cpu=cpu, pods=pods, spec=REUSABLE, **options), *pods]


class World:
    """Evicted pods linger until `finish_leaving`. Every pass is a new leader's, with a cache of its own."""

    def __init__(self, *manifests, action="Evict", nodes=(2,), **policy):
        machines = [objects.node(f"n{number}", cpu=cpu) for number, cpu in enumerate(nodes, 1)]
        self.manifests = {}
        self.policy = {"reservations": {"action": action}, **policy}
        self.at = NOW
        self.history = []
        self.put(*machines, *manifests)

    def __getitem__(self, name):
        return self.manifests[name]

    def put(self, *manifests):
        self.manifests |= {each["metadata"]["name"]: copy.deepcopy(each) for each in manifests}

    def drop(self, *names):
        for name in names:
            del self.manifests[name]

    def agenda(self):
        return finish(agenda(cluster_of(*self.manifests.values(), policy=self.policy), self.at))

    def states(self):
        return {case.preemptor.name: str(case.state) for case in self.agenda().cases}

    def labelled(self):
        return {name for name, each in self.manifests.items() if SOFT_EVICTION in labels(each)}

    def step(self):
        """One pass. Returns what it did, as in "evict pod-1"."""
        done = [line for move in self.agenda().moves for line in self._make(move)]
        self.history += done
        return done

    def settle(self):
        """Passes until there is nothing to do."""
        done = []
        while lines := self.step():
            done += lines
            assert len(done) < 200, done
        return done

    def finish_leaving(self):
        self.drop(*[name for name, each in self.manifests.items() if "deletionTimestamp" in each["metadata"]])

    def run_to_the_end(self):
        done = self.settle()
        self.finish_leaving()
        return done + self.settle()

    def _make(self, move):
        name = move.subject.name
        match move:
            case Note():
                self[name]["metadata"]["annotations"] = {PLAN_ANNOTATION: move.record.encode()}
                return [f"{'end' if move.record.ended else 'note'} {name}"]
            case Mark():
                merged = labels(self[name]) | move.labels
                self[name]["metadata"]["labels"] = {key: value for key, value in merged.items() if value}
                if CLOSED in move.labels:
                    self[name]["spec"]["unschedulable"] = bool(move.labels[CLOSED])
                return [f"{'label' if move.preemptor else 'unlabel'} {name}"]
            case Evict():
                self.put(*(terminating(self[pod.name]) for pod in move.pods))
                return [f"evict {name}" for name in sorted(pod.name for pod in move.pods)]
            case Delete():
                self.drop(name)
                return [f"delete {name}"]


def labels(manifest):
    return manifest["metadata"].get("labels") or {}

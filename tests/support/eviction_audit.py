"""Judges a history of pods against the guards. It imports nothing of podrank, and knows only whole CPUs."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import combinations
from math import inf

LAG_SECONDS = 5
"""For how long a pod lost with its node may still count towards a budget or a gang."""
IN_FLIGHT_SECONDS = 1
"""How long a write may take to show: an eviction can arrive after its preemptor has found other room."""
SPREAD = "spread"
"""The `app` whose pods keep within one of each other across zones."""


@dataclass
class Facts:
    """What the cluster was set up with, and what the test itself did to it."""

    opted_in: set
    min_runtime: dict
    """Seconds, by namespace."""
    budgets: dict
    """minAvailable, by `app`."""
    node_cpu: int
    zones: dict = field(default_factory=dict)
    """Of every node and volume claim that there has been."""
    lost_nodes: dict = field(default_factory=dict)
    """When each was lost."""
    gang_seconds: float = 10
    """How long it may take to evict a whole gang."""


class Seen:
    """One version of a pod."""

    def __init__(self, at, change, pod):
        metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status", {})
        labels = metadata.get("labels", {})
        conditions = {each["type"]: each for each in status.get("conditions", ()) if each["status"] == "True"}
        self.at, self.uid, self.name, self.namespace = (
            at,
            metadata["uid"],
            metadata["name"],
            metadata["namespace"],
        )
        self.node, self.priority = spec.get("nodeName"), spec["priority"]
        self.nominated = None if self.node else status.get("nominatedNodeName")
        self.cpu = int(spec["containers"][0]["resources"].get("requests", {}).get("cpu", 0))
        self.claims = [each["persistentVolumeClaim"]["claimName"] for each in spec.get("volumes", ())]
        self.app, self.gang = labels.get("app"), labels.get("podrank.io/gang")
        self.gang_minimum = int(metadata.get("annotations", {}).get("podrank.io/gang-minimum", 0))
        self.protected = labels.get("podrank.io/preemptible") == "false"
        self.may_preempt = labels.get("podrank.io/preemption-policy") == "PreemptLowerPriority"
        self.ready = "Ready" in conditions
        since = conditions.get("PodScheduled", {}).get("lastTransitionTime")
        self.scheduled_at = datetime.fromisoformat(since).timestamp() if since else at
        self.gone = change == "DELETED"
        self.leaving = self.gone or "deletionTimestamp" in metadata
        self.live = not self.leaving and status.get("phase") not in ("Succeeded", "Failed")

    def __str__(self):
        state = "gone" if self.gone else "leaving" if self.leaving else "live" if self.live else "finished"
        place = f"on {self.node}" if self.node else f"nominated to {self.nominated}"
        return f"{self.name} ({self.app}, {self.cpu} CPU, priority {self.priority}) {state}, {place}"


@dataclass(eq=False)
class Nomination:
    preemptor: Seen
    outcome: str = ""
    """How it last ended: "bound" or "cleared"."""
    ended_at: float = 0
    excuse: str = ""
    """What happened meanwhile that no plan could have foreseen."""


class Audit:
    def __init__(self, facts, changes):
        self.facts, self.pods = facts, {}
        self.wrongful, self.evictions, self._left_at = [], [], {}
        self.timeline, self._ended = [], {}
        self._standing, self._lost, self._broken_gangs, self._gang_nodes = {}, [], [], {}
        for change in changes:
            self._see(Seen(*change))
        for victim, survivors in self._broken_gangs:
            ended = [self.pods[each.uid] for each in survivors]
            if any(each.live or self._left_at[each.uid] > victim.at + facts.gang_seconds for each in ended):
                self.wrongful.append(f"{victim.name} broke its gang, and the rest stayed")

    def outcomes(self):
        """For each eviction: "bound", an excuse, or "fruitless"."""
        return [(victim.name, self._outcome(causes)) for victim, causes in self.evictions]

    def left_waiting(self, now):
        """The preemptors for which some node has room, or victims that no guard keeps."""
        nodes = [name for name in self.facts.zones if name.startswith("node-")]
        nodes = [name for name in nodes if name not in self.facts.lost_nodes]
        waiting = (pod for pod in self.pods.values() if pod.live and pod.may_preempt and not pod.node)
        return [pod.name for pod in waiting if any(self._has_plan(pod, node, now) for node in nodes)]

    def _outcome(self, causes):
        if not causes:
            return "its preemptor had just been bound"
        if any(each.outcome == "bound" for each in causes):
            return "bound"
        if any(self.facts.lost_nodes.get(each.preemptor.nominated, inf) < each.ended_at for each in causes):
            return "its node was lost"
        return next((each.excuse for each in causes if each.excuse), "fruitless")

    def _placed(self):
        return [pod for pod in self.pods.values() if pod.live and pod.node]

    def _see(self, pod):
        before = self.pods.get(pod.uid)
        if str(pod) != str(before):
            self.timeline.append(f"{datetime.fromtimestamp(pod.at, UTC):%T.%f} {pod}")
        ends = before and before.live and before.node and not pod.live
        if ends:
            self._left_at[pod.uid] = pod.at
            if pod.at >= self.facts.lost_nodes.get(pod.node, inf):
                self._lost.append(before)
            elif pod.leaving:
                self._judge(before, pod.at)
        arrives = (pod.node or pod.nominated) != (before and (before.node or before.nominated))
        # A plan gives way as soon as a higher one is made, which can be before that one is nominated.
        just_ended = [each for each in self._ended.values() if pod.at - each.ended_at < IN_FLIGHT_SECONDS]
        for each in (*self._standing.values(), *just_ended):
            if arrives and (pod.node or pod.nominated) == each.preemptor.nominated:
                each.excuse = (
                    "a higher pod took the room" if pod.priority > each.preemptor.priority else each.excuse
                )
            if pod.app == each.preemptor.app == SPREAD and (ends or (arrives and pod.node)):
                each.excuse = "the spread changed"
        if (own := self._standing.get(pod.uid)) and own.preemptor.nominated != pod.nominated:
            own.outcome, own.ended_at = "bound" if pod.node else "cleared", pod.at
            self._ended[pod.uid] = self._standing.pop(pod.uid)
        elif (own := self._ended.get(pod.uid)) and pod.node and pod.at - own.ended_at < LAG_SECONDS:
            own.outcome = "bound"
        if pod.nominated and pod.uid not in self._standing:
            # One that is renewed at once on the same node carries on with the victims that it had.
            last = self._ended.pop(pod.uid, None)
            renewed = (
                last and last.preemptor.nominated == pod.nominated and pod.at - last.ended_at < LAG_SECONDS
            )
            rivals = [each.preemptor for each in self._standing.values()]
            own = self._standing[pod.uid] = last if renewed else Nomination(pod)
            # A higher pod that needs no dry run is nominated first, though it was planned second.
            if any(each.nominated == pod.nominated and each.priority > pod.priority for each in rivals):
                own.excuse = "a higher pod took the room"
        if pod.gang and pod.node:
            self._gang_nodes.setdefault(pod.gang, set()).add(pod.node)
        self.pods[pod.uid] = pod

    def _judge(self, victim, at):
        victim.at = at
        nodes = self._gang_nodes.get(victim.gang, {victim.node})
        causes = [
            each
            for each in self._standing.values()
            if each.preemptor.nominated in nodes and each.preemptor.may_preempt
            if each.preemptor.priority > victim.priority
        ]
        overtaken = any(
            each.preemptor.nominated in nodes
            and each.preemptor.priority > victim.priority
            and each.outcome == "bound"
            and at - each.ended_at < IN_FLIGHT_SECONDS
            for each in self._ended.values()
        )
        self.evictions.append((victim, causes))
        if not (causes or overtaken):
            self.wrongful.append(f"{victim.name} went with no higher preemptor nominated to {victim.node}")
        if guard := self._guard_of(victim, at):
            self.wrongful.append(f"{victim.name} went though {guard}")
        just_lost = [pod for pod in self._lost if at - self.facts.lost_nodes[pod.node] < LAG_SECONDS]
        if victim.ready and self._spare(victim.app, [*self._placed(), *just_lost]) < 1:
            self.wrongful.append(f"{victim.name} went though its budget had none to spare")
        others = [
            pod for pod in self._placed() if victim.gang and pod.gang == victim.gang and pod is not victim
        ]
        if len(others) + 1 == victim.gang_minimum and not any(pod.gang == victim.gang for pod in just_lost):
            self._broken_gangs.append((victim, others))

    def _guard_of(self, pod, at):
        if pod.namespace not in self.facts.opted_in:
            return "its namespace has not opted in"
        if at - pod.scheduled_at < self.facts.min_runtime.get(pod.namespace, 0):
            return "it had not had its minimum runtime"
        return "it is protected" if pod.protected else ""

    def _spare(self, app, pods):
        if app not in self.facts.budgets:
            return inf
        return sum(pod.ready and pod.app == app for pod in pods) - self.facts.budgets[app]

    def _has_plan(self, preemptor, node, now):
        zones, placed = self.facts.zones, self._placed()
        if any(zones[claim] != zones[node] for claim in preemptor.claims):
            return False
        if preemptor.app == SPREAD:
            counts = Counter(zones[pod.node] for pod in placed if pod.app == SPREAD)
            if counts[zones[node]] > min(counts[zone] for zone in zones.values()):
                return False
        here = [pod for pod in placed if pod.node == node]
        lower = [pod for pod in here if pod.priority < preemptor.priority]
        free = [pod for pod in lower if not pod.gang and not self._guard_of(pod, now)]
        return any(
            sum(pod.cpu for pod in here if pod not in victims) + preemptor.cpu <= self.facts.node_cpu
            and all(n <= self._spare(app, placed) for app, n in Counter(pod.app for pod in victims).items())
            for size in range(len(free) + 1)
            for victims in combinations(free, size)
        )

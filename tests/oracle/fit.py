"""Whether pods pass every filter once some victims have gone."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

from tests.oracle import topology, volumes
from tests.oracle.cluster import Cluster, Object, Pod, amounts
from tests.oracle.guards import whole_gangs
from tests.oracle.labels import asks_for, tolerates
from tests.oracle.reservations import held_on, holder_of, welcomes, with_owners


@dataclass
class Trial:
    """One pod, tried on one node."""

    cluster: Cluster
    pod: Pod
    node: Object
    placed: dict
    """Every other pod that has a node, with that node."""
    held: list
    """The Reservations that stay on this node."""
    entered: dict
    """For each newcomer, the Reservation by which it enters, or None."""

    @cached_property
    def neighbours(self):
        return [pod for pod, node in self.placed.items() if node is self.node]


def _total(pods):
    total = Counter()
    for pod in pods:
        total.update(pod.requests, pods=1)
    return total


def resources(trial):
    pod, used = trial.pod, _total(trial.neighbours)
    for held in trial.held:
        inside = [each for each in trial.neighbours if each in held.owners or trial.entered.get(each) is held]
        if held is trial.entered[pod]:
            after = _total([*inside, pod])
            spills = any(after[name] > held.requests[name] for name in held.requests if name in pod.requests)
            restricted = held.terms["allocatePolicy"] == "Restricted"
            if (restricted and spills) or (held.terms["allocateOnce"] and inside):
                return False
        else:
            used += _total([held]) - _total(held.owners if held.terminating else inside)
    room = amounts(trial.node.status["allocatable"])
    return all(used[name] + amount <= room[name] for name, amount in _total([pod]).items())


def ports(trial):
    def clash(ours, theirs):
        addresses = {ours.get("hostIP"), theirs.get("hostIP")}
        same = all(ours[field] == theirs[field] for field in ("hostPort", "protocol"))
        return same and (None in addresses or len(addresses) == 1)

    holders = [*trial.neighbours, *(held for held in trial.held if held is not trial.entered[trial.pod])]
    return not any(clash(ours, theirs) for ours in trial.pod.ports for h in holders for theirs in h.ports)


def node_affinity(trial):
    return asks_for(trial.pod, trial.node)


def taints(trial):
    return tolerates(trial.pod, trial.node)


FILTERS = (
    node_affinity,
    taints,
    resources,
    ports,
    topology.pod_affinity,
    topology.own_anti_affinity,
    topology.others_anti_affinity,
    topology.topology_spread,
    volumes.bound_volumes,
    volumes.volume_zone,
    volumes.unbound_claims,
    volumes.read_write_once_pod,
    volumes.disk_conflicts,
    volumes.attach_limits,
)


def _passes(trial, filters):
    """Both with and without the pods nominated to the node, since they may never come."""
    nominees = {
        pod: trial.node
        for pod in trial.cluster.pods
        if pod.status.get("nominatedNodeName") == trial.node.name
        and pod.priority >= trial.pod.priority
        and pod not in trial.entered
    }
    trials = [trial, replace(trial, placed=trial.placed | nominees)] if nominees else [trial]
    return all(passes(each) for each in trials for passes in filters)


def fits(cluster, placements, victims, filters=FILTERS):
    """`placements` gives each newcomer its node, in the order in which they arrive."""
    gone = with_owners(victims)
    held = {node: [r for r in held_on(cluster, node) if r not in victims] for node in placements.values()}

    def all_pass(entered):
        placed = {pod: node for pod, node in cluster.running.items() if pod not in gone}
        for pod, node in placements.items():
            if not _passes(Trial(cluster, pod, node, placed, held[node], entered), filters):
                return False
            placed[pod] = node
        return True

    # A pod leaves a Reservation only for a newcomer that enters it, or with its whole gang.
    alone = set(victims).difference(*(gang.members for gang in whole_gangs(cluster, victims)))
    left = {holder_of(cluster, victim) for victim in alone} - {None}
    ways = ([None, *(r for r in held[node] if welcomes(r, pod))] for pod, node in placements.items())
    return any(left <= {*way} and all_pass(dict(zip(placements, way, strict=True))) for way in product(*ways))

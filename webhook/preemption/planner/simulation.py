"""The cluster as it would be after some evictions and placements."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from immutables import Map
from msgspec.structs import replace

from webhook.model.group import GroupKey, PodGroup
from webhook.model.meta import Record
from webhook.model.names import INT32_MAX
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.victim import BudgetKey, Victim, gang_victim

_EMPTY: Map[Any, Any] = Map()


class Simulation(Record):
    """A value: evicting, restoring and placing each return a new one. Nothing else checks a budget."""

    at: float
    before: Snapshot
    snapshot: Snapshot
    allies: frozenset[str] = frozenset()
    """The pods planned for, and the rest of their gang: evicting one to place another gains nothing."""
    victims: Map[str, Victim] = _EMPTY
    arrivals: Map[str, tuple[Victim, ...]] = _EMPTY
    """The pods placed, by node."""
    order: tuple[Victim, ...] = ()
    """The same, as they were placed. A pod with a spread or an affinity may fit only in its turn."""
    gone: Map[str, None] = _EMPTY
    """The UIDs of the victims and of their members."""
    spent: Map[BudgetKey, int] = _EMPTY
    changed: tuple[str, ...] = ()
    """The nodes that have come to differ from the snapshot's table, in order, with repeats."""

    @classmethod
    def of(cls, snapshot: Snapshot, at: float) -> "Simulation":
        return cls(at, snapshot, snapshot)

    def begin(
        self, preemptors: Sequence[Preemptor], allies: Iterable[str], awaited: Iterable[Pod]
    ) -> "Simulation":
        """For the next plan, to which all so far is fact. The `awaited` pods count as gone.

        A preemptor does not wait behind its own nomination.
        """
        snapshot, absent = self.snapshot, {pod.uid: pod.node for pod in awaited}
        for each in preemptors:
            if own := snapshot.nominations.get(each.pod.key):
                absent[own.uid] = own.node
        nodes = [name for name in set(absent.values()) if name in snapshot.nodes]
        for name in nodes:
            snapshot = snapshot.with_node(name, snapshot.nodes[name].changed(absent))
        everyone = frozenset({*self.allies, *allies, *(each.pod.uid for each in preemptors)})
        return Simulation(
            self.at, snapshot, snapshot, everyone, spent=self.spent, changed=(*self.changed, *nodes)
        )

    def left(self, budget: BudgetKey) -> int:
        return self.before.budgets.get(budget, 0) - self.spent.get(budget, 0)

    def exceeded(self, victims: Iterable[Victim]) -> BudgetKey | None:
        """The first gang or PodDisruptionBudget that cannot afford these victims together."""
        wanted: dict[BudgetKey, int] = {}
        for victim in victims:
            for budget in victim.disruptions:
                wanted[budget] = count = wanted.get(budget, 0) + 1
                if count > self.left(budget):
                    return budget
        return None

    def unaffordable(self, victims: Iterable[Victim]) -> dict[str, BudgetKey]:
        """By UID, the victims that find a budget used up by those before them."""
        refused, simulation = {}, self
        for victim in victims:
            if budget := simulation.exceeded([victim]):
                refused[victim.uid] = budget
            elif victim.disruptions:
                simulation = replace(simulation, spent=_added(simulation.spent, victim.disruptions, 1))
        return refused

    def violating(self, victims: Iterable[Victim], overrides: bool) -> set[str]:
        """The victims that would break a budget that is only preferred, counted in the order given."""
        uids = set()
        taken: Counter[BudgetKey] = Counter()
        for victim in victims:
            for pod in victim.members or (victim,):
                if pod.budgets and (overrides or not pod.strict_budgets):
                    taken.update(pod.budgets)
                    if any(taken[budget] > self.left(budget) for budget in pod.budgets):
                        uids.add(victim.uid)
        return uids

    def whole_gang(self, key: GroupKey) -> Victim:
        """What is left of a gang, on every node, as one victim."""
        gang, nodes = self.before.gangs[key], self.snapshot.nodes
        hosts = {pod.node for pod in gang.members if pod.node in nodes}
        pods = [pod for host in hosts for pod in nodes[host].pods if pod.gang == key]
        return gang_victim(gang.group, pods, pods[0].policy, pods[0].job)

    def evict(self, victims: Iterable[Victim], also_changed: Iterable[str] = ()) -> "Simulation":
        simulation, hosts = self, set(also_changed)
        for victim in victims:
            if isinstance(victim.subject, PodGroup):
                # Its surplus may have gone for an earlier pod, and must not come back without the rest.
                surplus = [each for each in simulation.victims.values() if each.gang == victim.gang]
                for each in surplus:
                    simulation = simulation._counting(each, -1)
                victim = gang_victim(victim.subject, [*victim.members, *surplus], victim.policy, victim.job)
            simulation = simulation._counting(victim, 1)
            hosts.update(nodes_of(victim))
        return simulation._rebuilt(hosts)

    def restore(self, victim: Victim, only_on: Iterable[str] | None = None) -> "Simulation":
        """With `only_on`, the result says nothing true of its other nodes."""
        return self._counting(victim, -1)._rebuilt(nodes_of(victim) if only_on is None else only_on)

    def place(
        self, preemptor: Preemptor, node: str, via: Reservation | None = None, evicting: Iterable[Victim] = ()
    ) -> "Simulation":
        pod = replace(preemptor.pod, node=node)
        arrival = Victim(pod, pod.uid, node, INT32_MAX, INT32_MAX, pod.requests, inside=via)
        arrivals = self.arrivals.set(node, (*self.arrivals.get(node, ()), arrival))
        return replace(self, arrivals=arrivals, order=(*self.order, arrival)).evict(evicting, [node])

    def unplace(self, node: str, uids: Iterable[str]) -> "Simulation":
        leaving = set(uids)
        staying = tuple(each for each in self.arrivals[node] if each.uid not in leaving)
        order = tuple(each for each in self.order if each.uid not in leaving)
        return replace(self, arrivals=self.arrivals.set(node, staying), order=order)._rebuilt([node])

    def _counting(self, victim: Victim, times: int) -> "Simulation":
        gone = self.gone
        for each in (victim, *victim.members):
            gone = gone.set(each.uid, None) if times > 0 else gone.delete(each.uid)
        preferred = [budget for pod in victim.pods for budget in pod.budgets]
        return replace(
            self,
            victims=self.victims.set(victim.uid, victim) if times > 0 else self.victims.delete(victim.uid),
            gone=gone,
            spent=_added(self.spent, (*victim.disruptions, *preferred), times),
        )

    def _rebuilt(self, names: Iterable[str]) -> "Simulation":
        snapshot, known = self.snapshot, [name for name in names if name in self.before.nodes]
        for name in known:
            info = self.before.nodes[name].changed(self.gone, self.arrivals.get(name, ()))
            snapshot = snapshot.with_node(name, info)
        return replace(self, snapshot=snapshot, changed=(*self.changed, *known))


def nodes_of(victim: Victim) -> set[str]:
    return {each.node for each in victim.parts}


def _added(spent: Map[BudgetKey, int], budgets: Iterable[BudgetKey], times: int) -> Map[BudgetKey, int]:
    for budget in budgets:
        spent = spent.set(budget, spent.get(budget, 0) + times)
    return spent

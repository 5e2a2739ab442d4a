"""The cluster arranged for preemption. An event only marks what it spoils, to be worked out when needed."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain

from webhook.model.budget import Budget
from webhook.model.group import PodGroup
from webhook.model.index import Index
from webhook.model.namespace import Namespace
from webhook.model.node import Node
from webhook.model.pod import Pod
from webhook.model.quota import Quota
from webhook.model.reservation import Reservation
from webhook.model.store import Store
from webhook.policy.ranker import Ranker
from webhook.policy.schema import Policy
from webhook.preemption.judging.jobs import job_of
from webhook.preemption.judging.ledger import Ledger
from webhook.preemption.judging.occupant import (
    Occupant,
    group_occupant,
    pod_occupant,
    reservation_occupant,
    unused_part,
)
from webhook.preemption.judging.preemptor import Preemptor, pod_preemptor, reservation_preemptor
from webhook.preemption.searching.draft import Survey
from webhook.preemption.searching.floors import Floors
from webhook.preemption.searching.node_view import NodeView
from webhook.preemption.searching.score import Score
from webhook.preemption.searching.search import Steps
from webhook.preemption.state.promises import PROMISE_SECONDS, Promise, Promises
from webhook.preemption.state.repulsions import Repulsions

Subject = Pod | Reservation | PodGroup


class Cluster:
    def __init__(self, store: Store, policy: Policy, own_namespace: str = "") -> None:
        self.store = store
        self.ranker = Ranker(store, policy, own_namespace)
        self.promises = Promises()
        self.ledger = Ledger(self.promises)
        self.pods: dict[str, Pod] = {}
        """By UID."""
        self._running: dict[str, list[Pod]] = {}
        """By node. Lists, because a small dictionary doubles in size once its pods come and go."""
        self._nominated: Index[Pod] = Index()
        self._promised_room: Index[Pod] = Index()
        self._reservations: Index[Reservation] = Index()
        self._repulsions = Repulsions(store.nodes)
        self._views: dict[str, NodeView] = {}
        self._floors = Floors()
        self._survey: Survey | None = None
        self._spoiled: set[str] = set()
        self._next_expiry = math.inf

        store.priority_classes.subscribe(lambda _old, _new: self._spoil_all())
        store.namespaces.subscribe(self._on_namespace)
        store.quotas.subscribe(self._on_quota)
        store.nodes.subscribe(self._on_node)
        store.budgets.subscribe(self._on_budget)
        store.reservations.subscribe(self._on_reservation)
        for table in store.group_tables:
            table.subscribe(self._on_group)
        store.pods.subscribe(self._on_pod)

    def use(self, policy: Policy) -> None:
        self.ranker.use(policy)
        self._spoil_all()

    def preemptor(self, subject: Pod | Reservation, group: PodGroup | None = None) -> Preemptor:
        """A pod is in the job that it names, unless `group` stands in for it."""
        if isinstance(subject, Reservation):
            return reservation_preemptor(subject, self.ranker)
        if group is None and subject.membership is not None:
            group = self.ledger.gang(subject.membership.group).group
        return pod_preemptor(subject, self.ranker, job_of(group, self.ranker))

    def occupant(self, subject: Subject) -> Occupant:
        """`subject` need not be in the cluster."""
        if isinstance(subject, Pod):
            return self.pod_occupant(subject)
        if isinstance(subject, Reservation):
            return reservation_occupant(subject, () if subject.terminating else self._owners(subject))
        members = [pod for pod in self.members(subject) if pod.node and not pod.finished]
        return group_occupant(subject, [self.pod_occupant(pod) for pod in members], self.ranker)

    def pod_occupant(self, pod: Pod) -> Occupant:
        holders = () if pod.finished else self._reservations.on(pod.node)
        holding = [each for each in holders if each.keeps_owners and each.is_owned_by(pod)]
        inside = min(holding, key=lambda each: each.name) if holding else None
        return pod_occupant(pod, self.ranker, self.ledger, inside, pod.uid in self.promises)

    def members(self, group: PodGroup) -> Collection[Pod]:
        return self.ledger.gang(group.group_key).members.values()

    def unchecked(self, subject: Pod | Reservation, node: str | None = None) -> set[str]:
        """Constraints that a plan does not evaluate: its own, and other pods' anti-affinity on that node."""
        found = set(subject.placement.unchecked)
        namespace = subject.namespace if isinstance(subject, Pod) else subject.template_namespace
        if self._repulsions.reach(namespace, subject.labels, node):
            found.add("podAntiAffinity")
        return found

    def advance(self, at: float) -> None:
        """Lets promises and Reservations expire. Call it before asking anything."""
        for promise in self.promises.expired(at):
            self.release(promise.preemptor)
        if at >= self._next_expiry:
            self._next_expiry = math.inf
            for node in self._reservations.names():
                self._spoil(node)

    def view(self, name: str, at: float) -> NodeView | None:
        if name in self._spoiled:
            self._spoiled.remove(name)
            if (node := self.store.nodes.get(name)) is not None:
                self._views[name] = view = self._build_view(node, at)
                self._floors.put(view)
        return self._views.get(name)

    def refresh(self, at: float) -> Steps[None]:
        for name in list(self._spoiled):
            self.view(name, at)
            yield

    def survey(self, at: float) -> Steps[Survey]:
        """Every node, none older than this call. Later changes do not reach the result, though a search
        passes over a node that has been deleted."""
        if self._survey is not None:
            return self._survey
        views = dict(self._views)
        for name in list(self._spoiled):
            if view := self.view(name, at):
                views[name] = view
            yield
        survey = Survey(views | self._views, self._floors, self._floors.version, tuple(self._spoiled))
        if not self._spoiled and len(survey.views) == len(self._views):
            self._survey = survey
        return survey

    def floors(self, preemptor: Preemptor, nodes: Collection[str]) -> Iterator[Score]:
        """One for each of `nodes`, lowest first, without waiting for a spoiled view.

        kube-scheduler takes reserved room for free, so where there is any its offer can beat a floor.
        """
        return self._floors.ascending(
            preemptor,
            math.inf,
            as_of=self._floors.version,
            changed=chain(self._spoiled, self._reservations.names()),
            among=nodes,
            hopeless_too=True,
        )

    def promise(self, preemptor: Pod, node: str, victims: Sequence[str], at: float) -> None:
        self.release(preemptor)
        promise = Promise(preemptor, node, tuple(victims), at + PROMISE_SECONDS)
        self.promises.add(promise)
        self._promised_room.put(node, preemptor.uid, preemptor)
        self._on_promise(promise)

    def release(self, preemptor: Pod) -> None:
        if promise := self.promises.get(preemptor.uid):
            self.promises.remove(promise)
            self._promised_room.drop(promise.node, preemptor.uid)
            self._on_promise(promise)

    def _owners(self, reservation: Reservation) -> list[Occupant]:
        running = self._running.get(reservation.node, []) if reservation.owners else ()
        return [self.pod_occupant(pod) for pod in running if reservation.is_owned_by(pod)]

    def _build_view(self, node: Node, at: float) -> NodeView:
        holding = [
            unused_part(each, self._owners(each)) if each.terminating else each
            for each in sorted(self._reservations.on(node.name), key=lambda each: each.name)
            if each.holds_capacity(at)
        ]
        self._next_expiry = min([self._next_expiry, *(each.expires_at for each in holding)])
        nominees = {
            pod.uid: pod for pod in (*self._nominated.on(node.name), *self._promised_room.on(node.name))
        }
        pods = [self.pod_occupant(pod) for pod in self._running.get(node.name, ())]
        return NodeView(node, pods, holding, list(nominees.values()))

    def _pods_in(self, namespace: str) -> Iterable[Pod]:
        """None while a filled store is being replayed: its pods come last."""
        return self.store.pods.in_namespace(namespace) if self.pods else ()

    def _spoil_nodes_of(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self._spoil(pod.node)

    def _spoil_all(self) -> None:
        for node in list(self._views):
            self._spoil(node)

    def _spoil(self, node: str) -> None:
        """The view goes at once, or it would keep the node's dead pods in memory."""
        if self._views.pop(node, None) is not None:
            self._spoiled.add(node)
            self._survey = None

    def _on_promise(self, promise: Promise) -> None:
        victims = [self.pods[uid] for uid in promise.victims if uid in self.pods]
        for victim in victims:
            self.ledger.recount(victim)
        self._spoil_nodes_of(victims)
        self._spoil(promise.node)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None:
            self._remove_pod(old)
        if new is not None:
            self._add_pod(new)
        # A preemptor that has been bound or deleted no longer waits for the room made for it.
        for pod in filter(None, (old, new)):
            waits = new is not None and new.uid == pod.uid and not new.node
            if not waits and (promise := self.promises.get(pod.uid)):
                self._promised_room.drop(promise.node, pod.uid)
                self._spoil(promise.node)

    def _add_pod(self, pod: Pod) -> None:
        self.pods[pod.uid] = pod
        self.ledger.add_pod(pod)
        if not pod.finished and (node := pod.node or pod.nominated_node):
            if pod.node:
                self._running.setdefault(node, []).append(pod)
            else:
                self._nominated.put(node, pod.uid, pod)
            self._spoil(node)
            self._repulsions.count(pod, node, 1)

    def _remove_pod(self, pod: Pod) -> None:
        self.pods.pop(pod.uid, None)
        self.ledger.remove_pod(pod)
        if not pod.finished and (node := pod.node or pod.nominated_node):
            if not pod.node:
                self._nominated.drop(node, pod.uid)
            elif len(self._running[node]) > 1:
                self._running[node].remove(pod)
            else:
                del self._running[node]
            self._spoil(node)
            self._repulsions.count(pod, node, -1)

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        self._survey = None
        if new is not None:
            self._views.pop(new.name, None)
            self._spoiled.add(new.name)
        elif old is not None:
            self._views.pop(old.name, None)
            self._floors.drop(old.name)
            self._spoiled.discard(old.name)

    def _on_reservation(self, old: Reservation | None, new: Reservation | None) -> None:
        if old is not None:
            self._reservations.drop(old.node, old.name)
        if new is not None and new.node:
            self._reservations.put(new.node, new.name, new)
        for reservation in filter(None, (old, new)):
            self._spoil(reservation.node)

    def _on_group(self, old: PodGroup | None, new: PodGroup | None) -> None:
        for changed in filter(None, [new or old]):
            # Three APIs share one dialect; of namesakes, the one in the first table counts.
            namesakes = (table.get(changed.name, changed.namespace) for table in self.store.group_tables)
            group = next((each for each in namesakes if each and each.dialect is changed.dialect), None)
            self._spoil_nodes_of(self.ledger.set_group(changed.group_key, group))

    def _on_budget(self, old: Budget | None, new: Budget | None) -> None:
        self._spoil_nodes_of(self.ledger.set_budget(old, new, self._pods_in(new.namespace) if new else ()))

    def _on_namespace(self, old: Namespace | None, new: Namespace | None) -> None:
        for namespace in filter(None, [new or old]):
            self._spoil_nodes_of(self._pods_in(namespace.name))

    def _on_quota(self, old: Quota | None, new: Quota | None) -> None:
        for quota in filter(None, [new or old]):
            self._spoil_nodes_of(self._pods_in(quota.namespace))

"""Serves the unschedulable pods of the schedulers that podrank preempts for."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Collection, Coroutine, Iterable
from dataclasses import dataclass
from typing import Any

import structlog
from msgspec.structs import replace

from webhook.controller.changes import Changes
from webhook.controller.executor import Executor
from webhook.controller.messages import about_preemptor
from webhook.controller.outcome import Outcome
from webhook.controller.pacing import paced
from webhook.controller.queue import Queue
from webhook.controller.reports import Reports
from webhook.controller.unschedulable import PERIODIC_SECONDS, Alike, Unschedulable
from webhook.model.index import Index
from webhook.model.names import NEVER
from webhook.model.namespace import Namespace
from webhook.model.node import Node
from webhook.model.pod import Pod
from webhook.preemption import (
    Assumption,
    Breaker,
    Cache,
    Circumstances,
    Decision,
    Demand,
    Simulation,
    Snapshot,
    State,
    Steps,
    demand_of,
    reconcile_pods,
    still_holds,
)

SETTLE_SECONDS = 0.25
"""Victims go in bursts, and a plan under way need not be checked after each."""
GANG_SECONDS = 0.5
"""A gang's pods are turned down in a burst, and one look does for all of them."""
LONG_PLAN_SECONDS = 0.1
"""Past this, other namespaces are served while a plan is worked out."""
ROUND_SECONDS = 0.5
SHARE_IN_VAIN = 0.02
"""Of a core, for looking again at pods that still have no plan."""
RETRY_SECONDS = {Outcome.DONE: SETTLE_SECONDS, Outcome.REFUSED: 0, Outcome.OUTDATED: 0.5, Outcome.FAILED: 5}
_NO_PLAN = (State.NO_PLAN, State.NOT_ALLOWED, State.UNCHECKED)

log = structlog.get_logger()


@dataclass
class _Progress:
    """What is remembered of a pod that has a plan, or room."""

    node: str
    room_since: float | None
    rest: float
    """How long to wait before looking again: longer for a gang that takes long to look at."""


class PodController:
    """Looks at a pod when it changes, when its node does, or when a time that it waits for comes."""

    def __init__(
        self, cache: Cache, executor: Executor, reports: Reports, breaker: Breaker, now: Callable[[], float]
    ) -> None:
        self._cache, self._executor, self._reports, self._breaker, self._now = (
            cache,
            executor,
            reports,
            breaker,
            now,
        )
        self.changes = Changes(cache.store)
        self._wake = asyncio.Event()
        self._tasks: asyncio.TaskGroup | None = None
        self._start_afresh()
        cache.store.pods.subscribe(self._on_pod)
        cache.store.nodes.subscribe(self._on_node)
        cache.store.namespaces.subscribe(self._on_namespace)

    async def serve(self) -> None:
        """Runs for as long as this replica leads. What it knew before that may be out of date."""
        try:
            async with asyncio.TaskGroup() as self._tasks:
                self.look_at_all()
                while True:
                    await self._serve_next()
        finally:
            self._tasks = None
            for pod in self._cache.store.pods:
                if not pod.node:
                    self._forget(pod.uid)
            self._start_afresh()

    def look_at_all(self) -> None:
        for pod in self._cache.store.pods if self._tasks else ():
            if not pod.node:
                self._on_pod(None, pod)
        self.changes.note_anything()

    def _start_afresh(self) -> None:
        self._queue, self._unschedulable = Queue(), Unschedulable()
        self._progress: dict[str, _Progress] = {}
        self._on: Index[Pod] = Index()
        """The pods with progress, by their node. Those with none are under the empty name."""
        self._acting: set[str] = set()
        self._planning: set[str] = set()
        """The namespaces with a long plan under way."""
        self._next_round = 0.0

    async def _serve_next(self) -> None:
        now = time.monotonic()
        if self._unschedulable and now >= self._next_round:
            await self._look_again()
        if (uid := self._queue.pop(now, self._planning)) is not None:
            if pod := self._cache.pods.get(uid):
                await self._unless_long(pod.namespace, self._take_turn(pod))
            await asyncio.sleep(0)
            return
        self._wake.clear()
        due = min(self._queue.next_due(), self._next_round if self._unschedulable else math.inf)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if due == math.inf else due - now):
                await self._wake.wait()

    async def _unless_long(self, namespace: str, look: Coroutine[Any, Any, object]) -> None:
        """Waits for it, but not for long: then it carries on beside the other namespaces' work."""

        def finished(_task: object) -> None:
            self._planning.discard(namespace)
            self._wake.set()

        assert self._tasks is not None
        self._planning.add(namespace)
        (task := self._tasks.create_task(_surviving(look))).add_done_callback(finished)
        await asyncio.wait([task], timeout=LONG_PLAN_SECONDS)

    async def _take_turn(self, pod: Pod) -> None:
        try:
            if demand := self._demand_of(pod.uid):
                await self._look_at(demand)
        except Exception:
            self._queue.add(pod, time.monotonic() + PERIODIC_SECONDS)
            raise

    def _serves(self, pod: Pod) -> bool:
        ranker = self._cache.ranker
        if not pod.waits or pod.ask.scheduler not in ranker.preempt_for or pod.preemption_policy != NEVER:
            return False
        if pod.recorded_plan and pod.nominated_node:
            return True
        return ranker.namespace_policy(pod.namespace) is not None and not ranker.policy.audits

    def _demand_of(self, uid: str) -> Demand | None:
        cache, pod = self._cache, self._cache.pods.get(uid)
        if uid in self._acting:
            return None
        if (
            pod is None
            or not self._serves(pod := cache.current(pod))
            or not (pod.unschedulable or pod.recorded_plan)
        ):
            self._forget(uid)
            return None
        demand = demand_of(cache.preemptor(pod), cache)
        pods = [
            each for each in (cache.current(member.pod) for member in demand.preemptors) if self._serves(each)
        ]
        if any(each.uid in self._acting for each in pods):
            self._queue.add(pod, time.monotonic() + GANG_SECONDS)
            return None
        return replace(demand, preemptors=[cache.preemptor(each) for each in pods])

    def _reconcile(
        self, demand: Demand, among: Collection[str] | None = None
    ) -> Steps[tuple[Decision, Snapshot]]:
        at, progress = self._now(), self._progress.get(demand.preemptors[0].pod.uid)
        snapshot = yield from self._cache.snapshot(at)
        given = Circumstances(
            self._cache.ranker.policy, self._breaker.paused_until, progress.room_since if progress else None
        )
        return (yield from reconcile_pods(demand, Simulation.of(snapshot, at), given, among)), snapshot

    async def _look_at(self, demand: Demand, trusting: bool = True) -> None:
        """With `trusting`, the answer for alike pods is taken for this one's."""
        pods, key = [each.pod for each in demand.preemptors], _key_of(demand)
        for pod in pods:
            self._queue.remove(pod.uid)
        alike = self._unschedulable.find(pods[0].namespace, key)
        if alike and trusting and not any(pod.nominated_node or pod.recorded_plan for pod in pods):
            self._set_aside(replace(alike.decision, preemptors=tuple(demand.preemptors)), key)
            return
        began, tick, version = time.monotonic(), self.changes.tick, self._cache.assumptions.version
        policy = self._cache.ranker.policy
        decision, snapshot = await paced(self._reconcile(demand))
        seconds = time.monotonic() - began
        interrupted = version != self._cache.assumptions.version
        current = [self._cache.pods.get(pod.uid) for pod in pods]
        outdated = (
            policy is not self._cache.ranker.policy
            or not all(pod and pod.waits for pod in current)
            or (interrupted and not still_holds(decision, snapshot, self._cache, self._now()))
        )
        if outdated:
            for pod in pods:
                self._queue.add(pod)
        elif decision.state in _NO_PLAN:
            self._set_aside(decision, key).looked_at(decision, tick, self._now(), wholly=True)
        else:
            self._follow(decision, seconds)
        if outdated or not decision.actions:
            self._queue.charge(pods[0].namespace, seconds, time.monotonic())

    def _set_aside(self, decision: Decision, key: bytes) -> Alike:
        uids = [each.pod.uid for each in decision.preemptors]
        alike = self._unschedulable.find(decision.preemptors[0].pod.namespace, key)
        for uid in uids:
            self._release_room(uid)
            if not (alike and uid in alike.uids):
                self._unschedulable.remove(uid)
        self._reports.pods_decided(decision)
        return self._unschedulable.add(uids, key, decision)

    def _follow(self, decision: Decision, seconds: float) -> None:
        now, pods = self._now(), [each.pod for each in decision.preemptors]
        nodes = (
            {each.preemptor.pod.uid: each.node for each in decision.plan.nominations} if decision.plan else {}
        )
        self._reports.pods_decided(decision)
        for pod in pods:
            self._unschedulable.remove(pod.uid)
            self._release_room(pod.uid)
            node = nodes.get(pod.uid, pod.nominated_node)
            self._progress[pod.uid] = _Progress(node, decision.room_since, max(SETTLE_SECONDS, 10 * seconds))
            self._on.put(node, pod.uid, pod)
            self._queue.add(pod, time.monotonic() + min(decision.until - now, PERIODIC_SECONDS))
            if decision.state is State.HAS_ROOM and pod.uid in nodes:
                # The scheduler is about to put it there, so lower pods must not count on that room.
                nominee = replace(pod, nominated_node=node, recorded_plan=None)
                self._cache.assume(
                    ("room", pod.uid), Assumption(now, decision.until + 1, nominees=(nominee,))
                )
        if decision.actions:
            assert self._tasks is not None
            self._acting.update(pod.uid for pod in pods)
            self._tasks.create_task(self._act(decision, self._executor.start(decision)))

    async def _act(self, decision: Decision, carrying_out: Coroutine[Any, Any, Outcome]) -> None:
        outcome, pods = await carrying_out, [each.pod for each in decision.preemptors]
        if outcome is Outcome.DONE and decision.fruitless:
            self._reports.fruitless.inc()
            self._breaker.failed(pods[0].namespace, self._now())
        for pod in pods:
            self._acting.discard(pod.uid)
            if outcome is not Outcome.DONE and (progress := self._progress.get(pod.uid)):
                self.changes.note_node(progress.node)
                self._look_at_those_on(progress.node)
            self._queue.remove(pod.uid)
            self._queue.add(pod, time.monotonic() + RETRY_SECONDS[outcome])
        self._wake.set()

    async def _look_again(self) -> None:
        """One round over the pods with no plan, for as long as their share of the core allows."""
        in_vain = 0.0
        for alike in self._unschedulable.in_turns():
            began, waiting = time.monotonic(), len(alike.uids)
            if alike.namespace not in self._planning and (
                among := alike.where_to_look(self.changes, self._now())
            ) not in ((), []):
                await self._unless_long(alike.namespace, self._retry(alike, among))
            if len(alike.uids) == waiting:
                in_vain += time.monotonic() - began
            if in_vain > ROUND_SECONDS * SHARE_IN_VAIN:
                break
        self._next_round = time.monotonic() + min(
            max(ROUND_SECONDS, in_vain / SHARE_IN_VAIN), 10 * ROUND_SECONDS
        )

    async def _retry(self, alike: Alike, among: Collection[str] | None) -> None:
        tick, demand = self.changes.tick, self._first_of(alike)
        if demand is None:
            return
        if among is not None and _key_of(demand) == alike.key:
            decision, _ = await paced(self._reconcile(demand, among))
            if decision.state in _NO_PLAN:
                alike.looked_at(decision, tick, self._now(), wholly=False)
                return
        while demand is not None:
            before = len(alike.uids)
            await self._look_at(demand, trusting=False)
            await asyncio.sleep(0)
            demand = self._first_of(alike) if len(alike.uids) < before else None
        if message := about_preemptor(alike.decision):
            self._reports.repeat((self._cache.pods[uid] for uid in alike.to_tell_again(self._now())), message)

    def _first_of(self, alike: Alike) -> Demand | None:
        """Those before it that are no longer served are forgotten."""
        while alike.uids:
            uid = next(iter(alike.uids))
            if (demand := self._demand_of(uid)) or uid in alike.uids:
                return demand
        return None

    def _release_room(self, uid: str) -> None:
        if (progress := self._progress.pop(uid, None)) is not None:
            self._on.drop(progress.node, uid)
            if self._cache.assumptions.get(("room", uid)):
                self._cache.forget(("room", uid))
                self.changes.note_node(progress.node)

    def _forget(self, uid: str) -> None:
        self._queue.remove(uid)
        self._unschedulable.remove(uid)
        self._release_room(uid)
        self._reports.pod_left(uid)

    def _look_at_those_on(self, node: str) -> None:
        self._look_soon(self._on.on(node) if node else ())

    def _look_soon(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self._queue.add(pod, time.monotonic() + self._progress[pod.uid].rest)
            self._wake.set()

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if node := new or old:
            self._look_at_those_on(node.name)

    def _on_namespace(self, _old: Namespace | None, new: Namespace | None) -> None:
        """It may have opted in, or its watch may have trailed that of its pods."""
        for pod in self._cache.store.pods.in_namespace(new.name) if new else ():
            if not pod.node:
                self._on_pod(None, pod)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if self._tasks is None:
            return
        if old is not None and not old.node and not (new and new.uid == old.uid and new.waits):
            if new and new.node and old.recorded_plan and old.nominated_node:
                self._breaker.succeeded()
            self._forget(old.uid)
            if old.membership and old.recorded_plan:
                # Its gang's pods beyond the minimum have waited with it.
                group = old.membership.group
                self._look_soon(
                    pod for pod in self._on.on("") if pod.membership and pod.membership.group == group
                )
        for pod in filter(None, (old, new)):
            self._look_at_those_on(pod.node or pod.nominated_node)
        if (
            new is not None
            and (new.unschedulable or new.recorded_plan)
            and new.uid not in self._progress
            and self._serves(new)
        ):
            self._queue.add(new, time.monotonic() + GANG_SECONDS if new.membership else -math.inf)
            self._wake.set()


async def _surviving(look: Coroutine[Any, Any, object]) -> None:
    """A fault that one tenant's pod brings out must not stop preemption for the rest."""
    try:
        await look
    except Exception:
        log.exception("reconcile_crashed")


def _key_of(demand: Demand) -> bytes:
    return b" ".join([b"%d" % demand.required, *sorted(each.equivalence_key() for each in demand.preemptors)])

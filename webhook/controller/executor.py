"""Takes the actions of a decision in order, and keeps the cache's assumptions in step with them."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

import structlog

from webhook.cluster.errors import ClusterError
from webhook.controller import reservation_writes
from webhook.controller.client import Client, Outdated, each_of
from webhook.controller.evictions import Evictor, Refused
from webhook.controller.outcome import Outcome
from webhook.controller.pod_status import nominate
from webhook.controller.reports import Reports
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.policy.effective import effective_priority
from webhook.preemption import (
    ASSUMED_SECONDS,
    Action,
    Assumption,
    Cache,
    Decision,
    Delete,
    DryRun,
    Evict,
    Hold,
    Label,
    Nominate,
    RecordPlan,
    Tolerate,
    Victim,
    pods_to_evict,
)

BURST = 4
"""Decisions under way at once, from which Events are written slowly."""

log = structlog.get_logger()


class Executor:
    """The one place where a decision becomes writes, for pods, gangs and Reservations alike."""

    def __init__(self, client: Client, cache: Cache, reports: Reports, now: Callable[[], float]) -> None:
        self._client, self._cache, self._reports, self._now = client, cache, reports, now

    def start(self, decision: Decision) -> Coroutine[Any, Any, Outcome]:
        """Assumes the result at once, so that the next decision counts on it. Await it to make it so."""
        key, at, policy = object(), self._now(), self._cache.ranker.policy
        evicted = tuple(pod.uid for pod in pods_to_evict(decision.victims))
        self._cache.assume(key, Assumption(at, at + ASSUMED_SECONDS, evicted, decision.nominees))
        pods = [each.subject.uid for each in decision.preemptors if isinstance(each.subject, Pod)]

        def objection() -> str | None:
            if pods and not any(pod and pod.waits for pod in map(self._cache.pods.get, pods)):
                return "the preemptor no longer waits for a node"
            return None if self._cache.ranker.policy is policy else "the policy has changed"

        return self._carry_out(decision, self._client.objecting(objection), key, self._neighbours(decision))

    def _neighbours(self, decision: Decision) -> set[str]:
        """The UIDs of the pods on the nodes that it nominates."""
        nodes = {pod.nominated_node for pod in decision.nominees if pod.nominated_node}
        return {pod.uid for node in nodes for pod in self._cache.pods_on(node)}

    def _room_is_in_doubt(self, decision: Decision, counted: set[str]) -> bool:
        """Free room may have been filled just before the nomination, and another plan may yet be given up."""
        victims = decision.plan.victims if decision.plan else ()
        awaited = (self._cache.pods.get(each.uid) for each in victims if each.going)
        return not self._neighbours(decision) <= counted or any(
            pod and not pod.terminating for pod in awaited
        )

    async def _carry_out(self, decision: Decision, client: Client, key: object, counted: set[str]) -> Outcome:
        evictor = Evictor(client, self._cache, decision.overrides, partial(self._on_evicted, decision))
        nominated: list[Pod] = []
        outcome = Outcome.DONE
        self._cache.assumptions.under_way.add(key)
        try:
            for action in decision.actions:
                if isinstance(action, Evict) and self._room_is_in_doubt(decision, counted):
                    outcome = Outcome.OUTDATED
                    break
                outcome, cause = await _attempted(_take(action, decision, client, evictor, nominated))
                if isinstance(action, DryRun | Evict) and len(self._cache.assumptions.under_way) >= BURST:
                    self._reports.give_way()
                self._reports.acted(decision, action, outcome, cause)
                if outcome is not Outcome.DONE:
                    break
        finally:
            self._settle(key, evictor, nominated)
        return outcome

    def _on_evicted(self, decision: Decision, victim: Victim) -> None:
        self._reports.evicted(decision, victim, effective_priority(victim.pod, self._cache.ranker).base_class)

    def _settle(self, key: object, evictor: Evictor, nominated: list[Pod]) -> None:
        """From here on, only what was really done is assumed."""
        cache, at = self._cache, self._now()
        unseen = [
            pod
            for pod in nominated
            if (seen := cache.pods.get(pod.uid))
            and seen.waits
            and cache.assumptions.nominees.get(pod.uid) is pod
        ]
        cache.forget(key)
        if evictor.going or unseen:
            cache.assume(key, Assumption(at, at + ASSUMED_SECONDS, tuple(evictor.going), tuple(unseen)))
        for uid, seconds in evictor.refused.items():
            cache.assume(("refused", uid), Assumption(at, at + seconds, refused=(uid,)))


async def _attempted(action: Coroutine[Any, Any, None]) -> tuple[Outcome, Exception | None]:
    try:
        await action
    except Outdated as cause:
        return Outcome.OUTDATED, cause
    except Refused as cause:
        return Outcome.REFUSED, cause
    except ClusterError as cause:
        return Outcome.FAILED, cause
    except Exception as cause:
        # A fault that one object brings out must not stop preemption for the rest.
        log.exception("action_crashed")
        return Outcome.FAILED, cause
    return Outcome.DONE, None


async def _take(
    action: Action, decision: Decision, client: Client, evictor: Evictor, nominated: list[Pod]
) -> None:
    async def write_nomination(pod: Pod) -> None:
        await nominate(client, pod)
        nominated.append(pod)

    subject = decision.preemptors[0].subject if decision.preemptors else None
    if isinstance(subject, Reservation) and isinstance(action, Hold | Label | Evict | Delete):
        await reservation_writes.confirm(client, subject)
    match action:
        case DryRun():
            await evictor.dry_run(action.victims)
        case Nominate():
            await each_of(action.pods, write_nomination)
        case Evict():
            for victim in action.victims:
                if isinstance(victim.subject, Reservation):
                    await reservation_writes.confirm(client, victim.subject)
            await evictor.evict(action.victims)
        case RecordPlan():
            await reservation_writes.record_plan(client, action)
        case Label():
            await reservation_writes.label(client, action)
        case Delete():
            await reservation_writes.delete(client, action.subject)
        case Hold():
            await reservation_writes.hold(client, action)
        case Tolerate():
            await reservation_writes.tolerate(client, action.subject)

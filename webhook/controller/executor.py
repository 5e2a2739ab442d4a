"""Takes the actions of a decision in order, and keeps the cache's assumptions in step with them."""

from collections.abc import Callable, Coroutine
from enum import StrEnum
from functools import partial
from typing import Any

from webhook.cluster.errors import ClusterError
from webhook.controller import reservation_writes
from webhook.controller.client import Client, Outdated, each_of
from webhook.controller.evictions import Evictor, Refused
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
    Simulation,
    Tolerate,
    Victim,
    finish,
    pods_to_evict,
)


class Outcome(StrEnum):
    """How far the actions got."""

    DONE = "done"
    OUTDATED = "outdated"
    REFUSED = "refused"
    FAILED = "failed"


class Executor:
    """The one place where a decision becomes writes, for pods, gangs and Reservations alike."""

    def __init__(self, client: Client, cache: Cache, reports: Reports, now: Callable[[], float]) -> None:
        self._client, self._cache, self._reports, self._now = client, cache, reports, now

    def still_holds(self, decision: Decision) -> bool:
        """For a decision during which others were made: they may have spent its budgets or taken its room."""
        at, victims = (
            self._now(),
            [victim for each in decision.actions if isinstance(each, Evict) for victim in each.victims],
        )
        assumed = self._cache.assumptions
        nominees = _nominees(decision)
        own = {pod.uid for pod in nominees}
        neighbours = (
            other
            for pod in nominees
            if pod.nominated_node
            for other in assumed.nominated.on(pod.nominated_node)
        )
        if any(other.uid not in own for other in neighbours) or any(
            pod.uid in assumed.evicted for pod in pods_to_evict(victims)
        ):
            return False
        return not victims or not Simulation.of(finish(self._cache.snapshot(at)), at).exceeded(victims)

    def start(self, decision: Decision) -> Coroutine[Any, Any, Outcome]:
        """Assumes the result at once, so that the next decision counts on it. Await it to make it so."""
        victims = [victim for each in decision.actions if isinstance(each, Evict) for victim in each.victims]
        key, at, policy = object(), self._now(), self._cache.ranker.policy
        evicted = tuple(pod.uid for pod in pods_to_evict(victims))
        self._cache.assume(key, Assumption(at, at + ASSUMED_SECONDS, evicted, _nominees(decision)))
        client = self._client.objecting(
            lambda: None if self._cache.ranker.policy is policy else "the policy has changed"
        )
        return self._carry_out(decision, client, key)

    async def _carry_out(self, decision: Decision, client: Client, key: object) -> Outcome:
        overrides = bool(decision.preemptors) and all(each.overrides for each in decision.preemptors)
        evictor = Evictor(client, self._cache, overrides, partial(self._on_evicted, decision))
        nominated: list[Pod] = []
        outcome = Outcome.DONE
        try:
            for action in decision.actions:
                outcome, cause = await _attempted(_take(action, decision, client, evictor, nominated))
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


def _nominees(decision: Decision) -> tuple[Pod, ...]:
    return tuple(pod for each in decision.actions if isinstance(each, Nominate) for pod in each.pods)


async def _attempted(action: Coroutine[Any, Any, None]) -> tuple[Outcome, Exception | None]:
    try:
        await action
    except Outdated as cause:
        return Outcome.OUTDATED, cause
    except Refused as cause:
        return Outcome.REFUSED, cause
    except ClusterError as cause:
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

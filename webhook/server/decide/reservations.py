"""The job that preempts Reservations, on whichever replica holds the Lease."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING

import structlog
from prometheus_client import Gauge

from webhook.cluster.errors import ClusterError
from webhook.cluster.events import object_ref
from webhook.cluster.lease import Lease
from webhook.cluster.reservations import Outdated, ReservationWriter
from webhook.model.names import SYSTEM_NAMESPACE
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.preemption.questions import verdicts_on
from webhook.preemption.reservations.displace import agenda, concerns_us, is_waiting
from webhook.preemption.reservations.moves import Delete, Evict, Mark, Move, Note
from webhook.server.decide.reservation_reports import Reports
from webhook.server.decide.sidecar import Sidecar, paced

if TYPE_CHECKING:
    from webhook.cluster.api import Api

LEASE_NAME = "podrank-reservations"
PASS_SECONDS = 0.5
REST_FACTOR = 4
"""Rest for each second of planning: however many Reservations wait, the extenders keep most of the core."""
RETRY_SECONDS = 5.0
"""Before the same move is tried again. `kubectl drain` waits as long after a refused eviction."""

log = structlog.get_logger()


class ReservationPreemption:
    def __init__(self, sidecar: Sidecar, api: Api) -> None:
        self._sidecar, self._cluster = sidecar, sidecar.cluster
        self._lease = Lease(api, LEASE_NAME)
        self._writer = ReservationWriter(api, self._objection)
        self._policy = self._cluster.ranker.policy
        self._tried: dict[tuple[str, str], tuple[Move, float]] = {}
        registry = sidecar.context.registry
        self._reports = Reports(sidecar.events, registry)
        leader = Gauge(
            "podrank_reservation_leader", "1 while this replica holds the Lease.", registry=registry
        )
        leader.set_function(lambda: self._lease.held)

    async def lead(self) -> None:
        await self._lease.keep(self._lease_namespace)

    async def run(self) -> None:
        while True:
            self._policy = self._cluster.ranker.policy
            if self._objection():
                self._reports.tell(())
                await asyncio.sleep(PASS_SECONDS)
                continue
            began = time.monotonic()
            due = await paced(agenda(self._cluster, time.time()))
            planning = time.monotonic() - began
            self._reports.tell(due.cases)
            self._tried = {key: last for key, last in self._tried.items() if began < last[1] + RETRY_SECONDS}
            for move in due.moves:
                if not self._objection():
                    await self._try(move)
            await asyncio.sleep(max(PASS_SECONDS, REST_FACTOR * planning))

    def _lease_namespace(self) -> str | None:
        """None if there is nothing to lead, or if a replica with a better cache should."""
        store, own = self._cluster.store, self._sidecar.context.own_namespace
        if self._sidecar.watches.unusable() or not any(map(concerns_us, store.reservations)):
            return None
        # Run from outside the cluster, podrank may have no namespace.
        return own if store.namespaces.get(own) else SYSTEM_NAMESPACE

    def _objection(self) -> str | None:
        if not self._lease.held:
            return "this replica does not hold the Lease"
        if self._policy is not self._cluster.ranker.policy:
            return "the policy has changed"
        return self._sidecar.watches.unusable()

    async def _try(self, move: Move) -> None:
        action = _action(move)
        key = action, move.subject.uid
        if key in self._tried and self._tried[key][0] == move:
            return
        try:
            await self._make(move)
        except Outdated as cause:
            self._reports.count(action, "outdated")
            log.info(
                "reservation_action_outdated", action=action, subject=move.subject.name, cause=str(cause)
            )
        except ClusterError as error:
            self._on_failure(move, error)
        self._tried[key] = move, time.monotonic()

    async def _make(self, move: Move) -> None:
        match move:
            case Note():
                await self._writer.note(move)
                self._done(move, move.subject, plan=move.record)
            case Mark():
                await self._writer.mark(move)
                self._done(move, move.subject, labels=move.labels)
                if move.preemptor is None:
                    self._event(move.subject, "PreemptionCancelled", "podrank no longer wants its room.")
                else:
                    self._event(move.subject, "Preempted", "A more important Reservation needs its room.")
            case Evict():
                await self._evict_all(move)
            case Delete():
                await self._writer.delete(move)
                self._done(move, move.subject, preemptor=move.preemptor.name)

    async def _evict_all(self, move: Evict) -> None:
        # One pod that cannot go would make the others' evictions needless.
        for pod in move.pods:
            await self._writer.evict(pod, dry_run=True)
        for pod in move.pods:
            holder = next(victim for victim in move.victims if victim.is_owned_by(pod))
            await self._writer.confirm(holder)
            await self._writer.confirm(move.subject)
            if await self._evict(pod, move):
                self._done(move, pod, preemptor=move.subject.name, owner_of=holder.name)
                self._event(pod, "Preempted", "Evicted: the Reservation that it ran in is being preempted.")

    async def _evict(self, pod: Pod, move: Evict) -> bool:
        """Judges again: an extender may have spent a gang or budget while this job waited for a call."""
        at = time.time()
        _, verdicts = verdicts_on(move.subject, move.victims, self._cluster, at)
        if not (is_waiting(move.subject, at) and all(verdict.reason.allows for verdict in verdicts)):
            raise Outdated("the verdicts have changed")
        # The promise makes every verdict count the pod as gone, before the watch says so.
        stand_in = Pod("", move.subject.name, f"eviction of {pod.uid}", {})
        self._cluster.promise(stand_in, "", [pod.uid], at)
        try:
            return await self._writer.evict(pod)
        except (ClusterError, Outdated) as error:
            # With no answer, the pod may have been evicted all the same.
            if isinstance(error, Outdated) or error.status:
                self._cluster.release(stand_in)
            raise

    def _done(self, move: Move, subject: Pod | Reservation, **details: object) -> None:
        self._reports.count(_action(move), "done")
        log.info("reservation_action", action=_action(move), subject=str(subject.ref), **details)

    def _event(self, subject: Pod | Reservation, reason: str, message: str) -> None:
        self._sidecar.events.emit(object_ref(subject), reason, message, "Normal")

    def _on_failure(self, move: Move, error: ClusterError) -> None:
        """The API server's words may name a tenant's pod, so they go to the log alone."""
        action, refused = _action(move), isinstance(move, Evict) and error.status == 429
        self._reports.count(action, "refused" if refused else "failed")
        log.warning("reservation_action_failed", action=action, subject=move.subject.name, cause=str(error))
        preemptor = move.preemptor if isinstance(move, Mark | Delete) else move.subject
        if preemptor is None:
            return
        if refused:
            note = "The Eviction API refused an owner pod, as for a PodDisruptionBudget; podrank will retry."
            self._reports.say(preemptor, "PreemptionBlocked", note, "Warning")
        else:
            hint = "its ServiceAccount may lack the right" if error.status == 403 else "its log has the cause"
            note = f"podrank's step '{action}' failed and will be retried; {hint}."
            self._reports.say(preemptor, "PreemptionFailed", note, "Warning")


def _action(move: Move) -> str:
    match move:
        case Note():
            return "record"
        case Mark():
            return "label" if move.preemptor else "unlabel"
        case Evict():
            return "evict"
        case Delete():
            return "delete"

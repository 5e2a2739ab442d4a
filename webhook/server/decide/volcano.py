"""Volcano's extender, for its `preemptable` and `reclaimable` verbs."""

from collections import Counter
from collections.abc import Iterable
from itertools import takewhile
from typing import Annotated

import msgspec
import structlog
from aiohttp import web
from msgspec import Meta, Raw, field

from webhook.cluster.events import Events, object_ref
from webhook.controller.messages import counted
from webhook.controller.pacing import paced
from webhook.model.event_names import PREEMPTION_REFUSED
from webhook.model.pod import Pod
from webhook.preemption import Reason, TaskReviewer, overrides
from webhook.server.decide.extenders import (
    MAX_BODY_BYTES,
    ExtenderMetrics,
    auditing,
    decode_call,
    read_preemptor,
)
from webhook.server.decide.sidecar import Sidecar
from webhook.server.decide.wire import MAX_VICTIMS
from webhook.server.http import decoding, read_body

SCHEDULER = "volcano"
PERMIT, ABSTAIN, REJECT = 1, 0, -1
"""Audit abstains: where two earlier votes have no task in common, Volcano goes by the next vote alone."""

log = structlog.get_logger()


class Evictor(msgspec.Struct, rename="pascal"):
    pod: Raw


class TaskSpec(msgspec.Struct):
    priority: int | None = None


class TaskPod(msgspec.Struct):
    spec: TaskSpec | None = None


class Task(msgspec.Struct):
    uid: str = field(default="", name="UID")
    pod: TaskPod | None = field(default=None, name="Pod")

    def is_below(self, evictor: Pod) -> bool:
        """By the pod's stored priority. The task's own `Priority` can come from an annotation."""
        priority = self.pod.spec.priority if self.pod and self.pod.spec else None
        return priority is not None and priority < (evictor.priority or 0)


class VolcanoRequest(msgspec.Struct):
    """A task that wants room, and the tasks of one node."""

    evictor: Evictor
    evictees: Annotated[Raw, Meta(extra_json_schema={"type": ["array", "null"], "maxItems": MAX_VICTIMS})] = (
        field(default_factory=lambda: Raw(b"null"))
    )


class VolcanoReply(msgspec.Struct):
    """Every task that may go, unchanged. Volcano picks among them."""

    status: int
    victims: list[Raw]


class VolcanoExtender:
    """The handlers of `/volcano/preemptable` and `/volcano/reclaimable`."""

    def __init__(self, sidecar: Sidecar, metrics: ExtenderMetrics) -> None:
        self._sidecar = sidecar
        self._metrics = metrics
        self._reviewer = TaskReviewer(sidecar.cache)
        self._unwritten = Events(None)
        """Throttles the log in Audit mode, which writes no Event."""

    async def preemptable(self, request: web.BaseRequest) -> VolcanoReply:
        return await self._answer(request, reclaiming=False)

    async def reclaimable(self, request: web.BaseRequest) -> VolcanoReply:
        return await self._answer(request, reclaiming=True)

    async def _answer(self, request: web.BaseRequest, reclaiming: bool) -> VolcanoReply:
        body = await decode_call(await read_body(request, MAX_BODY_BYTES), VolcanoRequest)
        evictees = [(_read_task(raw, position), raw) for position, raw in enumerate(_items(body.evictees))]
        tasks = {task.uid: raw for task, raw in evictees if task.uid}
        ranker = self._sidecar.cache.ranker
        if ranker.policy.audits:
            with auditing(SCHEDULER):
                await self._allowed(read_preemptor(body.evictor.pod, "evictor.Pod"), list(tasks), reclaiming)
            self._metrics.count(SCHEDULER, "echoed")
            return VolcanoReply(ABSTAIN, list(tasks.values()))

        evictor = read_preemptor(body.evictor.pod, "evictor.Pod")
        if overrides(evictor, ranker) and self._sidecar.watches.unusable():
            # Unlike kube-scheduler's offer, these have not been sifted by priority.
            victims = [raw for task, raw in evictees if task.uid and task.is_below(evictor)]
            outcome = "echoed"
        else:
            victims = [tasks[uid] for uid in await self._allowed(evictor, list(tasks), reclaiming)]
            outcome = "allowed" if victims else "refused"
        self._metrics.count(SCHEDULER, outcome)
        return VolcanoReply(PERMIT if victims else REJECT, victims)

    async def _allowed(self, evictor: Pod, uids: list[str], reclaiming: bool) -> list[str]:
        self._sidecar.require_fresh_cache()
        policy = self._sidecar.cache.ranker.policy
        verdicts = await paced(self._reviewer.review(evictor, uids, reclaiming, self._sidecar.now()))
        self._sidecar.count(verdict.reason for verdict in verdicts)
        allowed = [verdict.victim.uid for verdict in verdicts if verdict.reason.allows]
        guarded = not allowed and any(each.reason is not Reason.NOT_LOWER_PRIORITY for each in verdicts)
        # Volcano asks about every node on every cycle, so only one refusal a minute is worth telling.
        events = self._unwritten if policy.audits else self._sidecar.events
        kept = counted(Counter(each.reason for each in verdicts))
        note = f"podrank allowed no preemption on one of the nodes. Victims kept: {kept}."
        news = guarded and events.emit(object_ref(evictor), PREEMPTION_REFUSED, note, "Warning")
        (log.info if news else log.debug)(
            "preemption_decided",
            scheduler=SCHEDULER,
            mode=policy.mode,
            preemptor=str(evictor.ref),
            outcome="allowed" if allowed else "refused",
            verdicts={str(each.victim.subject.ref): each.reason for each in verdicts},
        )
        return allowed


def _items(evictees: Raw) -> Iterable[Raw]:
    with decoding("evictees"):
        slots = _decode_slots(evictees)
    return takewhile(bool, msgspec.structs.astuple(slots)) if slots else ()


def _read_task(raw: Raw, position: int) -> Task:
    with decoding(f"evictees[{position}]"):
        return _decode_task(raw) or Task()


_decode_task = msgspec.json.Decoder(Task | None).decode
# A list's `max_length` is checked only once it is built, and 64 MiB of `0,` would take 2 GB by then.
_Slots = msgspec.defstruct(
    "_Slots",
    [(f"task{n}", Raw, Raw()) for n in range(MAX_VICTIMS)],
    array_like=True,
    forbid_unknown_fields=True,
)
_decode_slots = msgspec.json.Decoder(_Slots | None).decode

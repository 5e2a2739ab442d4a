"""Volcano's extender, for its `preemptable` and `reclaimable` verbs."""

import time
from typing import Annotated

import msgspec
import structlog
from aiohttp import web
from msgspec import Meta, Raw, field

from webhook.model.pod import Pod
from webhook.preemption.questions import verdicts_for_volcano
from webhook.server.extenders import MAX_BODY_BYTES, ExtenderMetrics, read_preemptor
from webhook.server.http import Failure, read_json
from webhook.server.sidecar import Sidecar
from webhook.server.wire import MAX_VICTIMS

PERMIT, REJECT = 1, -1
"""Zero would abstain, and leave the choice to Volcano's other plugins."""

log = structlog.get_logger()


class Evictor(msgspec.Struct, rename="pascal"):
    pod: Raw


class Task(msgspec.Struct):
    uid: str = field(default="", name="UID")


class VolcanoRequest(msgspec.Struct):
    """A task that wants room, and the tasks of one node."""

    evictor: Evictor
    evictees: Annotated[list[Raw], Meta(max_length=MAX_VICTIMS)] | None = None


class VolcanoReply(msgspec.Struct):
    """Every task that may go, unchanged. Volcano picks among them."""

    status: int
    victims: list[Raw]


class VolcanoExtender:
    def __init__(self, sidecar: Sidecar, metrics: ExtenderMetrics) -> None:
        self._sidecar = sidecar
        self._metrics = metrics

    async def preemptable(self, request: web.Request) -> VolcanoReply:
        return await self._answer(request, reclaiming=False)

    async def reclaimable(self, request: web.Request) -> VolcanoReply:
        return await self._answer(request, reclaiming=True)

    async def _answer(self, request: web.Request, reclaiming: bool) -> VolcanoReply:
        body = await read_json(request, VolcanoRequest, MAX_BODY_BYTES)
        evictor = read_preemptor(body.evictor.pod, "evictor.Pod")
        tasks = {
            uid: task for position, task in enumerate(body.evictees or ()) if (uid := _uid(task, position))
        }
        audits = self._sidecar.cluster.ranker.policy.audits
        allowed = []
        if not (audits and self._sidecar.watches.unusable()):
            self._sidecar.require_fresh_cache()
            allowed = self._allowed(evictor, list(tasks), reclaiming)
        self._metrics.count("volcano", "echoed" if audits else "allowed" if allowed else "refused")
        victims = [tasks[uid] for uid in (tasks if audits else allowed)]
        return VolcanoReply(PERMIT if victims else REJECT, victims)

    def _allowed(self, evictor: Pod, uids: list[str], reclaiming: bool) -> list[str]:
        cluster = self._sidecar.cluster
        _, verdicts = verdicts_for_volcano(evictor, uids, cluster, time.time(), reclaiming)
        self._sidecar.count(verdict.reason for verdict in verdicts)
        # Volcano asks about every node on every cycle, so this would flood the log at a higher level.
        log.debug(
            "preemption_decided",
            scheduler="volcano",
            mode=cluster.ranker.policy.mode,
            preemptor=str(evictor.ref),
            verdicts={str(each.victim.subject.ref): each.reason for each in verdicts},
        )
        return [verdict.victim.uid for verdict in verdicts if verdict.reason.allows]


def _uid(task: Raw, position: int) -> str:
    try:
        read = _decode_task(task)
    except msgspec.DecodeError as error:
        raise Failure(400, f"evictees[{position}]: {error}") from None
    return read.uid if read else ""


_decode_task = msgspec.json.Decoder(Task | None).decode

"""kube-scheduler's extender, for its `preempt` verb."""

import asyncio
import contextlib
import time
from itertools import chain

import msgspec
import structlog
from aiohttp import web
from msgspec import field

from webhook.cluster.errors import ClusterError
from webhook.cluster.events import object_ref
from webhook.cluster.paths import object_path
from webhook.controller.messages import Message, cooling_down, counted
from webhook.controller.pacing import paced
from webhook.model.event_names import PREEMPTION_REFUSED
from webhook.model.kinds import PODS, Header
from webhook.model.meta import Identity
from webhook.model.pod import Pod
from webhook.preemption import Answer, OfferReviewer, Reason, Steps, Work, overrides
from webhook.server.decide.extenders import (
    MAX_BODY_BYTES,
    ExtenderMetrics,
    auditing,
    decode_call,
    read_preemptor,
)
from webhook.server.decide.sidecar import Sidecar
from webhook.server.http import Failure, decoding, read_body

SCHEDULER = "kube-scheduler"
MAX_OFFERED_PODS = 200_000
"""More than the largest cluster that Kubernetes supports."""
MAX_JSON_OBJECTS = 1_000_000
"""Counted before decoding, which bounds its cost. It allows for 64 MiB of whole pods."""
LOGGED_REFUSALS = 1000
"""Two for each node that the scheduler offers in the largest cluster. The counts cover them all."""

log = structlog.get_logger()


class Victim(msgspec.Struct, omit_defaults=True, gc=False):
    """`UID` with nodeCacheCapable, otherwise a whole pod."""

    uid: str = field(default="", name="UID")
    metadata: Identity | None = None


class Victims(msgspec.Struct, gc=False):
    pods: list[Victim | None] | None = field(default=None, name="Pods")
    violations: int = field(default=0, name="NumPDBViolations")

    @property
    def victims(self) -> list[str]:
        """UIDs; empty for a null entry."""
        return [(each.metadata or each).uid if each else "" for each in self.pods or ()]


_NOBODY = Victims()


class PreemptRequest(msgspec.Struct, rename="pascal"):
    """kube-scheduler's ExtenderPreemptionArgs."""

    pod: msgspec.Raw
    node_name_to_victims: dict[str, Victims | None] | None = None
    node_name_to_meta_victims: dict[str, Victims | None] | None = None


class PreemptReply(msgspec.Struct, rename="pascal"):
    """The one best node, or none."""

    node_name_to_meta_victims: dict[str, Victims]


class KubeSchedulerExtender:
    """The handler of `/kube-scheduler/preempt`."""

    def __init__(self, sidecar: Sidecar, metrics: ExtenderMetrics) -> None:
        self._sidecar, self._metrics = sidecar, metrics
        self._reviewer = OfferReviewer(sidecar.cache, sidecar.breaker)

    async def preempt(self, request: web.BaseRequest) -> PreemptReply:
        deadline = time.monotonic() + self._sidecar.limits.extender_seconds
        body = await _read_request(request)
        offers, sidecar = _offers(body), self._sidecar
        if sidecar.cache.ranker.policy.audits:
            with auditing(SCHEDULER):
                pod = read_preemptor(body.pod, "Pod")
                if not overrides(pod, sidecar.cache.ranker):
                    await self._decide(
                        pod, self._reviewer.preview(pod, offers, sidecar.now()), offers, deadline
                    )
            return self._echo(offers)
        pod = read_preemptor(body.pod, "Pod")
        if overrides(pod, sidecar.cache.ranker):
            log.info("preemption_decided", scheduler=SCHEDULER, preemptor=str(pod.ref), outcome="echoed")
            return self._echo(offers)

        version = _version(body.pod)
        answer = await self._decide(
            pod, self._reviewer.review(pod, version, offers, sidecar.now()), offers, deadline
        )
        self._metrics.count(SCHEDULER, _outcome(answer))
        sidecar.reports.fruitless.inc(answer.fruitless)
        if (candidate := answer.candidate) is None:
            if offers:
                sidecar.events.emit(object_ref(pod), *_refusal(answer, len(offers)))
            await self._clear_nomination(pod, version, deadline)
            return _reply({})
        victims: list[Victim | None] = [Victim(each.uid) for each in candidate.victims]
        return _reply({candidate.node: Victims(victims, candidate.score.violations)})

    def _echo(self, offers: dict[str, Victims]) -> PreemptReply:
        self._metrics.count(SCHEDULER, "echoed")
        return _reply(offers)

    async def _decide(
        self, pod: Pod, steps: Steps[Answer], offers: dict[str, Victims], deadline: float
    ) -> Answer:
        sidecar = self._sidecar
        sidecar.require_fresh_cache()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(deadline - time.monotonic()):
                await paced(sidecar.cache.refresh(sidecar.now()))
        # Nothing awaits from here on: no event or other call can come between an answer and its assumption.
        work = Work(steps)
        for _ in chain([None], work):
            if time.monotonic() >= deadline:
                raise Failure(503, f"no answer within {sidecar.limits.extender_seconds} s")
        answer = work.result
        victims = answer.candidate.victims if answer.candidate else ()
        sidecar.count(verdict.reason for verdict in answer.kept)
        sidecar.count(Reason.TERMINATING if each.terminating else Reason.LOWER_PRIORITY for each in victims)
        log.info(
            "preemption_decided",
            scheduler=SCHEDULER,
            mode=sidecar.cache.ranker.policy.mode,
            preemptor=str(pod.ref),
            outcome=_outcome(answer),
            node=answer.candidate.node if answer.candidate else None,
            victims=[str(victim.subject.ref) for victim in victims],
            offered_nodes=len(offers),
            unknown_nodes=answer.unknown_nodes,
            refused=answer.refused,
            kept=[
                {"victim": str(each.victim.subject.ref), "reason": each.reason}
                for each in answer.kept[:LOGGED_REFUSALS]
            ],
        )
        return answer

    async def _clear_nomination(self, pod: Pod, version: str, deadline: float) -> None:
        """The scheduler leaves it after a refusal, and autoscalers add no node for a nominated pod."""
        if pod.nominated_node and (api := self._sidecar.context.api):
            patch = {"metadata": {"resourceVersion": version}, "status": {"nominatedNodeName": None}}
            seconds = round(max(deadline - time.monotonic(), 0.1), 3)
            try:
                await api.merge_patch(
                    object_path(PODS, pod.namespace, pod.name, "status"), patch, seconds=seconds
                )
            except ClusterError as error:
                log.warning("nomination_not_cleared", preemptor=str(pod.ref), cause=str(error))


async def _read_request(request: web.BaseRequest) -> PreemptRequest:
    body = await read_body(request, MAX_BODY_BYTES)
    if len(body) > MAX_JSON_OBJECTS and body.count(b"{") + body.count(b"null") > MAX_JSON_OBJECTS:
        raise Failure(413, f"the request has more than {MAX_JSON_OBJECTS} JSON objects")
    return await decode_call(body, PreemptRequest)


def _offers(body: PreemptRequest) -> dict[str, Victims]:
    nodes = body.node_name_to_meta_victims or body.node_name_to_victims or {}
    offers = {node: victims or _NOBODY for node, victims in nodes.items()}
    if len(offers) + sum([len(victims.pods or ()) for victims in offers.values()]) > MAX_OFFERED_PODS:
        raise Failure(413, f"the request offers more than {MAX_OFFERED_PODS} nodes and victims")
    return offers


def _version(pod: msgspec.Raw) -> str:
    with decoding("Pod"):
        return msgspec.json.decode(pod, type=Header).metadata.resource_version


def _reply(offers: dict[str, Victims]) -> PreemptReply:
    """A node with no victims would abort the scheduler's whole attempt, so it is left out."""
    return PreemptReply(
        {
            node: Victims([Victim(uid) for uid in uids], offer.violations)
            for node, offer in offers.items()
            if (uids := offer.victims) and all(uids)
        }
    )


def _outcome(answer: Answer) -> str:
    return "refused" if answer.candidate is None else "replaced" if answer.replaced else "allowed"


def _refusal(answer: Answer, offered: int) -> Message:
    if answer.no_victims_until is not None:
        return cooling_down(answer.no_victims_until)
    text = f"podrank allowed no preemption on the {offered} node(s) offered."
    if answer.kept:
        text += f" Victims kept: {counted(answer.refused)}."
    if answer.unknown_nodes:
        text += f" {answer.unknown_nodes} node(s) had victims that podrank has not seen there."
    return Message(PREEMPTION_REFUSED, text)

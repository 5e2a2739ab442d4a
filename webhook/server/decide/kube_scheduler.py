"""kube-scheduler's extender, for its `preempt` verb."""

import time

import msgspec
import structlog
from aiohttp import web
from msgspec import field

from webhook.cluster.events import object_ref
from webhook.model.kinds import Header, Identity
from webhook.model.pod import Pod
from webhook.preemption.judging.preemptor import overrides
from webhook.preemption.judging.reasons import Reason
from webhook.preemption.schedulers.offers import Answer, answer, promise, withdraw
from webhook.preemption.searching.search import Steps
from webhook.server.decide.extenders import (
    REFUSED,
    ExtenderMetrics,
    auditing,
    counted,
    read_call,
    read_preemptor,
)
from webhook.server.decide.sidecar import Sidecar
from webhook.server.http import Failure, decoding

SCHEDULER = "kube-scheduler"
DEADLINE_SECONDS = 0.5
"""Half of the shipped `httpTimeout`. While the scheduler waits for us it schedules no other pod."""
MAX_OFFERED_PODS = 200_000
"""More than the largest cluster that Kubernetes supports."""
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
    def __init__(self, sidecar: Sidecar, metrics: ExtenderMetrics) -> None:
        self._sidecar = sidecar
        self._metrics = metrics

    async def preempt(self, request: web.Request) -> PreemptReply:
        deadline = time.monotonic() + DEADLINE_SECONDS
        body = await read_call(request, PreemptRequest)
        offers = _offers(body)
        # Nothing below awaits: no event or other call can come between an answer and its promise.
        cluster = self._sidecar.cluster
        if cluster.ranker.policy.audits:
            with auditing(SCHEDULER):
                pod = read_preemptor(body.pod, "Pod")
                if not overrides(pod, cluster.ranker):
                    self._decide(pod, offers, time.time(), deadline)
            return self._echo(offers)
        pod = read_preemptor(body.pod, "Pod")
        if overrides(pod, cluster.ranker):
            log.info("preemption_decided", scheduler=SCHEDULER, preemptor=str(pod.ref), outcome="echoed")
            return self._echo(offers)

        at, version = time.time(), _version(body.pod)
        withdraw(pod, version, cluster)
        decided = self._decide(pod, offers, at, deadline)
        self._metrics.count(SCHEDULER, _outcome(decided))
        if (choice := decided.choice) is None:
            if offers:
                self._sidecar.events.emit(
                    object_ref(pod), REFUSED, _refusal_note(decided, len(offers)), "Warning"
                )
            return _reply({})
        promise(pod, version, choice, cluster, at)
        return _reply(
            {choice.node: Victims([Victim(each.uid) for each in choice.victims], choice.violations)}
        )

    def _echo(self, offers: dict[str, Victims]) -> PreemptReply:
        self._metrics.count(SCHEDULER, "echoed")
        return _reply(offers)

    def _decide(self, pod: Pod, offers: dict[str, Victims], at: float, deadline: float) -> Answer:
        self._sidecar.require_fresh_cache()
        cluster = self._sidecar.cluster
        decided = _finish_by(deadline, answer(pod, offers, cluster, at))
        victims = decided.choice.victims if decided.choice else ()
        self._sidecar.count(verdict.reason for verdict in decided.kept)
        self._sidecar.count(
            Reason.TERMINATING if each.terminating else Reason.LOWER_PRIORITY for each in victims
        )
        log.info(
            "preemption_decided",
            scheduler=SCHEDULER,
            mode=cluster.ranker.policy.mode,
            preemptor=str(pod.ref),
            outcome=_outcome(decided),
            node=decided.choice.node if decided.choice else None,
            victims=[str(victim.subject.ref) for victim in victims],
            offered_nodes=len(offers),
            unknown_nodes=decided.unknown_nodes,
            refused=decided.refused,
            kept=[
                {"victim": str(each.victim.subject.ref), "reason": each.reason}
                for each in decided.kept[:LOGGED_REFUSALS]
            ],
        )
        return decided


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


def _finish_by(deadline: float, steps: Steps[Answer]) -> Answer:
    """Checked at the end too: a promise that the scheduler never hears of would hold a budget."""
    decided: Answer | None = None
    while time.monotonic() < deadline:
        if decided is not None:
            return decided
        try:
            next(steps)
        except StopIteration as done:
            decided = done.value
    raise Failure(503, f"no answer within {DEADLINE_SECONDS} s")


def _outcome(decided: Answer) -> str:
    return "refused" if decided.choice is None else "replaced" if decided.replaced else "allowed"


def _refusal_note(decided: Answer, offered: int) -> str:
    note = f"podrank allowed no preemption on the {offered} node(s) offered."
    if decided.kept:
        note += f" Victims kept: {counted(decided.kept)}."
    if decided.unknown_nodes:
        note += f" {decided.unknown_nodes} node(s) had victims that podrank has not seen there."
    return note

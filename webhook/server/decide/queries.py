"""`/v1/preemptible` and `/v1/plan`: questions that change nothing."""

import asyncio
import time
from collections.abc import Sequence

import msgspec
from aiohttp import web
from prometheus_client import Counter

from webhook.model.errors import Unreadable
from webhook.model.group import PodGroup
from webhook.model.kinds import POD_GROUPS, PODS, RESERVATIONS, kind_of
from webhook.model.meta import Ref
from webhook.model.names import LONGEST_NAME
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.preemption.judging.messages import message
from webhook.preemption.plan import Plan, plan
from webhook.preemption.questions import verdicts_on
from webhook.preemption.searching.search import Steps
from webhook.preemption.state.cluster import Subject
from webhook.preemption.state.lookup import Ambiguous, NotFound, find
from webhook.server.decide.sidecar import Sidecar, paced
from webhook.server.decide.wire import (
    MAX_OBJECT_BYTES,
    MAX_VICTIMS,
    Party,
    PlacementBody,
    PlanReply,
    PlanRequest,
    VerdictBody,
    VerdictsReply,
    VerdictsRequest,
)
from webhook.server.http import Failure, read_json

MAX_BODY_BYTES = 16 * 2**20
"""Two thousand whole pods. More than that can be named by reference."""
MAX_GROUP_PODS = 10_000
PLAN_SECONDS = 30.0
CONCURRENT_PLANS = 4
"""Plans take turns with everything else, so each further one would lengthen a scheduler's wait."""


class Queries:
    def __init__(self, sidecar: Sidecar) -> None:
        self._sidecar = sidecar
        self._planning = asyncio.Semaphore(CONCURRENT_PLANS)
        plans = Counter("podrank_plans", "Plans asked for.", ["feasible"], registry=sidecar.context.registry)
        self._plans = {feasible: plans.labels(str(feasible).lower()) for feasible in (True, False)}

    async def preemptible(self, request: web.Request) -> VerdictsReply:
        body = await read_json(request, VerdictsRequest, MAX_BODY_BYTES)
        self._sidecar.require_fresh_cache()
        subject = self._resolve(body.preemptor, "preemptor")
        victims = await paced(self._resolve_victims(body.victims))
        at = time.time()
        preemptor, verdicts = verdicts_on(subject, victims, self._sidecar.cluster, at)
        self._sidecar.count(verdict.reason for verdict in verdicts)
        return VerdictsReply(
            [
                VerdictBody(
                    each.victim.subject.ref, each.reason.allows, each.reason, message(preemptor, each, at)
                )
                for each in verdicts
            ]
        )

    async def plan(self, request: web.Request) -> PlanReply:
        body = await read_json(request, PlanRequest, MAX_BODY_BYTES)
        try:
            async with asyncio.timeout(PLAN_SECONDS), self._planning:
                found = await self._plan_for(body.preemptor)
        except TimeoutError:
            raise Failure(503, f"no plan was worked out within {PLAN_SECONDS:.0f} s; try again") from None
        self._plans[found.feasible].inc()
        return plan_reply(found)

    async def _plan_for(self, party: Party) -> Plan:
        self._sidecar.require_fresh_cache()
        cluster, subject = self._sidecar.cluster, self._resolve(party, "preemptor")
        if isinstance(subject, PodGroup) and (size := len(cluster.members(subject))) > MAX_GROUP_PODS:
            raise Failure(
                400, f"preemptor: {subject.ref} has {size} pods; a plan takes at most {MAX_GROUP_PODS}"
            )
        return await paced(plan(subject, cluster, time.time()))

    def _resolve_victims(self, parties: Sequence[Party]) -> Steps[list[Subject]]:
        victims, pods = [], 0
        for position, party in enumerate(parties):
            victims.append(victim := self._resolve(party, f"victims[{position}]"))
            if isinstance(victim, PodGroup):
                pods += len(self._sidecar.cluster.members(victim))
            else:
                pods += len(victim.owners) if isinstance(victim, Reservation) else 1
            if pods > MAX_VICTIMS:
                raise Failure(
                    400, f"victims: with their members and owners, they are over {MAX_VICTIMS} pods"
                )
            yield
        return victims

    def _resolve(self, party: Party, field: str) -> Subject:
        try:
            if party.metadata or party.spec:
                return self._with_known_class(_whole_object(party))
            if not party.name:
                raise Unreadable("give `name`, or a whole object with `metadata` and `spec`")
            return find(
                Ref(party.kind, party.namespace or "", party.name), self._sidecar.cluster, party.api_version
            )
        except (Unreadable, Ambiguous) as error:
            raise Failure(400, f"{field}: {error}") from None
        except NotFound as error:
            raise Failure(404, f"{field}: {error}") from None

    def _with_known_class(self, subject: Subject) -> Subject:
        """The API server would refuse such a manifest. Ranking it as if it named no class would mislead."""
        if isinstance(subject, Pod) and subject.priority is None and (name := subject.ask.class_name):
            catalog = self._sidecar.cluster.ranker.catalog
            if name not in catalog.classes and catalog.base(name) is None:
                raise NotFound(f"PriorityClass {name} was not found")
        return subject


def _whole_object(party: Party) -> Subject:
    if party.name or party.namespace:
        raise Unreadable("in a whole object, `name` and `namespace` belong under `metadata`")
    only_version = {"Pod": PODS.api_version, "Reservation": RESERVATIONS.api_version}
    kind = kind_of(only_version.get(party.kind, party.api_version), party.kind)
    if kind is None:
        raise Unreadable(f"`apiVersion` must be one of {', '.join(each.api_version for each in POD_GROUPS)}")
    parts = {"metadata": party.metadata, "spec": party.spec, "status": party.status}
    body = msgspec.json.encode({name: part for name, part in parts.items() if part})
    if len(body) > MAX_OBJECT_BYTES:
        raise Unreadable(f"the object is larger than {MAX_OBJECT_BYTES // 2**20} MiB")
    subject: Subject = kind.read(body)
    # Every verdict may repeat the preemptor's name.
    if max(map(len, subject.key)) > LONGEST_NAME:
        raise Unreadable(f"`metadata.name` and `metadata.namespace` take at most {LONGEST_NAME} characters")
    return subject


def plan_reply(found: Plan) -> PlanReply:
    placements = [
        PlacementBody(each.preemptor.subject.ref, each.node, [victim.subject.ref for victim in each.victims])
        for each in found.placements
    ]
    return PlanReply(
        found.feasible,
        found.message,
        placements,
        dict(found.blocked),
        dict(found.excluded),
        list(found.unchecked),
    )

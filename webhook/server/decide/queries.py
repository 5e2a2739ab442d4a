"""`/v1/preemptible` and `/v1/plan`: questions that change nothing."""

import asyncio
from collections.abc import Sequence

import msgspec
from aiohttp import web
from prometheus_client import Counter

from webhook.controller.pacing import paced
from webhook.model.errors import Unreadable
from webhook.model.group import PodGroup
from webhook.model.kinds import POD_GROUPS, PODS, RESERVATIONS, kind_of
from webhook.model.meta import Ref
from webhook.model.names import LONGEST_NAME
from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.preemption import Ambiguous, NotFound, Plan, Steps, Subject, find, judge, plan
from webhook.server.decide.sidecar import Sidecar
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


class Queries:
    """The handlers of the two questions."""

    def __init__(self, sidecar: Sidecar) -> None:
        self._sidecar, self._limits = sidecar, sidecar.limits
        self._planning = asyncio.Semaphore(self._limits.concurrent_plans)
        plans = Counter("podrank_plans", "Plans asked for.", ["feasible"], registry=sidecar.context.registry)
        self._plans = {feasible: plans.labels(str(feasible).lower()) for feasible in (True, False)}

    async def preemptible(self, request: web.BaseRequest) -> VerdictsReply:
        body = await read_json(request, VerdictsRequest, self._limits.query_bytes)
        self._sidecar.require_fresh_cache()
        subject = self._resolve(body.preemptor, "preemptor")
        victims = await paced(self._resolve_victims(body.victims))
        found = await paced(judge(subject, victims, self._sidecar.cache, self._sidecar.now()))
        self._sidecar.count(verdict.reason for verdict in found.verdicts)
        return VerdictsReply(
            [
                VerdictBody(each.victim.subject.ref, each.reason.allows, each.reason, found.explain(each))
                for each in found.verdicts
            ]
        )

    async def plan(self, request: web.BaseRequest) -> PlanReply:
        body = await read_json(request, PlanRequest, self._limits.query_bytes)
        try:
            async with asyncio.timeout(self._limits.plan_seconds), self._planning:
                found = await self._plan_for(body.preemptor)
        except TimeoutError:
            raise Failure(
                503, f"no plan was worked out within {self._limits.plan_seconds:.0f} s; try again"
            ) from None
        self._plans[found.feasible].inc()
        return plan_reply(found)

    async def _plan_for(self, party: Party) -> Plan:
        self._sidecar.require_fresh_cache()
        cache, subject = self._sidecar.cache, self._resolve(party, "preemptor")
        if (
            isinstance(subject, PodGroup)
            and (size := len(cache.gang(subject.group_key).members)) > self._limits.group_pods
        ):
            raise Failure(
                400,
                f"preemptor: {subject.ref} has {size} pods; a plan takes at most {self._limits.group_pods}",
            )
        return await paced(plan(subject, cache, self._sidecar.now()))

    def _resolve_victims(self, parties: Sequence[Party]) -> Steps[list[Subject]]:
        victims, pods = [], 0
        for position, party in enumerate(parties):
            victims.append(victim := self._resolve(party, f"victims[{position}]"))
            if isinstance(victim, PodGroup):
                pods += len(self._sidecar.cache.gang(victim.group_key).members)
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
                Ref(party.kind, party.namespace or "", party.name), self._sidecar.cache, party.api_version
            )
        except (Unreadable, Ambiguous) as error:
            raise Failure(400, f"{field}: {error}") from None
        except NotFound as error:
            raise Failure(404, f"{field}: {error}") from None

    def _with_known_class(self, subject: Subject) -> Subject:
        """The API server would refuse such a manifest. Ranking it as if it named no class would mislead."""
        if isinstance(subject, Pod) and subject.priority is None and (name := subject.ask.class_name):
            catalog = self._sidecar.cache.ranker.catalog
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
        PlacementBody(
            nomination.preemptor.subject.ref,
            nomination.node,
            [each.subject.ref for victim in victims for each in victim.parts],
        )
        for nomination, victims in found.by_nomination()
    ]
    return PlanReply(
        found.feasible,
        found.message,
        placements,
        dict(found.blocked),
        dict(found.excluded),
        list(found.unchecked),
    )

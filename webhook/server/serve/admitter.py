"""Takes an admission request through the rules, catching up with the cluster where the cache is behind it."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from msgspec.structs import replace

from webhook.admission.outcome import Outcome, Patched, Unchanged
from webhook.admission.pods import admit_pod
from webhook.admission.reservations import admit_reservation, class_names_in
from webhook.admission.review import AnyRequest, is_mirror
from webhook.cluster.errors import ClusterError
from webhook.cluster.listing import list_into
from webhook.cluster.managed_classes import NOT_READY, ManagedClasses
from webhook.model import names
from webhook.model.kinds import NAMESPACES, PRIORITY_CLASSES, QUOTAS, Kind, R
from webhook.model.meta import NO_LABELS, Record
from webhook.model.namespace import Namespace
from webhook.model.pod_json import PodJson, PodSpec
from webhook.model.priority_class import PriorityClass
from webhook.model.quota import Quota
from webhook.model.reservation import ReservationJson
from webhook.model.store import Table
from webhook.policy.managed import base_in
from webhook.policy.ranker import NamespacePolicy, Ranker
from webhook.server.http import Failure
from webhook.server.service import Context

WAIT_SECONDS = 3.0
"""For all the live reads and waits of one request. The chart's shortest timeout is a second more."""
POLL_SECONDS = 0.02
ABSENT_SECONDS = 1.0
"""A mistyped class name costs the API server one read in this time, however many pods carry it."""
REMEMBERED_ABSENCES = 1024

_POSSIBLE_NAME = re.compile(rf"[a-z0-9][a-z0-9.-]{{0,{names.LONGEST_NAME - 1}}}")
"""Admission comes before validation. Anything else names no class or namespace, and is put in no URL."""

_NOT_OURS = Unchanged("only new pods and Reservations are ranked")
_MIRROR = Unchanged("a mirror pod only reflects what its node runs")
_NOT_OPTED_IN = Unchanged("its namespace has not opted in")


class _LiveNamespace(Record):
    namespace: Namespace
    quotas: tuple[Quota, ...]


class Admitter:
    def __init__(self, context: Context) -> None:
        self._api = context.api
        self.ranker = Ranker(context.store, context.policy.current, context.own_namespace)
        self.classes = ManagedClasses(context.api, self.ranker) if context.api else None
        self._absent_until: dict[str, float] = {}
        context.policy.subscribe(self.ranker.use)
        if classes := self.classes:
            context.policy.subscribe(lambda _policy: classes.wake())

    async def admit(self, request: AnyRequest) -> Outcome:
        subject, deadline = request.object, time.monotonic() + WAIT_SECONDS
        if isinstance(subject, PodJson):
            if is_mirror(subject, request.user_info):
                return _MIRROR
            try:
                return await self._admit_pod(subject, request.namespace, deadline)
            except Failure as failure:
                # Audit mode stops no pod, except one that could take a managed class past a quota.
                if not self.ranker.policy.audits or base_in(subject.spec.priority_class_name or ""):
                    raise
                return Unchanged("Audit mode", (f"would have failed outside Audit mode: {failure}",))
        if isinstance(subject, ReservationJson):
            for name in class_names_in(subject):
                await self._look_for_class(name, deadline)
            return admit_reservation(subject, self.ranker.catalog)
        return _NOT_OURS

    async def _admit_pod(self, pod: PodJson, namespace: str, deadline: float) -> Outcome:
        spec, classes = pod.spec, self.classes
        terms = self.ranker.namespace_policy(namespace)
        live = None if terms else await self._read_namespace(namespace, deadline)
        if not (terms := terms or self._terms(namespace, live)):
            return _NOT_OPTED_IN
        if spec.priority_class_name and not self._agrees_with_cache(spec):
            await self._catch_up_with(spec.priority_class_name, deadline)
        for name in ((pod.metadata.labels or NO_LABELS).get(names.TIER), terms.rule.default_class):
            if name and name not in self.ranker.catalog.tiers and name not in self.ranker.catalog.classes:
                await self._look_for_class(name, deadline)
        # Any wait may bring a new policy or quota, so the answer that counts is the one that needs none.
        while terms := self._terms(namespace, live):
            outcome = admit_pod(pod, terms, self.ranker)
            if not (isinstance(outcome, Patched) and (fields := outcome.fields) and classes):
                return outcome
            if fields.class_name == spec.priority_class_name or classes.usable(fields):
                return outcome
            if not await _comes_true(partial(classes.usable, fields), deadline):
                raise _class_failure(fields.class_name, classes.obstacle(fields))
        return _NOT_OPTED_IN

    def _terms(self, namespace: str, live: _LiveNamespace | None) -> NamespacePolicy | None:
        if live is None:
            return self.ranker.namespace_policy(namespace)
        terms = self.ranker.policy_for(live.namespace)
        return terms and replace(terms, quotas=live.quotas)

    def _agrees_with_cache(self, spec: PodSpec) -> bool:
        """The API server has just found the pod's class and copied its value and policy."""
        known = self.ranker.catalog.classes.get(spec.priority_class_name or "")
        return (
            known is not None
            and spec.priority in (None, known.value)
            and spec.preemption_policy in (None, known.preemption_policy)
        )

    async def _catch_up_with(self, name: str, deadline: float) -> None:
        """Either the cache is behind, or an earlier webhook changed the name and left the other fields."""
        if self._api is None:
            # A snapshot holds no managed classes unless podrank ran where it was taken.
            if name not in self.ranker.catalog.classes and not (
                _POSSIBLE_NAME.fullmatch(name) and base_in(name)
            ):
                raise _class_failure(name, "is not in the snapshot")
        elif live := await self._read(PRIORITY_CLASSES, name, deadline):
            await self._wait_until_cached(live, deadline)
        else:
            raise _class_failure(name, "does not exist")

    async def _read_namespace(self, name: str, deadline: float) -> _LiveNamespace | None:
        """The API server calls only for opted-in namespaces, so it probably knows better than the cache."""
        if name in self.ranker.exempt_namespaces:
            return None
        namespace = await self._read(NAMESPACES, name, deadline)
        if self._api is None or namespace is None or self.ranker.policy_for(namespace) is None:
            return None
        # A quota applied together with the namespace would be missing from the cache as well.
        quotas: Table[Quota] = Table()
        async with _live_read(f"the quotas of {name}", deadline):
            await list_into(self._api, QUOTAS, quotas, namespace=name)
        return _LiveNamespace(namespace, tuple(quota for quota in quotas if quota.class_terms))

    async def _look_for_class(self, name: str, deadline: float) -> None:
        """Only a live read can tell a mistyped name from a class that was applied a moment ago."""
        if not _POSSIBLE_NAME.fullmatch(name) or self.ranker.catalog.base(name):
            return
        if time.monotonic() < self._absent_until.get(name, 0):
            return
        if live := await self._read(PRIORITY_CLASSES, name, deadline):
            await self._wait_until_cached(live, deadline)
            return
        if len(self._absent_until) >= REMEMBERED_ABSENCES:
            self._absent_until.clear()
        self._absent_until[name] = time.monotonic() + ABSENT_SECONDS

    async def _read(self, kind: Kind[R], name: str, deadline: float) -> R | None:
        if self._api is None or not _POSSIBLE_NAME.fullmatch(name):
            return None
        async with _live_read(f"{kind.name} {name}", deadline):
            try:
                return kind.read(await self._api.call("GET", f"{kind.path}/{name}"))
            except ClusterError as error:
                if error.status == 404:
                    return None
                raise

    async def _wait_until_cached(self, live: PriorityClass, deadline: float) -> None:
        if not await _comes_true(lambda: self.ranker.catalog.classes.get(live.name) == live, deadline):
            raise _class_failure(live.name, NOT_READY)


@asynccontextmanager
async def _live_read(what: str, deadline: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(deadline - time.monotonic()):
            yield
    except (ClusterError, TimeoutError) as error:
        raise Failure(500, f"cannot read {what}: {str(error) or 'timed out'}") from error


async def _comes_true(condition: Callable[[], bool], deadline: float) -> bool:
    while not condition():
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(POLL_SECONDS)
    return True


def _class_failure(name: str, cause: str) -> Failure:
    return Failure(500, f"PriorityClass {name[: names.LONGEST_NAME]} {cause}")

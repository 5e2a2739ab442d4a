"""Catches up with the cluster where the watches are behind it. A pod is often applied with what it needs."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from msgspec.structs import replace

from webhook.cluster.errors import ClusterError
from webhook.cluster.listing import list_into
from webhook.cluster.managed_classes import NOT_READY
from webhook.cluster.paths import object_path, resource_path
from webhook.model.group import PodGroup
from webhook.model.kinds import NAMESPACES, NATIVE_GROUPS, PRIORITY_CLASSES, QUOTAS, Kind, R
from webhook.model.meta import Record
from webhook.model.names import LONGEST_NAME
from webhook.model.namespace import Namespace
from webhook.model.pod_json import PodSpec
from webhook.model.priority_class import PriorityClass
from webhook.model.quota import Quota
from webhook.model.store import Table
from webhook.policy.managed import base_in
from webhook.policy.ranker import NamespacePolicy, Ranker
from webhook.server.http import Failure

if TYPE_CHECKING:
    from webhook.cluster.api import Api

POLL_SECONDS = 0.02
ABSENT_SECONDS = 1.0
"""A mistyped class name costs the API server one read in this time, however many pods carry it."""
REMEMBERED_ABSENCES = 1024

_POSSIBLE_NAME = re.compile(rf"[a-z0-9][a-z0-9.-]{{0,{LONGEST_NAME - 1}}}")
"""Admission comes before validation. Anything else names no object, and is put in no URL."""


class LiveNamespace(Record):
    """An opted-in namespace that the watch has not delivered yet."""

    namespace: Namespace
    quotas: tuple[Quota, ...]

    def policy(self, ranker: Ranker) -> NamespacePolicy | None:
        governing = ranker.policy_for(self.namespace)
        return governing and replace(governing, quotas=self.quotas)


class LiveCache:
    """Reads through the ranker's store. Each method raises `Failure` once `deadline` has passed."""

    def __init__(self, api: Api | None, ranker: Ranker, clock: Callable[[], float]) -> None:
        self._api, self._ranker, self._clock = api, ranker, clock
        self._absent_until: dict[str, float] = {}
        self._group_versions = NATIVE_GROUPS.versions

    async def namespace(self, name: str, deadline: float) -> LiveNamespace | None:
        """None unless it has opted in."""
        if self._api is None or name in self._ranker.exempt_namespaces:
            return None
        namespace = await self._read(NAMESPACES, name, deadline)
        if namespace is None or self._ranker.policy_for(namespace) is None:
            return None
        # A quota applied together with the namespace would be missing from the cache as well.
        quotas: Table[Quota] = Table()
        async with self._reading(f"the quotas of {name}", deadline):
            await list_into(self._api, QUOTAS, quotas, namespace=name)
        return LiveNamespace(namespace, tuple(quota for quota in quotas if quota.class_terms))

    def agrees_with(self, spec: PodSpec) -> bool:
        """The API server has just found the pod's class and copied its value and policy."""
        if not spec.priority_class_name:
            return True
        known = self._ranker.catalog.classes.get(spec.priority_class_name)
        return (
            known is not None
            and spec.priority in (None, known.value)
            and spec.preemption_policy in (None, known.preemption_policy)
        )

    async def require_class(self, name: str, deadline: float) -> None:
        """Either the cache is behind, or an earlier webhook changed the name and left the other fields."""
        if self._api is None:
            # A snapshot holds no managed classes unless podrank ran where it was taken.
            is_managed = _POSSIBLE_NAME.fullmatch(name) and base_in(name)
            if name not in self._ranker.catalog.classes and not is_managed:
                raise class_failure(name, "is not in the snapshot")
        elif live := await self._read(PRIORITY_CLASSES, name, deadline):
            await self._wait_until_cached(live, deadline)
        else:
            raise class_failure(name, "does not exist")

    async def look_for_class(self, name: str, deadline: float) -> None:
        """Only a live read can tell a mistyped name from a class that was applied a moment ago."""
        if not _POSSIBLE_NAME.fullmatch(name) or self._clock() < self._absent_until.get(name, 0):
            return
        if live := await self._read(PRIORITY_CLASSES, name, deadline):
            await self._wait_until_cached(live, deadline)
            return
        if len(self._absent_until) >= REMEMBERED_ABSENCES:
            self._absent_until.clear()
        self._absent_until[name] = self._clock() + ABSENT_SECONDS

    async def pod_group(self, namespace: str, name: str, deadline: float) -> PodGroup | None:
        """Kubernetes' own. It is not watched: a controller creates it just before its pods."""
        if self._api is None or not _POSSIBLE_NAME.fullmatch(name):
            return self._ranker.store.native_groups.get(name, namespace)
        async with self._reading(f"PodGroup {name}", deadline):
            for version in self._group_versions:
                path = resource_path(version, NATIVE_GROUPS.plural, namespace, name)
                if body := await self._api.get_or_none(path):
                    self._group_versions = tuple(dict.fromkeys((version, *NATIVE_GROUPS.versions)))
                    return NATIVE_GROUPS.read(body)
        return None

    async def comes_true(self, condition: Callable[[], bool], deadline: float) -> bool:
        while not condition():
            if self._clock() >= deadline:
                return False
            await asyncio.sleep(POLL_SECONDS)
        return True

    async def _read(self, kind: Kind[R], name: str, deadline: float) -> R | None:
        if self._api is None or not _POSSIBLE_NAME.fullmatch(name):
            return None
        async with self._reading(f"{kind.name} {name}", deadline):
            body = await self._api.get_or_none(object_path(kind, "", name))
        return kind.read(body) if body else None

    async def _wait_until_cached(self, live: PriorityClass, deadline: float) -> None:
        if not await self.comes_true(lambda: self._ranker.catalog.classes.get(live.name) == live, deadline):
            raise class_failure(live.name, NOT_READY)

    @asynccontextmanager
    async def _reading(self, what: str, deadline: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(deadline - self._clock()):
                yield
        except (ClusterError, TimeoutError) as error:
            raise Failure(500, f"cannot read {what}: {str(error) or 'timed out'}") from error


def class_failure(name: str, cause: str) -> Failure:
    return Failure(500, f"PriorityClass {name[:LONGEST_NAME]} {cause}")

"""Keeps the managed PriorityClasses in existence, and knows which classes a pod can safely be given.

Classes are named by their content and never edited, so replicas need no leader.
"""

from __future__ import annotations

import asyncio
import contextlib
import math
import time
from typing import TYPE_CHECKING

import structlog

from webhook.cluster.errors import ClusterError
from webhook.model.kinds import PRIORITY_CLASSES
from webhook.model.priority_class import PriorityClass
from webhook.policy.catalog import PrioritySpec, Variant, fields_of
from webhook.policy.ranker import Ranker

if TYPE_CHECKING:
    from webhook.cluster.api import Api

SETTLE_SECONDS = 0.2
"""The API server checks pods against a cache of its own, which can be tens of milliseconds behind ours."""
RETRY_SECONDS = 1.0
NOT_READY = "is not ready for podrank yet; try again"

log = structlog.get_logger()


def manifest(variant: Variant) -> dict[str, object]:
    metadata: dict[str, object] = {
        "name": variant.fields.class_name,
        "labels": {"app.kubernetes.io/managed-by": "podrank"},
    }
    if variant.owner is not None:
        kind = {"apiVersion": PRIORITY_CLASSES.api_version, "kind": PRIORITY_CLASSES.name}
        metadata["ownerReferences"] = [{**kind, "name": variant.owner.name, "uid": variant.owner.uid}]
    return {
        "apiVersion": PRIORITY_CLASSES.api_version,
        "kind": PRIORITY_CLASSES.name,
        "metadata": metadata,
        "value": variant.fields.priority,
        "preemptionPolicy": variant.fields.preemption_policy,
        "description": f"podrank gives this class to pods that ask for {variant.base}.",
    }


class ManagedClasses:
    def __init__(self, api: Api, ranker: Ranker) -> None:
        self._api = api
        self._ranker = ranker
        self._usable_from: dict[PrioritySpec, float] = {}
        self._failures: dict[str, str] = {}
        self._changed = asyncio.Event()
        ranker.store.priority_classes.subscribe(self._on_class)

    def usable(self, fields: PrioritySpec) -> bool:
        """By all three fields, so that a class which merely has the right name will not do."""
        return not fields.class_name or self._usable_from.get(fields, math.inf) <= time.monotonic()

    def missing(self) -> list[Variant]:
        return [each for each in self._ranker.catalog.variants() if each.fields not in self._usable_from]

    def obstacle(self, fields: PrioritySpec) -> str:
        """Why a class is not usable, to follow its name in a message."""
        if fields not in self._usable_from and fields.class_name in self._ranker.catalog.classes:
            return "has another value or policy than its name says; delete it, and podrank will recreate it"
        if cause := self._failures.get(fields.class_name):
            return f"could not be created: {cause}"
        return NOT_READY

    def wake(self) -> None:
        self._changed.set()

    async def keep(self) -> None:
        """Run this only once the classes have been listed."""
        while True:
            self._changed.clear()
            self._failures = {each.fields.class_name: await self._create(each) for each in self.missing()}
            # Only the watch says that a class exists: after a 409, garbage collection may yet remove it.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), RETRY_SECONDS if self.missing() else None)

    async def _create(self, variant: Variant) -> str:
        """Returns the cause of a failure, which is logged once and not at every retry."""
        name = variant.fields.class_name
        try:
            await self._api.call("POST", PRIORITY_CLASSES.path, manifest(variant))
        except ClusterError as error:
            if error.status == 409:
                return ""
            if str(error) != self._failures.get(name):
                log.warning("managed_class_not_created", name=name, cause=str(error))
            return str(error)
        log.info("managed_class_created", name=name)
        return ""

    def _on_class(self, old: PriorityClass | None, new: PriorityClass | None) -> None:
        if old is not None and (new is None or new.uid != old.uid):
            del self._usable_from[fields_of(old)]
        if new is not None:
            self._usable_from.setdefault(fields_of(new), time.monotonic() + SETTLE_SECONDS)
        self.wake()

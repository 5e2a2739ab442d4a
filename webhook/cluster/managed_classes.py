"""Keeps the managed PriorityClasses in existence, and knows which classes a pod can safely be given.

Classes are named by their content, and their annotations follow their base, so replicas need no leader.
"""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import structlog

from webhook.cluster.errors import ClusterError
from webhook.cluster.paths import object_path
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
COPIED = "podrank.io/copied-annotations"
"""Lists what came from the base class, so that what the base loses can be removed."""

log = structlog.get_logger()


def manifest(variant: Variant) -> dict[str, object]:
    metadata: dict[str, object] = {
        "name": variant.fields.class_name,
        "labels": {"app.kubernetes.io/managed-by": "podrank"},
    }
    if annotations := annotation_changes(variant, None):
        metadata["annotations"] = annotations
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


def annotation_changes(variant: Variant, stored: PriorityClass | None) -> dict[str, str | None]:
    """A merge patch that gives a variant its base's annotations, and leaves those that others gave it."""
    wanted = dict(variant.owner.annotations if variant.owner else ())
    if wanted:
        wanted[COPIED] = ",".join(wanted)
    present = dict(stored.annotations if stored else ())
    copied = [*present[COPIED].split(","), COPIED] if COPIED in present else []
    return {key: wanted.get(key) for key in (*copied, *wanted) if present.get(key) != wanted.get(key)}


class ManagedClasses:
    """Creates the variants that the catalog needs, and follows which of them the API server knows."""

    def __init__(self, api: Api, ranker: Ranker, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._api = api
        self._ranker = ranker
        self._usable_from: dict[PrioritySpec, float] = {}
        self._failures: dict[str, str] = {}
        self._changed = asyncio.Event()
        ranker.store.priority_classes.subscribe(self._on_class)

    def usable(self, fields: PrioritySpec) -> bool:
        """By all three fields, so that a class which merely has the right name will not do."""
        return not fields.class_name or self._usable_from.get(fields, math.inf) <= self._clock()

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
            behind = [each for each in self._ranker.catalog.variants() if self._is_behind(each)]
            self._failures = {each.fields.class_name: await self._write(each) for each in behind}
            # Only the watch says that a class exists: after a 409, garbage collection may yet remove it.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), RETRY_SECONDS if behind else None)

    def _stored(self, variant: Variant) -> PriorityClass | None:
        stored = self._ranker.catalog.classes.get(variant.fields.class_name)
        return stored if stored and fields_of(stored) == variant.fields else None

    def _is_behind(self, variant: Variant) -> bool:
        stored = self._stored(variant)
        return stored is None or bool(annotation_changes(variant, stored))

    async def _write(self, variant: Variant) -> str:
        """Returns the cause of a failure, which is logged once and not at every retry."""
        name, stored = variant.fields.class_name, self._stored(variant)
        verb = "annotated" if stored else "created"
        try:
            if stored:
                change = {"metadata": {"annotations": annotation_changes(variant, stored)}}
                await self._api.merge_patch(object_path(PRIORITY_CLASSES, "", name), change)
            else:
                await self._api.create(PRIORITY_CLASSES.path, manifest(variant))
        except ClusterError as error:
            if error.status == 409:
                return ""
            if str(error) != self._failures.get(name):
                log.warning(f"managed_class_not_{verb}", name=name, cause=str(error))
            return str(error)
        log.info(f"managed_class_{verb}", name=name)
        return ""

    def _on_class(self, old: PriorityClass | None, new: PriorityClass | None) -> None:
        if old is not None and (new is None or new.uid != old.uid):
            del self._usable_from[fields_of(old)]
        if new is not None:
            self._usable_from.setdefault(fields_of(new), self._clock() + SETTLE_SECONDS)
        self.wake()

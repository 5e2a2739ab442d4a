"""Leader election on a Lease. Replicas never compare clocks: each times what it sees with its own."""

from __future__ import annotations

import asyncio
import contextlib
import math
import secrets
import socket
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec
import structlog

from webhook.cluster.errors import ClusterError
from webhook.cluster.paths import resource_path
from webhook.model.meta import Identity, Wire

if TYPE_CHECKING:
    from webhook.cluster.api import Api

RELEASE_SECONDS = 2.0
"""Within the time that a job gets to tidy up at exit."""

log = structlog.get_logger()


@dataclass(frozen=True)
class Timing:
    """A Lease's intervals, in seconds. They are those of Kubernetes' own controllers."""

    duration: int = 15
    """How long the others wait after the last renewal that they saw."""
    acting: float = 10
    """How long the holder acts after it began a renewal. Its last call must end within the difference."""
    retry: float = 2


class NotLeader(Exception):
    """This replica does not hold the Lease, so it may not write."""


class _Spec(Wire):
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    renew_time: str | None = None
    lease_transitions: int | None = None


class _Stored(Wire):
    metadata: Identity
    spec: _Spec = _Spec()


class Lease:
    """One replica's part in the election."""

    def __init__(
        self, api: Api, name: str, timing: Timing | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._api, self._name, self._timing, self._clock = api, name, timing or Timing(), clock
        self._namespace = ""
        self._contending = False
        self._acts_until = -math.inf
        self._seen, self._seen_at = _Spec(), -math.inf
        self._failure = ""
        self._writes = 0
        self._no_writes = asyncio.Event()
        self._no_writes.set()
        self._unanswered_until = -math.inf
        """Until when the API server may still carry out a write that we gave up on."""

    @property
    def held(self) -> bool:
        return self._clock() < self._acts_until

    @contextlib.asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        """Goes around one write, whose errors must pass through it. Raises `NotLeader` if it is not held."""
        if not self.held:
            raise NotLeader("this replica does not hold the Lease")
        self._writes += 1
        self._no_writes.clear()
        try:
            yield
        except BaseException as error:
            if not (isinstance(error, ClusterError) and 400 <= error.status < 500):
                self._unanswered_until = self._clock() + self._timing.duration - self._timing.acting
            raise
        finally:
            self._writes -= 1
            if not self._writes:
                self._no_writes.set()

    async def keep(self, wanted_in: Callable[[], str | None]) -> None:
        """Contends in the namespace that `wanted_in` gives. While it gives None, makes no calls."""
        try:
            while True:
                namespace = wanted_in()
                if namespace != self._namespace:
                    await self._release()
                if namespace is None:
                    await asyncio.sleep(self._timing.retry / 4)
                    continue
                if namespace != self._namespace:
                    self._namespace, self._seen = namespace, _Spec()
                self._contending = True
                await self._try_to_hold()
                until_lapse = self._lapses_at() - self._clock()
                await asyncio.sleep(
                    until_lapse if 0 < until_lapse < self._timing.retry else self._timing.retry
                )
        finally:
            await self._release()

    def _lapses_at(self) -> float:
        return self._seen_at + (self._seen.lease_duration_seconds or self._timing.duration)

    async def _try_to_hold(self) -> None:
        """A failure is logged once, and not at every retry."""
        was_held, failure = self.held, ""
        try:
            async with asyncio.timeout(self._timing.acting / 2):
                await self._contend()
        except TimeoutError:
            failure = "the API server did not answer in time"
        except ClusterError as error:
            # 409: another replica was quicker.
            failure = "" if error.status == 409 else str(error)
        if failure and failure != self._failure:
            log.warning("lease_failed", lease=self._title, cause=failure)
        self._failure = failure
        if self.held != was_held:
            log.info(
                "lease_acquired" if self.held else "lease_lost", lease=self._title, identity=self.identity
            )

    async def _contend(self) -> None:
        stored = await self._read()
        now = self._clock()
        # A Lease that someone deletes is still its last holder's until it would have lapsed.
        if stored is not None and stored.spec != self._seen:
            self._seen, self._seen_at = stored.spec, now
        holder = self._seen.holder_identity
        if holder and holder != self.identity:
            self._acts_until = -math.inf
            if now < self._lapses_at():
                return
        stamp = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self._timing.duration,
            "renewTime": stamp,
        }
        if holder != self.identity:
            transitions = (self._seen.lease_transitions or 0) + (stored is not None)
            spec |= {"acquireTime": stamp, "leaseTransitions": transitions}
        self._seen, self._seen_at = (await self._write(stored, spec)).spec, now
        self._acts_until = now + self._timing.acting

    async def _release(self) -> None:
        """Spares the next leader the wait. If this fails, or a write may be running, the Lease lapses."""
        self._acts_until = -math.inf
        if not self._contending:
            return
        self._contending = False
        with contextlib.suppress(ClusterError, TimeoutError):
            async with asyncio.timeout(RELEASE_SECONDS):
                await self._no_writes.wait()
                if self._clock() < self._unanswered_until:
                    return
                stored = await self._read()
                if stored is not None and stored.spec.holder_identity == self.identity:
                    await self._write(stored, {"holderIdentity": None})
                    log.info("lease_released", lease=self._title, identity=self.identity)

    async def _read(self) -> _Stored | None:
        body = await self._api.get_or_none(self._path(self._name))
        return None if body is None else msgspec.json.decode(body, type=_Stored)

    async def _write(self, over: _Stored | None, spec: dict[str, object]) -> _Stored:
        """Raises a 409 if the Lease is no longer `over`."""
        if over is None:
            metadata = {"name": self._name, "labels": {"app.kubernetes.io/managed-by": "podrank"}}
            reply = await self._api.create(self._path(), {"metadata": metadata, "spec": spec})
        else:
            patch = {"metadata": {"resourceVersion": over.metadata.resource_version}, "spec": spec}
            reply = await self._api.merge_patch(self._path(self._name), patch)
        return msgspec.json.decode(reply, type=_Stored)

    def _path(self, name: str = "") -> str:
        return resource_path("coordination.k8s.io/v1", "leases", self._namespace, name)

    @property
    def _title(self) -> str:
        return f"{self._namespace}/{self._name}"

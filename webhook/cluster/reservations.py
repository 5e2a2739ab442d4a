"""The API calls of Reservation preemption. None is made on an object that changed after it was judged."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING
from urllib.parse import quote

import msgspec

from webhook.cluster.errors import ClusterError
from webhook.cluster.nesting import decode_any_depth
from webhook.model.errors import Unreadable
from webhook.model.kinds import PODS, RESERVATIONS, Header
from webhook.model.meta import Wire
from webhook.model.pod import Pod
from webhook.model.reservation import PLAN_ANNOTATION, Reservation
from webhook.preemption.reservations.moves import CLOSED, Delete, Mark, Note

if TYPE_CHECKING:
    from webhook.cluster.api import Api

CALL_SECONDS = 4
"""Less than the 5 s between a leader's last act and the earliest that another can take the Lease."""


class Outdated(Exception):
    """The move rests on something that is no longer so. The next pass will know better."""


class _List(Wire):
    items: list[msgspec.Raw] | None = None


_decode_list = msgspec.json.Decoder(_List).decode


class ReservationWriter:
    def __init__(self, api: Api, objection: Callable[[], str | None]) -> None:
        """`objection` is asked just before each write, and says why there must be none."""
        self._api, self._objection = api, objection

    async def confirm(self, reservation: Reservation) -> str:
        """Returns the resource version at which the API server has it just as the cache did."""
        body = await self._find(RESERVATIONS.path, reservation.name)
        try:
            if body is not None and RESERVATIONS.read(body) == reservation:
                return msgspec.json.decode(body, type=Header).metadata.resource_version
        except Unreadable:
            pass
        raise Outdated(f"{reservation.ref} has changed")

    async def note(self, move: Note) -> None:
        await self._patch(move.subject, {"annotations": {PLAN_ANNOTATION: move.record.encode()}}, {})

    async def mark(self, move: Mark) -> None:
        if move.preemptor is not None:
            await self.confirm(move.preemptor)
        spec = {"unschedulable": True if move.labels[CLOSED] else None} if CLOSED in move.labels else {}
        await self._patch(move.subject, {"labels": move.labels}, spec)

    async def evict(self, pod: Pod, dry_run: bool = False) -> bool:
        """False if it is leaving or gone already. A budget's refusal is a 429."""
        current = await self._find_pod(pod.namespace, pod.name)
        if current is None or current.uid != pod.uid or current.terminating:
            return False
        if current != pod:
            raise Outdated(f"{pod.ref} has changed")
        options = {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] if dry_run else []}
        metadata = {"name": pod.name, "namespace": pod.namespace}
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": metadata,
            "deleteOptions": options,
        }
        try:
            await self._write("POST", f"{_pods(pod.namespace)}/{quote(pod.name, safe='')}/eviction", eviction)
        except ClusterError as error:
            if error.status == 404:
                return False
            raise
        return True

    async def delete(self, move: Delete) -> None:
        victim = move.subject
        # An owner that the cache lacks may have left, or may not have reached the cache yet.
        for owner in victim.owners:
            pod = await self._find_pod(owner.namespace or "default", owner.name)
            if pod is not None and victim.is_owned_by(pod) and not pod.finished:
                raise Outdated(f"{pod.ref} still owns {victim.ref}")
        await self.confirm(move.preemptor)
        preconditions = {"uid": victim.uid, "resourceVersion": await self.confirm(victim)}
        await self._write("DELETE", _path(victim), {"preconditions": preconditions})

    async def _patch(self, subject: Reservation, metadata: dict[str, object], spec: object) -> None:
        identity = {"uid": subject.uid, "resourceVersion": await self.confirm(subject)}
        patch = {"metadata": identity | metadata, "spec": spec}
        await self._write("PATCH", _path(subject), patch, "application/merge-patch+json")

    async def _write(
        self, method: str, path: str, body: object, content_type: str = "application/json"
    ) -> None:
        if objection := self._objection():
            raise Outdated(objection)
        try:
            # The server is given the limit too, or it would carry on with a call that we have given up on.
            await self._api.call(
                method, path, body, {"timeout": f"{CALL_SECONDS}s"}, content_type, CALL_SECONDS
            )
        except ClusterError as error:
            if error.status == 409:
                raise Outdated(str(error)) from error
            raise

    async def _find_pod(self, namespace: str, name: str) -> Pod | None:
        body = await self._find(_pods(namespace), name)
        try:
            return None if body is None else PODS.read(body)
        except Unreadable:
            raise Outdated(f"Pod {namespace}/{name} cannot be read") from None

    async def _find(self, collection: str, name: str) -> msgspec.Raw | None:
        """A list of one, which needs no right beyond those of the watches."""
        # The selector's own separators: an owner's name is whatever a status says.
        escaped = name.translate({ord(each): f"\\{each}" for each in "\\,="})
        query = {"fieldSelector": f"metadata.name={escaped}"}
        reply = await self._api.call("GET", collection, query=query, seconds=CALL_SECONDS)
        return next(iter(decode_any_depth(_decode_list, reply).items or ()), None)


def _path(reservation: Reservation) -> str:
    return f"{RESERVATIONS.path}/{quote(reservation.name, safe='')}"


def _pods(namespace: str) -> str:
    return f"/api/v1/namespaces/{quote(namespace, safe='')}/pods"

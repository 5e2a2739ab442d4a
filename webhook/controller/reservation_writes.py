"""The writes of Reservation preemption. None is made on an object that changed after it was judged."""

from typing import Any

import msgspec

from webhook.cluster.paths import object_path
from webhook.controller.client import Client, Outdated, read
from webhook.model.kinds import NODES, RESERVATIONS
from webhook.model.node import HELD_TAINT
from webhook.model.reservation import PLAN_ANNOTATION, Reservation
from webhook.preemption import CLOSED, Hold, Label, RecordPlan


async def confirm(client: Client, reservation: Reservation) -> Any:
    """Returns the object, if the API server has it just as the cache did."""
    for body in await client.listed(RESERVATIONS, name=reservation.name):
        if await read(RESERVATIONS, bytes(body)) == reservation:
            return msgspec.json.decode(body)
    raise Outdated(f"{reservation.ref} has changed")


async def record_plan(client: Client, action: RecordPlan) -> None:
    """A new plan takes the last one's toleration off, so that adding it can wake the scheduler again."""
    record, live = action.record, await confirm(client, action.subject)
    others = _others_tolerations(live)
    anew = record and not record.ended and others != _tolerations(live)
    spec = {"template": {"spec": {"tolerations": others or None}}} if anew else {}
    await _patch(client, live, {"annotations": {PLAN_ANNOTATION: record and record.encode()}}, spec)


async def tolerate(client: Client, reservation: Reservation) -> None:
    live = await confirm(client, reservation)
    tolerations = [*_others_tolerations(live), msgspec.to_builtins(reservation.own_toleration)]
    await _patch(client, live, {}, {"template": {"spec": {"tolerations": tolerations}}})


async def label(client: Client, action: Label) -> None:
    labels = action.labels
    spec = {"unschedulable": True if labels[CLOSED] else None} if CLOSED in labels else {}
    await _patch(client, await confirm(client, action.subject), {"labels": labels}, spec)


async def delete(client: Client, victim: Reservation) -> None:
    # An owner that the cache lacks may have left, or may not have reached the cache yet.
    for owner in victim.owners:
        pod = await client.live_pod(owner.namespace or "default", owner.name) if owner.name else None
        if pod is not None and victim.is_owned_by(pod) and not pod.finished:
            raise Outdated(f"{pod.ref} still owns {victim.ref}")
    preconditions = _identity(await confirm(client, victim))
    async with client.writing() as api:
        await api.delete(object_path(RESERVATIONS, name=victim.name), {"preconditions": preconditions})


async def hold(client: Client, action: Hold) -> None:
    path = object_path(NODES, name=action.node)
    if (body := await client.get(path)) is None:
        raise Outdated(f"Node {action.node} has gone")
    node = msgspec.json.decode(body)
    taints = [each for each in node["spec"].get("taints") or () if each["key"] != HELD_TAINT]
    if action.holder is not None:
        taints.append({"key": HELD_TAINT, "value": action.holder, "effect": "NoSchedule"})
    async with client.writing() as api:
        await api.merge_patch(path, {"metadata": _identity(node), "spec": {"taints": taints or None}})


def _tolerations(live: Any) -> list[Any]:
    return live["spec"]["template"]["spec"].get("tolerations") or []


def _others_tolerations(live: Any) -> list[Any]:
    return [each for each in _tolerations(live) if each.get("key") != HELD_TAINT]


def _identity(live: Any) -> dict[str, object]:
    return {key: live["metadata"][key] for key in ("uid", "resourceVersion")}


async def _patch(client: Client, live: Any, metadata: dict[str, object], spec: object) -> None:
    async with client.writing() as api:
        path = object_path(RESERVATIONS, name=live["metadata"]["name"])
        await api.merge_patch(path, {"metadata": _identity(live) | metadata, "spec": spec})

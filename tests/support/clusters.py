"""Preemption without a control plane: a `Cache` filled from manifests, asked at a fixed time."""

import json
from datetime import UTC, datetime

import msgspec

from sandbox import objects
from webhook.cluster.listing import put_object
from webhook.model.kinds import kind_of
from webhook.model.store import Store
from webhook.policy.schema import Policy
from webhook.preemption import Cache, finish, judge, plan
from webhook.server.decide.queries import plan_reply

NOW = datetime(2026, 1, 1, tzinfo=UTC).timestamp()

MAY_PREEMPT = {"scheduling.koordinator.sh/preemption-policy": "PreemptLowerPriority"}
CAN_PREEMPT = {"scheduling.koordinator.sh/can-preempt": "true"}
MARKED = {"podrank.io/preemptible": "true"}
PROTECTED = {"podrank.io/preemptible": "false"}
TOO_LITTLE_ROOM = "0/1 nodes are available: 1 Insufficient cpu."


def ago(seconds):
    return objects.timestamp(datetime.fromtimestamp(NOW - seconds, UTC))


def with_metadata(manifest, **metadata):
    return manifest | {"metadata": manifest["metadata"] | metadata}


def terminating(manifest):
    return with_metadata(manifest, deletionTimestamp=ago(1))


def _stored(manifest, age):
    """The UID is the name, so names must differ across namespaces too."""
    return with_metadata(manifest, uid=manifest["metadata"]["name"], creationTimestamp=ago(age))


def _pod(name, namespace, **options):
    """One that names a Volcano PodGroup is Volcano's, unless it says otherwise."""
    if "scheduling.k8s.io/group-name" in (options.get("annotations") or {}):
        options.setdefault("schedulerName", "volcano")
    return objects.pod(name, namespace, **options)


def running(name, priority=1, node="n1", *, namespace="default", age=3600, ready=True, cpu=1, **options):
    """A priority of 0 with no class is a pod from before podrank, which gets today's rank."""
    status = objects.running_status(ready=ready, since=ago(age)) | options.pop("status", {})
    pod = _pod(name, namespace, node=node, priority=priority, cpu=cpu, status=status, **options)
    return _stored(pod, age)


def waiting(name="preemptor", priority=100, *, namespace="default", labels=None, cpu=1, **options):
    """A pod with no node, labelled so that it may preempt."""
    labels = MAY_PREEMPT | (labels or {})
    return _stored(_pod(name, namespace, priority=priority, labels=labels, cpu=cpu, **options), 1)


def held(name, priority=1, node="n1", *, cpu=1, labels=MARKED, pods=(), age=3600, **options):
    """An Available Reservation in use by `pods`. It welcomes those labelled `reservation: <name>`."""
    status = objects.available_status(node, {"cpu": str(cpu)}, pods)
    reservation = objects.reservation(
        name, labels=labels, priority=priority, cpu=cpu, status=status, **options
    )
    return _stored(reservation, age)


def wanted(name="preemptor", priority=100, *, cpu=1, labels=CAN_PREEMPT, **options):
    """A Reservation that the scheduler could not place."""
    conditions = [
        {"type": "Scheduled", "status": "False", "reason": "Unschedulable", "message": TOO_LITTLE_ROOM}
    ]
    status = {"phase": "Pending", "conditions": conditions}
    reservation = objects.reservation(
        name, labels=labels, priority=priority, cpu=cpu, status=status, **options
    )
    return _stored(reservation, 1)


def budget(name, allowed, *, desired=0, namespace="default", selector=None, **spec):
    """Covers the pods labelled `app: <name>`."""
    status = {"disruptionsAllowed": allowed, "desiredHealthy": desired}
    pdb = objects.pdb(
        name, namespace, selector={"app": name} if selector is None else selector, status=status
    )
    return pdb | {"spec": pdb["spec"] | spec}


def _kind(manifest):
    return kind_of(manifest["apiVersion"], manifest["kind"])


def _key(manifest):
    return manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"]


def read(manifest):
    """Its record. Raises `Unreadable`."""
    return _kind(manifest).read(json.dumps(manifest).encode())


def put(cluster, *manifests):
    """Creates or updates, as a watch would."""
    for manifest in manifests:
        put_object(_kind(manifest), cluster.store.table(_kind(manifest)), json.dumps(manifest).encode())
    return cluster


def drop(cluster, *manifests):
    for manifest in manifests:
        cluster.store.table(_kind(manifest)).drop(_key(manifest))
    return cluster


def cluster_of(*manifests, policy=None, preempt_for=()):
    """The namespace `default` has opted in, unless `manifests` say otherwise."""
    cluster = Cache(Store(), msgspec.convert(policy or {}, Policy), preempt_for=preempt_for)
    return put(cluster, objects.namespace("default"), *manifests)


def subject(cluster, manifest):
    """The cluster's object of that name, or else the manifest's own record."""
    namespace, name = _key(manifest)
    return cluster.store.table(_kind(manifest)).get(name, namespace) or read(manifest)


def verdicts(cluster, preemptor, *victims, at=NOW):
    """Each victim's reason and message."""
    found = finish(judge(subject(cluster, preemptor), [subject(cluster, v) for v in victims], cluster, at))
    return [(str(verdict.reason), found.explain(verdict)) for verdict in found.verdicts]


def reasons(cluster, preemptor, *victims, at=NOW):
    return [reason for reason, _ in verdicts(cluster, preemptor, *victims, at=at)]


def plan_for(cluster, preemptor, at=NOW):
    return finish(plan(subject(cluster, preemptor), cluster, at))


def placements(found):
    """A plan as `{preemptor: (node, [victims])}` by name, or None if it is not feasible."""
    by_name = {
        each.preemptor.name: (each.node, [victim.name for victim in each.victims])
        for each in plan_reply(found).placements
    }
    return by_name if found.feasible else None

"""Manifests, with names for the fields that the rules read. Quantities are whole numbers."""

from collections import Counter
from datetime import datetime

DUE_WITHIN, OVERDUE_AFTER = 120, 30


def dig(value, *path, default=None):
    for key in path:
        value = (value or {}).get(key)
    return default if value is None else value


def amounts(quantities):
    return Counter({name: int(amount) for name, amount in quantities.items()})


def _seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


class Object:
    """Any manifest. Two are equal only if they are the same one."""

    def __init__(self, manifest, now):
        self.manifest, self.kind, metadata = manifest, manifest["kind"], manifest["metadata"]
        self.name, self.namespace = metadata["name"], metadata.get("namespace", "")
        self.labels, self.annotations = metadata.get("labels", {}), metadata.get("annotations", {})
        self.spec, self.status = manifest.get("spec", {}), manifest.get("status", {})
        self.terminating = "deletionTimestamp" in metadata
        self.due = self.terminating and (
            -OVERDUE_AFTER <= _seconds(metadata["deletionTimestamp"]) - now <= DUE_WITHIN
        )
        self.stuck = self.terminating and now - _seconds(metadata["deletionTimestamp"]) > OVERDUE_AFTER
        since = self.status.get("startTime") or metadata.get("creationTimestamp")
        self.age = now - _seconds(since) if since else 0

    def __repr__(self):
        return self.name


class Pod(Object):
    """A pod of one container."""

    def __init__(self, manifest, now):
        super().__init__(manifest, now)
        self.node = self.spec.get("nodeName", "")
        self.ready = ("Ready", "True") in (
            (c["type"], c["status"]) for c in self.status.get("conditions", ())
        )
        self.read_pod_spec()

    def read_pod_spec(self):
        (container,) = self.spec["containers"]
        self.priority = self.spec.get("priority")
        self.requests = amounts(dig(container, "resources", "requests", default={}))
        self.ports = container.get("ports", [])
        self.volumes = self.spec.get("volumes", [])


class Reservation(Pod):
    """`spec` is its template's, so that filters take it for a pod. `terms` is its own."""

    def __init__(self, manifest, now):
        Object.__init__(self, manifest, now)
        self.terms, self.spec = self.spec, self.spec["template"]["spec"]
        self.node = self.status.get("nodeName", "")
        self.expired = self.age > int(self.terms["ttl"].removesuffix("s"))
        self.owners = []
        self.read_pod_spec()


class Cluster:
    """One moment of a cluster, and the policy file that applies to it."""

    def __init__(self, manifests, now, policy=None):
        self.policy = policy or {}
        classes = {"Pod": Pod, "Reservation": Reservation}
        self._objects = {}
        for manifest in manifests:
            each = classes.get(manifest["kind"], Object)(manifest, now)
            self._objects.setdefault(each.kind, {})[each.namespace, each.name] = each
        self.nodes, self.pods, self.reservations = map(self.all, ("Node", "Pod", "Reservation"))
        self.running = {pod: self.get("Node", pod.node) for pod in self.pods if pod.node}
        for reservation in self.reservations:
            owners = reservation.status.get("currentOwners", ())
            reservation.owners = [self.get("Pod", owner["name"], owner["namespace"]) for owner in owners]

    def all(self, kind):
        return list(self._objects.get(kind, {}).values())

    def get(self, kind, name, namespace=""):
        return self._objects.get(kind, {}).get((namespace, name))

    def named(self, reference):
        """The object behind a reference in a plan."""
        return self.get(reference["kind"], reference["name"], reference.get("namespace", ""))

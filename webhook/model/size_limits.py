"""How much of one object, and of one namespace's large objects, podrank keeps in memory.

The API server accepts 1.5 MiB, and a record can take ten times its JSON. A size here is that of the record as
JSON, so what podrank does not read, such as annotations and environment variables, costs nothing.
"""

import msgspec
from msgspec.structs import replace

from webhook.model.constraint_limits import BEYOND_LIMITS
from webhook.model.meta import NO_LABELS, Key
from webhook.model.pod import Pod
from webhook.model.quantity import Resources

ORDINARY_BYTES = 4 * 2**10
"""A pod with thirty labels, a spread and an anti-affinity is below this. Only a quota limits their number."""
LARGEST_BYTES = 64 * 2**10
NAMESPACE_BYTES = 2 * 2**20
"""What the objects of one kind and namespace may have together, beyond the ordinary size of each."""
KEPT_RESOURCES = 16


def size_of(part: object) -> int:
    return len(msgspec.json.encode(part))


class Allowance:
    """What each namespace has used of NAMESPACE_BYTES, for one kind. First come, first served."""

    def __init__(self) -> None:
        self._charges: dict[Key, int] = {}
        self._used: dict[str, int] = {}

    def charge(self, key: Key, record: object) -> str:
        """Replaces the object's earlier charge. Returns why it does not fit, or nothing if it does."""
        self.release(key)
        size, namespace = size_of(record), key[0]
        if size <= ORDINARY_BYTES:
            return ""
        if size > LARGEST_BYTES:
            return f"the fields that podrank reads take over {LARGEST_BYTES // 2**10} KiB"
        used = self._used.get(namespace, 0) + size - ORDINARY_BYTES
        if used > NAMESPACE_BYTES:
            return (
                f"the fields that podrank reads take over {ORDINARY_BYTES // 2**10} KiB, and the namespace "
                f"has used the {NAMESPACE_BYTES // 2**20} MiB that it has for such objects"
            )
        self._charges[key], self._used[namespace] = size - ORDINARY_BYTES, used
        return ""

    def release(self, key: Key) -> None:
        if charged := self._charges.pop(key, 0):
            self._used[key[0]] -= charged
            if not self._used[key[0]]:
                del self._used[key[0]]


def trim_pod(pod: Pod, why: str) -> Pod:
    """Loses its largest parts, and with them any plan of its own.

    It keeps its rank, protection and requests, so size neither shields a pod nor closes its node to others.
    """
    smaller = {
        "labels": NO_LABELS,
        "anti_affinity": (),
        "ports": (),
        "volumes": None,
        "device_claims": (),
        "controller": None,
        "membership": None,
        "recorded_plan": None,
        "requests": _main_requests(pod.requests),
    }
    pod = replace(pod, placement=BEYOND_LIMITS, over_limit=why)
    sizes = {name: size_of(getattr(pod, name)) for name in smaller}
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if size_of(pod) <= ORDINARY_BYTES:
            break
        pod = replace(pod, **{name: smaller[name]})
    return pod


def _main_requests(requests: Resources) -> Resources:
    """Kubernetes' own resources first, then the shortest names, which real devices have."""
    names = sorted(requests, key=lambda name: ("/" in name or name.startswith("hugepages-"), len(name)))
    return {name: requests[name] for name in names[:KEPT_RESOURCES]}

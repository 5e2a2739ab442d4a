"""PriorityClasses."""

import re

from webhook.model.meta import Int32, Key, Metadata, Record, Wire
from webhook.model.names import PREEMPT, PreemptionPolicy

_OWNERSHIP = re.compile(
    r"([^/]*\.)?(kubectl\.kubernetes\.io|config\.kubernetes\.io|config\.k8s\.io|helm\.sh|argoproj\.io"
    r"|fluxcd\.io|k14s\.io|cattle\.io|configmanagement\.gke\.io|configsync\.gke\.io)/"
)
"""By these annotations a deployment tool knows its own objects. On a variant, they would get it pruned."""


class PriorityClassJson(Wire):
    metadata: Metadata[dict[str, str]]
    value: Int32 = 0
    preemption_policy: PreemptionPolicy | None = None
    global_default: bool | None = None


class PriorityClass(Record):
    """A PriorityClass, with the annotations that its variants must carry too."""

    name: str
    value: int
    preemption_policy: PreemptionPolicy = PREEMPT
    global_default: bool = False
    uid: str = ""
    annotations: tuple[tuple[str, str], ...] = ()

    @property
    def key(self) -> Key:
        return ("", self.name)


SYSTEM_CLASSES = (
    PriorityClass("system-cluster-critical", 2_000_000_000),
    PriorityClass("system-node-critical", 2_000_001_000),
)
"""Every cluster has these, though a file need not."""


def read_priority_class(body: PriorityClassJson) -> PriorityClass:
    annotations = body.metadata.annotations or {}
    return PriorityClass(
        body.metadata.name,
        body.value,
        body.preemption_policy or PREEMPT,
        bool(body.global_default),
        body.metadata.uid,
        tuple(sorted(each for each in annotations.items() if not _OWNERSHIP.match(each[0]))),
    )

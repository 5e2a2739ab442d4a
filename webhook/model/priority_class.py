"""PriorityClasses."""

from webhook.model.meta import Int32, Key, Metadata, NoAnnotations, Record, Wire
from webhook.model.names import PREEMPT, PreemptionPolicy


class PriorityClassJson(Wire):
    metadata: Metadata[NoAnnotations]
    value: Int32 = 0
    preemption_policy: PreemptionPolicy | None = None
    global_default: bool | None = None


class PriorityClass(Record):
    name: str
    value: int
    preemption_policy: PreemptionPolicy = PREEMPT
    global_default: bool = False
    uid: str = ""

    @property
    def key(self) -> Key:
        return ("", self.name)


SYSTEM_CLASSES = (
    PriorityClass("system-cluster-critical", 2_000_000_000),
    PriorityClass("system-node-critical", 2_000_001_000),
)
"""Every cluster has these, though a file need not."""


def read_priority_class(body: PriorityClassJson) -> PriorityClass:
    return PriorityClass(
        body.metadata.name,
        body.value,
        body.preemption_policy or PREEMPT,
        bool(body.global_default),
        body.metadata.uid,
    )

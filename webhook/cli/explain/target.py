"""What `explain` is asked about, as kubectl spells it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from webhook.cli.history import Preemption
from webhook.cli.terminal import fail
from webhook.model.kinds import POD_GROUPS
from webhook.model.meta import Ref
from webhook.model.pod import Pod
from webhook.model.store import Store, Table
from webhook.preview.workloads import owner_of

_SUBJECTS = {"Pod": "po", "Reservation": "rsv", "PodGroup": "pg"}
_WORKLOADS = {
    "Deployment": "deploy",
    "StatefulSet": "sts",
    "DaemonSet": "ds",
    "ReplicaSet": "rs",
    "ReplicationController": "rc",
    "Job": "job",
    "CronJob": "cj",
}
_KINDS = {
    spelling: kind
    for kind, short in (_SUBJECTS | _WORKLOADS).items()
    for spelling in (kind.lower(), f"{kind.lower()}s", short)
}
_MAKES = {"Deployment": "ReplicaSet", "CronJob": "Job"}
"""Each names what it makes after itself, with one more word."""


class Target(NamedTuple):
    """An object's name. Its kind is as typed if podrank does not know it: any kind may control pods."""

    kind: str
    api_group: str
    namespace: str | None
    name: str

    @property
    def is_workload(self) -> bool:
        return self.kind not in _SUBJECTS

    @property
    def api_version(self) -> str:
        versions = (each.api_version for each in POD_GROUPS)
        return next((each for each in versions if each.startswith(f"{self.api_group}/")), self.api_group)

    def controls(self, pod: Pod) -> bool:
        owner = pod.controller
        return owner is not None and (self._is(owner.kind, owner.name) or self._is(*owner_of(pod)))

    def lost(self, preemption: Preemption) -> bool:
        """Whether the victim was this, or one of its pods."""
        if not self.is_workload:
            return self._is(preemption.victim.kind, preemption.victim.name)
        kind, _, name = (preemption.workload or "").partition("/")
        return self._is(kind, name) or (kind, name.rpartition("-")[0]) == (_MAKES.get(self.kind), self.name)

    def namespaces(self, store: Store, preemptions: Sequence[Preemption]) -> list[str]:
        """Where there is, or lately was, an object of this name."""
        homes = {each.victim.namespace for each in preemptions if self.lost(each)}
        if self.is_workload:
            homes |= {pod.namespace for pod in store.pods if self.controls(pod)}
        else:
            of_kind: dict[str, Sequence[Table[Any]]] = {"Pod": [store.pods], "PodGroup": store.group_tables}
            tables = of_kind.get(self.kind, ())
            homes |= {where for table in tables for where, name in table.all_keys() if name == self.name}
        return sorted(homes)

    def ref(self, namespace: str) -> Ref:
        return Ref(self.kind, namespace, self.name)

    def _is(self, kind: str, name: str) -> bool:
        return name == self.name and self.kind.lower() in (kind.lower(), f"{kind.lower()}s")


def parse_target(*words: str) -> Target:
    """KIND/NAME, KIND NAME or KIND/NAMESPACE/NAME. The kind may carry its API group."""
    resource, *path = "/".join(words).split("/")
    spelling, _, group = resource.lower().partition(".")
    if len(path) not in ((1,) if words[1:] else (1, 2)) or not all((spelling, *path)):
        fail(f"{' '.join(words)} is not KIND/NAME or KIND NAME, as in pod/web-0 or deployment web")
    return Target(_KINDS.get(spelling, spelling), group, path[0] if len(path) == 2 else None, path[-1])

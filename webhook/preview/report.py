"""The result of a preview, which is also its JSON form."""

from enum import StrEnum

from webhook.model.meta import Wire
from webhook.model.names import PREEMPT, PreemptionPolicy


class Effect(StrEnum):
    """The most dangerous first."""

    VICTIM = "PossibleVictim"
    REFUSED = "Refused"
    PREEMPTOR = "NewPreemptor"
    LOSES_PREEMPTION = "LosesPreemption"
    LOWERED = "Lowered"
    RAISED = "Raised"
    GAINS_PREEMPTION = "GainsPreemption"


class Rank(Wire):
    priority_class_name: str
    priority: int
    preemption_policy: PreemptionPolicy

    @property
    def preempts(self) -> bool:
        return self.preemption_policy == PREEMPT


class Risk(Wire):
    """How a workload becomes a possible victim of pods that could not evict it before."""

    pods: int
    """Those with a node. A stock scheduler may take them all."""
    preemptors: tuple[str, ...]
    """The first few, the highest first."""
    preemptor_count: int
    until_restarted: bool
    """Its own replacements will rank high enough."""
    unguarded: int
    """How many of the pods podrank's extender would let go."""
    guards: tuple[str, ...]
    """Why the extender would keep the rest."""


class Change(Wire):
    namespace: str
    kind: str
    name: str
    pods: tuple[str, ...]
    effects: tuple[Effect, ...]
    before: Rank
    after: Rank | None
    """None if its next pod would be refused."""
    reason: str
    warnings: tuple[str, ...]
    risk: Risk | None
    new_victims: int
    """Running pods that it could evict afterwards, and cannot today."""
    victims_today: int


class Conflict(Wire):
    kind: str
    name: str
    message: str


class Level(Wire):
    """What the pods at one priority request, in thousandths, by resource."""

    priority: int | None
    """None for pods that would be refused."""
    preempts: bool
    before: dict[str, int]
    after: dict[str, int]


class Report(Wire):
    opting_in: tuple[str, ...]
    pods: int
    workloads: int
    changes: tuple[Change, ...]
    conflicts: tuple[Conflict, ...]
    notes: tuple[str, ...]
    levels: tuple[Level, ...]

"""The result of a preview, which is also its JSON form."""

from enum import StrEnum

from webhook.model.meta import Wire
from webhook.model.names import PREEMPT, PreemptionPolicy

OTHER_POLICY = "AdmissionPolicy"
"""The kind of conflict in which another policy refuses a managed class."""


class Effect(StrEnum):
    """The most dangerous first."""

    VICTIM = "PossibleVictim"
    REFUSED = "Refused"
    PREEMPTOR = "NewPreemptor"
    LOSES_PREEMPTION = "LosesPreemption"
    INVERTED = "Inverted"
    LOSES_ROOM = "LosesRoomOnRestart"
    LOWERED = "Lowered"
    RAISED = "Raised"
    GAINS_PREEMPTION = "GainsPreemption"


class Rank(Wire):
    """A pod's three stored fields."""

    priority_class_name: str
    priority: int
    preemption_policy: PreemptionPolicy
    through_podrank: bool = False
    """It is stored as Never, and podrank preempts for it."""

    @property
    def preempts(self) -> bool:
        return self.preemption_policy == PREEMPT or self.through_podrank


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
    """How many of the pods the guards would let go."""
    guards: tuple[str, ...]
    """Why they would keep the rest."""
    exposed: int
    """How many can really be evicted: all of them, if the guards do not bind one of the preemptors."""


class Change(Wire):
    """What happens to one workload."""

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
    victims_lost: int
    """Running pods that are low enough for it to evict today, and not afterwards."""
    inverted_by: str
    """A workload that it outranks today and not afterwards."""
    jumped_by: str
    """A workload whose waiting pods would newly take its room when it restarts."""

    @property
    def misses_preemption(self) -> bool:
        """A pod of priority 0 with nothing below it loses only a word."""
        return Effect.LOSES_PREEMPTION in self.effects and (self.victims_lost > 0 or self.before.priority > 0)


class Conflict(Wire):
    """An object that would work against the policy."""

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


class Swap(Wire, order=True):
    """A pod in `namespace` that names `original` would be stored with the class `managed`."""

    namespace: str
    original: str
    managed: str


class Report(Wire):
    """A whole preview."""

    opting_in: tuple[str, ...]
    preempt_for: tuple[str, ...]
    pods: int
    workloads: int
    changes: tuple[Change, ...]
    conflicts: tuple[Conflict, ...]
    notes: tuple[str, ...]
    levels: tuple[Level, ...]
    swaps: tuple[Swap, ...]
    """Those that no pod has been through yet."""

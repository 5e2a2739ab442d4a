"""The policy file's shape and defaults."""

from typing import Annotated, Literal, dataclass_transform

import msgspec
from msgspec import Meta

from webhook.model.names import HIGHEST_USER_PRIORITY, INT32_MAX, INT32_MIN

DEFAULT_TIERS = {"koord-prod": 9500, "koord-mid": 7500, "koord-batch": 5500, "koord-free": 3500}
"""Koordinator's default for each of its four bands."""

Priority = Annotated[int, Meta(ge=INT32_MIN, le=INT32_MAX)]
TierValue = Annotated[int, Meta(ge=INT32_MIN, le=HIGHEST_USER_PRIORITY)]
Duration = Annotated[str, Meta(description="A Go duration, such as 90s, 10m or 1h30m.")]


@dataclass_transform(frozen_default=True)
class Section(msgspec.Struct, rename="camel", frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class PrioritySection(Section):
    """The priority transformer."""

    enabled: bool = True
    tiers: Annotated[
        dict[str, TierValue], Meta(description="Changes or adds to the four default tiers.")
    ] = {}


class PreemptionPolicySection(Section):
    """The preemption policy transformer."""

    enabled: bool = True
    default: Literal["Never", "PreemptLowerPriority", "Keep"] = "Never"


class JobsSection(Section):
    """With enablePreemptable off, the pods' own priorities decide instead of their jobs'."""

    enable_preemptable: bool = True


class VictimsSection(Section):
    """What guards a pod against preemption."""

    disruption_budgets: Literal["Strict", "Prefer"] = "Strict"
    gangs: Literal["Surplus", "Ignore"] = "Surplus"
    min_runtime: Duration = "0s"
    override_priority: Priority = 2_000_000_000


class ReservationsSection(Section):
    """Preemption of Koordinator Reservations."""

    require_mark: bool = True
    pods_may_preempt: bool = False
    action: Literal["Report", "Label", "Evict"] = "Report"


class Expression(Section):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class NamespaceSelector(Section):
    """Empty, it matches every opted-in namespace."""

    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()


class Rule(Section):
    """Defaults and limits for some namespaces. An omitted key sets no limit."""

    name: str = ""
    namespace_selector: NamespaceSelector = NamespaceSelector()
    default_class: str | None = None
    allowed_classes: frozenset[str] | None = None
    max_priority: Priority | None = None
    on_excess: Literal["Deny", "Lower"] = "Deny"
    allow_preemption: bool = True
    allow_protection: bool = True
    min_runtime: Duration | None = None


class Policy(Section):
    """podrank's policy file."""

    mode: Literal["Enforce", "Audit"] = "Enforce"
    priority: PrioritySection = PrioritySection()
    preemption_policy: PreemptionPolicySection = PreemptionPolicySection()
    jobs: JobsSection = JobsSection()
    victims: VictimsSection = VictimsSection()
    reservations: ReservationsSection = ReservationsSection()
    rules: Annotated[tuple[Rule, ...], Meta(description="The first that matches a namespace applies.")] = ()

    @property
    def tiers(self) -> dict[str, int]:
        return DEFAULT_TIERS | self.priority.tiers

    @property
    def audits(self) -> bool:
        return self.mode == "Audit"

"""The policy file's shape and defaults."""

from typing import Annotated, Any, Literal, dataclass_transform

import msgspec
from msgspec import Meta

from webhook.model.names import HIGHEST_USER_PRIORITY, INT32_MAX, INT32_MIN

DEFAULT_TIERS = {"koord-prod": 9500, "koord-mid": 7500, "koord-batch": 5500, "koord-free": 3500}
"""Koordinator's default for each of its four bands."""

Priority = Annotated[int, Meta(ge=INT32_MIN, le=INT32_MAX)]
TierValue = Annotated[int, Meta(ge=INT32_MIN, le=HIGHEST_USER_PRIORITY)]
DURATION = Meta(description="A Go duration, such as 90s, 10m or 1h30m.")
Duration = Annotated[str, DURATION]
DefaultPolicy = Literal["Never", "PreemptLowerPriority", "Keep"]
BudgetMode = Literal["Strict", "Prefer"]
GangMode = Literal["Whole", "Surplus", "Ignore"]


def _about(description: str) -> Meta:
    """What an editor shows beside the key."""
    return Meta(description=description)


@dataclass_transform(frozen_default=True)
class Section(msgspec.Struct, rename="camel", frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A part of the policy file."""


class PrioritySection(Section):
    """The priority transformer."""

    enabled: bool = True
    tiers: Annotated[dict[str, TierValue], _about("Changes or adds to the four default tiers.")] = {}


class PreemptionPolicySection(Section):
    """The preemption policy transformer."""

    enabled: bool = True
    default: Annotated[DefaultPolicy, _about("For a pod with no preemption-policy label.")] = "Never"
    preempting: Annotated[frozenset[str], _about("Classes and tiers that may preempt without a label.")] = (
        frozenset()
    )


class JobsSection(Section):
    """With enablePreemptable off, the pods' own priorities decide instead of their jobs'."""

    enable_preemptable: bool = True


class VictimsSection(Section):
    """What guards a pod against preemption."""

    disruption_budgets: Annotated[BudgetMode, _about("Strict never breaks a PodDisruptionBudget.")] = "Strict"
    gangs: Annotated[
        GangMode, _about("Whole takes a gang's surplus, or all of it. Surplus keeps its minimum.")
    ] = "Whole"
    min_runtime: Duration = "0s"
    override_priority: Annotated[Priority, _about("A pod at or above this passes podrank's guards.")] = (
        2_000_000_000
    )


class ReservationsSection(Section):
    """Preemption of Koordinator Reservations."""

    require_mark: Annotated[bool, _about("If false, a priority alone makes one preemptible.")] = True
    pods_may_preempt: bool = False
    action: Annotated[Literal["Report", "Label", "Evict"], _about("What is done with a plan.")] = "Report"


class Expression(Section):
    """One requirement on a namespace's labels."""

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
    default_class: Annotated[str | None, _about("For pods that ask for no class or tier.")] = None
    allowed_classes: Annotated[frozenset[str] | None, _about("The only classes and tiers allowed.")] = None
    max_priority: Priority | None = None
    on_excess: Annotated[Literal["Deny", "Lower"], _about("Lower gives the pod defaultClass.")] = "Deny"
    allow_preemption: Annotated[bool, _about("If false, every pod gets Never.")] = True
    allow_protection: Annotated[bool, _about("If false, labels, gangs and budgets stop no preemption.")] = (
        True
    )
    preemption_policy: Annotated[
        DefaultPolicy | None, _about("For a pod with no preemption-policy label.")
    ] = None
    disruption_budgets: Annotated[BudgetMode | None, _about("Replaces victims.disruptionBudgets.")] = None
    gangs: Annotated[GangMode | None, _about("Replaces victims.gangs.")] = None
    min_runtime: Duration | None = None

    @property
    def title(self) -> str:
        return f"rule {self.name}" if self.name else "this namespace's rule"


class Policy(Section):
    """podrank's policy file."""

    mode: Annotated[Literal["Enforce", "Audit"], _about("Audit changes and refuses nothing.")] = "Enforce"
    priority: PrioritySection = PrioritySection()
    preemption_policy: PreemptionPolicySection = PreemptionPolicySection()
    jobs: JobsSection = JobsSection()
    victims: VictimsSection = VictimsSection()
    reservations: ReservationsSection = ReservationsSection()
    rules: Annotated[tuple[Rule, ...], _about("The first that matches a namespace applies.")] = ()

    @property
    def tiers(self) -> dict[str, int]:
        return DEFAULT_TIERS | self.priority.tiers

    @property
    def audits(self) -> bool:
        return self.mode == "Audit"


def may_be_blank(section: str, key: str) -> bool:
    """Whether a key may be left with nothing under it. Anywhere else, a blank could lift a limit unseen."""
    return key != "mode" if section == Policy.__name__ else key in ("tiers", "values")


def json_schema() -> dict[str, Any]:
    """For editors. It takes a null exactly where the parser does."""
    definitions = msgspec.json.schema_components([Policy])[1]
    for section, definition in definitions.items():
        for key, field in definition["properties"].items():
            if choices := field.pop("anyOf", None):
                field.update(next(choice for choice in choices if choice != {"type": "null"}))
                del field["default"]
            if may_be_blank(section, key):
                shape = {
                    name: field.pop(name) for name in list(field) if name not in ("description", "default")
                }
                field["anyOf"] = [shape, {"type": "null"}]
    root = definitions.pop("Policy")
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}
    return dict(msgspec.to_builtins(schema))

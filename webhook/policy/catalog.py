"""Every class and tier that a pod can be ranked by."""

import re
from collections.abc import Iterable, Iterator

from webhook.model.meta import Record
from webhook.model.names import NEVER, PREEMPT, SYSTEM_CLASS_PREFIX, PreemptionPolicy
from webhook.model.priority_class import SYSTEM_CLASSES, PriorityClass
from webhook.policy.managed import base_in, managed_name, shortened
from webhook.policy.schema import Policy

UNCLASSED = "none"
"""The base of a pod that has no class but must not preempt."""

_CAME_WITH = re.compile(r"; came with (?:no class|class (\S{1,253}))$")


class PrioritySpec(Record):
    """The three pod fields that the API server accepts only as a set, all from one class."""

    class_name: str
    priority: int
    preemption_policy: PreemptionPolicy


class BaseClass(Record):
    """What a pod's priority comes from: a PriorityClass, a tier, or the lack of both."""

    name: str
    value: int
    preemption_policy: PreemptionPolicy
    stock: PrioritySpec | None
    """How a pod gets this base without podrank. None for a tier, which only a managed class can give."""

    @property
    def is_system(self) -> bool:
        return self.name.startswith(SYSTEM_CLASS_PREFIX)

    def fields(self, policy: PreemptionPolicy) -> PrioritySpec:
        if self.stock is not None and self.preemption_policy == policy:
            return self.stock
        # A real class may be called "none" too, and its variants must not pass for the lack of a class.
        clashes = self.name == UNCLASSED and self.stock is not None and self.stock.class_name
        spelling = shortened(self.name) if clashes else self.name
        return PrioritySpec(managed_name(spelling, self.value, policy), self.value, policy)


class Variant(Record):
    """A managed class that has to exist."""

    fields: PrioritySpec
    base: str
    owner: PriorityClass | None


def fields_of(priority_class: PriorityClass) -> PrioritySpec:
    return PrioritySpec(priority_class.name, priority_class.value, priority_class.preemption_policy)


def _base_of(priority_class: PriorityClass) -> BaseClass:
    return BaseClass(
        priority_class.name, priority_class.value, priority_class.preemption_policy, fields_of(priority_class)
    )


class Catalog:
    """All that ranking knows of an installation. It never changes: a new policy or class makes a new one."""

    def __init__(
        self, policy: Policy, classes: Iterable[PriorityClass], preempt_for: frozenset[str] = frozenset()
    ) -> None:
        self.policy = policy
        self.preempt_for = preempt_for
        """The schedulers on whose behalf podrank's sidecar preempts."""
        self.classes = {each.name: each for each in (*SYSTEM_CLASSES, *classes)}
        self.tiers = policy.tiers
        own = {name: _base_of(each) for name, each in self.classes.items() if base_in(name) is None}
        # Two defaults can exist after a race; the API server then takes the lower.
        defaults = [each for each in self.classes.values() if each.global_default]
        default = min(defaults, key=lambda each: (each.value, each.name), default=None)
        self.global_default = None if default is None else own.get(default.name) or _base_of(default)
        """The very object that `base` returns for its name."""
        self.unnamed = self.global_default or BaseClass(UNCLASSED, 0, PREEMPT, PrioritySpec("", 0, PREEMPT))
        """What the API server gives a pod that names no class."""
        self._bases = {
            name: BaseClass(name, value, self.unnamed.preemption_policy, None)
            for name, value in self.tiers.items()
        } | own
        self._by_spelling = {shortened(name): base for name, base in self._bases.items()} | self._bases

    def base(self, name: str) -> BaseClass | None:
        """A class comes before a tier of the same name. A managed class stands for its base."""
        spelling = base_in(name)
        if spelling is None:
            return self._bases.get(name)
        return None if spelling == UNCLASSED else self._by_spelling.get(spelling)

    def original_class(self, stored_class: str, reason: str) -> str:
        """The class that a stored pod's manifest names, by the pod's reason or else by its class's name."""
        came_with = _CAME_WITH.search(reason)
        name = (came_with[1] or "") if came_with else stored_class
        if (spelling := base_in(name)) is None:
            return name
        if (base := self.base(name)) is not None:
            return base.stock.class_name if base.stock else ""
        return "" if spelling == UNCLASSED else spelling

    def variants(self) -> Iterator[Variant]:
        bases = [base for base in self._bases.values() if not base.is_system]
        if self.global_default is None:
            bases.append(self.unnamed)
        for base in bases:
            owner = self.classes.get(base.stock.class_name) if base.stock else None
            for fields in (base.fields(NEVER), base.fields(PREEMPT)):
                if fields != base.stock:
                    yield Variant(fields, base.name, owner)

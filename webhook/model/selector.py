"""Label selectors, and the terms that node affinity is made of."""

from itertools import repeat

from webhook.model.errors import Unreadable
from webhook.model.meta import Labels, Record, Wire, parse_integer

LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_ANCHORED_VALUES = 8

Anchor = tuple[str, str | None] | None
"""A label, a label's key with any value, or nothing at all."""


class Requirement(Wire):
    key: str
    operator: str
    values: tuple[str, ...] | None = None

    def accepts(self, value: str | None) -> bool:
        """`value` is None where the label is absent. An unknown operator accepts nothing."""
        match self.operator:
            case "In":
                return value in (self.values or ())
            case "NotIn":
                return value not in (self.values or ())
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt":
                return self._compares(value)
        return False

    def _compares(self, value: str | None) -> bool:
        if self.values is None or len(self.values) != 1:
            return False
        number, bound = parse_integer(value, 64), parse_integer(self.values[0], 64)
        if number is None or bound is None:
            return False
        return number > bound if self.operator == "Gt" else number < bound


class SelectorJson(Wire):
    match_labels: dict[str, str] | None = None
    match_expressions: tuple[Requirement, ...] | None = None


class Selector(Record):
    """An empty selector matches everything."""

    pairs: tuple[tuple[str, str], ...] = ()
    requirements: tuple[Requirement, ...] = ()

    @property
    def empty(self) -> bool:
        return not (self.pairs or self.requirements)

    def anchors(self) -> list[tuple[Anchor, ...]]:
        """Ways to file it in an index. All that it matches has exactly one anchor of each way."""
        ways: list[tuple[Anchor, ...]] = [(pair,) for pair in self.pairs]
        for term in self.requirements:
            if term.operator == "In" and term.values and len(term.values) <= _ANCHORED_VALUES:
                ways.append(tuple((term.key, value) for value in dict.fromkeys(term.values)))
            elif term.operator in ("In", "Exists"):
                ways.append(((term.key, None),))
        return ways or [(None,)]

    def matches(self, labels: Labels) -> bool:
        for key, value in self.pairs:
            if labels.get(key) != value:
                return False
        return not self.requirements or all(term.accepts(labels.get(term.key)) for term in self.requirements)


def anchors_in(labels: Labels) -> list[Anchor]:
    """Where an index has the selectors that may match these labels."""
    return [None, *labels.items(), *zip(labels, repeat(None))]


def read_selector(selector: SelectorJson) -> Selector:
    for term in selector.match_expressions or ():
        if term.operator not in LABEL_OPERATORS:
            raise Unreadable(f"operator {term.operator!r} is not one of {', '.join(LABEL_OPERATORS)}")
        if bool(term.values) != (term.operator in ("In", "NotIn")):
            raise Unreadable(f"operator {term.operator} {'takes no' if term.values else 'needs'} values")
    return Selector(tuple(sorted((selector.match_labels or {}).items())), selector.match_expressions or ())

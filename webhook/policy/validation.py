"""Checks that a well-formed policy can mean what it says."""

import re
from collections.abc import Iterator

from webhook.model.names import NEVER, SYSTEM_CLASS_PREFIX
from webhook.model.priority_class import SYSTEM_CLASSES
from webhook.model.text import KeyPath, nearest, quoted
from webhook.policy.catalog import UNCLASSED
from webhook.policy.managed import base_in
from webhook.policy.schema import NamespaceSelector, Policy, Rule
from webhook.policy.shape import Mistake

# The API server's own forms, from apimachinery's validation package.
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_DNS_NAME = rf"(?=[^/]{{1,253}}(?:/|\Z)){_DNS_LABEL}(?:\.{_DNS_LABEL})*"
_LABEL_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_CLASS_NAME = re.compile(_DNS_NAME)
_LABEL_KEY = re.compile(rf"(?:{_DNS_NAME}/)?{_LABEL_NAME}")
_LABEL_VALUE = re.compile(rf"(?:{_LABEL_NAME})?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")

LONGEST_RULE_NAME = 63
"""A rule's name goes into each pod's reason annotation."""
_LIKELY_TYPO = 0.85


def mistakes(policy: Policy) -> Iterator[Mistake]:
    for name in policy.priority.tiers:
        yield from _in_tier_name(name, ("priority", "tiers", name))
    for name in sorted(policy.preemption_policy.preempting):
        yield from _in_class_name(name, ("preemptionPolicy", "preempting"))
    values = policy.tiers | {each.name: each.value for each in SYSTEM_CLASSES}
    named: dict[str, int] = {}
    for number, rule in enumerate(policy.rules):
        path = ("rules", number)
        if len(rule.name) > LONGEST_RULE_NAME or _CONTROL.search(rule.name):
            yield Mistake((*path, "name"), f"use one line of at most {LONGEST_RULE_NAME} characters")
        if rule.name and (first := named.setdefault(rule.name, number)) != number:
            yield Mistake((*path, "name"), f"rules[{first}] is called {quoted(rule.name)} too; rename one")
        yield from _in_selector(rule.namespace_selector, (*path, "namespaceSelector"))
        for key, name in _class_names(rule):
            yield from _in_class_name(name, (*path, key))
        if rule.allowed_classes == frozenset() and policy.priority.enabled:
            yield Mistake((*path, "allowedClasses"), "an empty list refuses every pod; fill it, or remove it")
        yield from _in_default(rule, values, path)
        yield from _contradictions(rule, path)


def doubts(policy: Policy) -> Iterator[Mistake]:
    """What is allowed, and may well be unintended."""
    tiers, catch_all = policy.tiers, None
    for number, rule in enumerate(policy.rules):
        if catch_all is not None:
            yield Mistake(("rules", number), f"it never applies: rules[{catch_all}] matches every namespace")
        elif rule.namespace_selector == NamespaceSelector():
            catch_all = number
        for key, name in _class_names(rule):
            if name not in tiers and (close := nearest(name, tiers, _LIKELY_TYPO)):
                yield Mistake(
                    ("rules", number, key), f"{name} is no tier, so it must be a class; did you mean {close}?"
                )


def _class_names(rule: Rule) -> Iterator[tuple[str, str]]:
    if rule.default_class is not None:
        yield "defaultClass", rule.default_class
    for name in sorted(rule.allowed_classes or ()):
        yield "allowedClasses", name


def _in_class_name(name: str, path: KeyPath) -> Iterator[Mistake]:
    if not _CLASS_NAME.fullmatch(name):
        yield Mistake(path, f"{quoted(name)} cannot name a class; use lower-case letters, digits, - and .")
    elif base := base_in(name):
        yield Mistake(path, f"{name} is a class that podrank manages; name its base, {base}")


def _in_tier_name(name: str, path: KeyPath) -> Iterator[Mistake]:
    yield from _in_class_name(name, path)
    if not _LABEL_VALUE.fullmatch(name):
        yield Mistake(path, "pods ask for a tier by label, so use at most 63 characters")
    if name.startswith(SYSTEM_CLASS_PREFIX):
        yield Mistake(path, f"names that start with {SYSTEM_CLASS_PREFIX} are Kubernetes' own; rename it")
    if name == UNCLASSED:
        yield Mistake(path, f"{UNCLASSED} stands for a pod with no class; rename it")


def _in_default(rule: Rule, values: dict[str, int], path: KeyPath) -> Iterator[Mistake]:
    default, here = rule.default_class, (*path, "defaultClass")
    if default is None:
        if rule.on_excess == "Lower":
            yield Mistake((*path, "onExcess"), "Lower needs a class to lower pods to; add defaultClass")
        return
    if rule.allowed_classes is not None and default not in rule.allowed_classes:
        yield Mistake(here, f"{default} is not in this rule's allowedClasses; add it, or choose one that is")
    if rule.max_priority is not None and default in values and values[default] > rule.max_priority:
        yield Mistake(
            here,
            f"{default} has priority {values[default]}, above this rule's maxPriority; raise that, choose a "
            "lower class, or set the tier's value under priority.tiers",
        )
    if default.startswith(SYSTEM_CLASS_PREFIX) and not rule.allow_preemption:
        yield Mistake(here, f"{default} always preempts, and allowPreemption is false; choose another class")


def _contradictions(rule: Rule, path: KeyPath) -> Iterator[Mistake]:
    if not rule.allow_preemption and rule.preemption_policy not in (None, NEVER):
        yield Mistake((*path, "preemptionPolicy"), "allowPreemption: false overrides it; remove one of them")
    guards = {"disruptionBudgets": rule.disruption_budgets, "gangs": rule.gangs}
    for key, value in guards.items():
        if not rule.allow_protection and value not in (None, "Prefer", "Ignore"):
            yield Mistake((*path, key), "allowProtection: false overrides it; remove one of them")


def _in_selector(selector: NamespaceSelector, path: KeyPath) -> Iterator[Mistake]:
    """A label that no namespace can have would make the rule, and so its limits, apply nowhere."""
    for key, value in selector.match_labels.items():
        yield from _in_label(key, (value,), (*path, "matchLabels", key))
    for number, term in enumerate(selector.match_expressions):
        here = (*path, "matchExpressions", number)
        yield from _in_label(term.key, term.values, here)
        if bool(term.values) != (term.operator in ("In", "NotIn")):
            fix = "takes no values; remove them, or use In" if term.values else "needs a list of values"
            yield Mistake(here, f"the operator {term.operator} {fix}")


def _in_label(key: str, values: tuple[str, ...], path: KeyPath) -> Iterator[Mistake]:
    if not _LABEL_KEY.fullmatch(key):
        yield Mistake(path, f"{quoted(key)} is not a label key, such as env or example.com/team")
    for value in values:
        if not _LABEL_VALUE.fullmatch(value):
            yield Mistake(
                path,
                f"{quoted(value)} is not a label value; use up to 63 letters, digits, -, _ and . "
                "(for several values, use matchExpressions with In)",
            )

"""Quotas and classes that would work against a policy."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from webhook.model.priority_class import PriorityClass
from webhook.model.priority_request import PriorityRequest
from webhook.model.quota import Quota
from webhook.model.text import counted
from webhook.policy.catalog import Catalog
from webhook.policy.managed import base_in
from webhook.policy.rank import Refusal, rank
from webhook.policy.ranker import Ranker
from webhook.policy.schema import Rule
from webhook.preview.report import Conflict
from webhook.preview.workloads import Workload


def quota_advice(quota: Quota, ask: PriorityRequest, rule: Rule, catalog: Catalog) -> list[str]:
    """What admission says to a pod that the quota keeps from its rank, or gets refused. Else nothing."""
    free, held = rank(ask, rule, catalog), rank(ask, rule, catalog, [quota])
    if isinstance(free, Refusal):
        return []
    if isinstance(held, Refusal):
        return [held.message]
    return [warning for warning in held.warnings if warning not in free.warnings]


def overtaken(catalog: Catalog, before: int, after: int) -> list[PriorityClass]:
    """The cluster's own classes that outrank a pod at `before`, and not at `after`. The highest first."""
    passed = (
        each
        for each in catalog.classes.values()
        if before < each.value <= after and each.name not in catalog.tiers and base_in(each.name) is None
    )
    return sorted(passed, key=lambda each: (-each.value, each.name))


def find_conflicts(workloads: Sequence[Workload], ranker: Ranker) -> Iterator[Conflict]:
    catalog = ranker.catalog
    yield from _quotas(workloads, ranker)
    for name, message in (
        *_absent(workloads, catalog),
        *_shadowing(catalog),
        *_overtaken(workloads, catalog),
    ):
        yield Conflict("PriorityClass", name, message)


def _quotas(workloads: Sequence[Workload], ranker: Ranker) -> Iterator[Conflict]:
    held: defaultdict[str, list[list[str]]] = defaultdict(list)
    for workload in workloads:
        if workload.ranked is not None and (terms := ranker.namespace_policy(workload.namespace)):
            for quota in terms.quotas:
                if advice := quota_advice(quota, workload.ask, terms.rule, ranker.catalog):
                    held[f"{workload.namespace}/{quota.name}"].append(advice)
    for name, each in sorted(held.items()):
        told = ". ".join(sorted(set(chain.from_iterable(each))))
        yield Conflict("ResourceQuota", name, f"It holds back {counted(len(each), 'workload')}. {told}.")


def _absent(workloads: Sequence[Workload], catalog: Catalog) -> Iterator[tuple[str, str]]:
    for name, count in sorted(
        Counter(each.missing_class for each in workloads if each.missing_class).items()
    ):
        yield (
            name,
            f"It is named by {counted(count, 'workload')} and was not found, so their next rank is unknown.",
        )
    for rule in catalog.policy.rules:
        for name in sorted({rule.default_class or "", *(rule.allowed_classes or ())}):
            if name and catalog.base(name) is None:
                yield name, f"It is named by {rule.title} and is neither a class nor a tier."


def _shadowing(catalog: Catalog) -> Iterator[tuple[str, str]]:
    for name, value in catalog.tiers.items():
        if name in catalog.classes and (actual := catalog.classes[name].value) != value:
            yield name, f"It takes the place of the tier of that name: pods get {actual}, not {value}."


def _overtaken(workloads: Sequence[Workload], catalog: Catalog) -> Iterator[tuple[str, str]]:
    """A class that was made to lift pods above the crowd, and that the crowd would now pass."""
    lifted = [
        (each.before.priority, each.after.priority)
        for each in workloads
        if each.after
        and each.ask.tier_label is None
        and catalog.base(each.ask.class_name) in (None, catalog.global_default)
    ]
    passing: defaultdict[PriorityClass, Counter[int]] = defaultdict(Counter)
    for (before, after), count in Counter(lifted).items():
        for each in overtaken(catalog, before, after):
            passing[each][after] += count
    for each in sorted(passing, key=lambda each: each.name):
        yield (
            each.name,
            f"At {each.value}, it would no longer outrank {counted(passing[each].total(), 'workload')} "
            f"with no class, at up to {max(passing[each])}; raise it, or lower the tiers.",
        )

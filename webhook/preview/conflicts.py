"""Quotas and classes that would work against a policy."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from webhook.policy.catalog import Catalog
from webhook.policy.managed import base_in
from webhook.policy.rank import Rank, describe
from webhook.preview.report import Conflict
from webhook.preview.workloads import Workload


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def find_conflicts(workloads: Sequence[Workload], catalog: Catalog) -> Iterator[Conflict]:
    yield from _quotas(workloads)
    for name, message in (
        *_absent(workloads, catalog),
        *_shadowing(catalog),
        *_overtaken(workloads, catalog),
    ):
        yield Conflict("PriorityClass", name, message)


def _quotas(workloads: Sequence[Workload]) -> Iterator[Conflict]:
    advice: defaultdict[str, list[str]] = defaultdict(list)
    for workload in workloads:
        for warning in workload.ranked.warnings if isinstance(workload.ranked, Rank) else ():
            if warning.startswith("ResourceQuota "):
                _, quota, _ = warning.split(" ", 2)
                advice[f"{workload.namespace}/{quota}"].append(warning.partition(": ")[2])
    for name, fixes in sorted(advice.items()):
        held = f"It keeps {counted(len(fixes), 'workload')} from a managed class"
        yield Conflict("ResourceQuota", name, f"{held}: {'; '.join(sorted(set(fixes)))}.")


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
                yield name, f"It is named by {describe(rule)} and is neither a class nor a tier."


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
    moves = Counter(move for move in lifted if move[0] < move[1])
    for name, priority_class in sorted(catalog.classes.items()):
        if name in catalog.tiers or base_in(name) is not None:
            continue
        value = priority_class.value
        if passing := {move: count for move, count in moves.items() if move[0] < value < move[1]}:
            crowd, highest = counted(sum(passing.values()), "workload"), max(after for _, after in passing)
            yield (
                name,
                f"At {value}, it would be overtaken by {crowd} with no class, "
                f"at up to {highest}; raise it, or lower the tiers.",
            )

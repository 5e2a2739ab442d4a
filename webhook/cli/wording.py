"""A plan in words, for `explain` and `demo`."""

from collections.abc import Iterator, Mapping

from webhook.server.decide.wire import PlanReply


def plan_lines(plan: PlanReply) -> Iterator[str]:
    yield plan.message
    for placement in plan.placements:
        evicting = f", evicting {', '.join(map(str, placement.victims))}" if placement.victims else ""
        yield f"{placement.preemptor} goes to {placement.node}{evicting}."
    if plan.blocked:
        yield f"Could not be taken: {_counts({str(reason): n for reason, n in plan.blocked.items()})}."
    if plan.excluded:
        yield f"Nodes ruled out: {_counts(plan.excluded)}."
    if plan.unchecked:
        yield f"Not checked: {', '.join(plan.unchecked)}."


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())

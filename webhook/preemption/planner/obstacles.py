"""What stood in the way of a preemptor, counted."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Mapping

from msgspec import field

from webhook.model.meta import Record
from webhook.preemption.filters.framework import RuledOut, Unchecked, Unresolvable
from webhook.preemption.planner.select_victims import Selection, VictimSelector
from webhook.preemption.reasons import Reason
from webhook.preemption.steps import Steps, in_batches


class Obstacles(Record):
    """Counts only: they may be shown to a tenant."""

    blocked: dict[Reason, int] = field(default_factory=dict)
    """Victims that could not be taken."""
    excluded: dict[str, int] = field(default_factory=dict)
    """Nodes that no eviction could make fit, by cause."""
    unchecked: tuple[str, ...] = ()
    """What podrank would have had to evaluate to use some node."""
    lapses_at: float = math.inf


def count_obstacles(
    selector: VictimSelector, tried: Mapping[str, Selection], among: Collection[str] | None
) -> Steps[Obstacles]:
    """Also on the nodes that the search could skip, where all below the preemptor is too little."""
    preemptor, nodes = selector.preemptor, selector.simulation.snapshot.nodes
    ceiling, allies, rule_out = preemptor.ceiling, selector.simulation.allies, selector.filters.rule_out
    changed = set(selector.simulation.arrivals)
    too_high = Reason.NOT_LOWER_PRIORITY if preemptor.may_preempt else Reason.PREEMPTOR_MAY_NOT_PREEMPT
    kept: list[Reason] = []
    ruled_out: list[RuledOut] = []
    higher = 0
    visiting = nodes.values() if among is None else (nodes[name] for name in among if name in nodes)
    for batch in in_batches(visiting):
        for node in batch:
            selection = tried.get(node.name)
            if finding := selection.ruled_out if selection else rule_out(node):
                ruled_out.append(finding)
            elif selection:
                kept += selection.kept.values()
            elif node.reservations or len(node.priorities) < len(node.victims) or node.name in changed:
                kept += selector.select(node.name).kept.values()
            else:
                higher += len(node.priorities) - bisect_left(node.priorities, ceiling)
                for victim in node.guarded:
                    if victim.effective < ceiling and victim.permanent_guard and victim.uid not in allies:
                        kept.append(victim.permanent_guard)
        yield
    blocked = Counter(kept) + Counter({too_high: higher})
    findings = Counter(ruled_out)
    excluded = {each.cause: nodes for each, nodes in findings.items() if isinstance(each, Unresolvable)}
    unchecked = {each.cause for each in findings if isinstance(each, Unchecked)}
    lapses_at = min((each.kept.lapses_at for each in tried.values() if each.kept), default=math.inf)
    return Obstacles(
        dict(sorted(blocked.items())), dict(sorted(excluded.items())), tuple(sorted(unchecked)), lapses_at
    )

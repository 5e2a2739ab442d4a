"""What stood in the way of a preemptor, counted."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Mapping

from msgspec import field

from webhook.model.meta import Record
from webhook.preemption.filters.framework import Unresolvable
from webhook.preemption.planner.select_victims import Selection, VictimSelector
from webhook.preemption.reasons import Reason
from webhook.preemption.steps import Steps
from webhook.preemption.victim import Victim

_NODES_PER_STEP = 200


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
    ceiling, allies = preemptor.ceiling, selector.simulation.allies
    too_high = Reason.NOT_LOWER_PRIORITY if preemptor.may_preempt else Reason.PREEMPTOR_MAY_NOT_PREEMPT
    blocked: Counter[Reason] = Counter()
    excluded: Counter[str] = Counter()
    unchecked = set()
    higher = 0
    visiting = nodes.values() if among is None else (nodes[name] for name in among if name in nodes)
    for number, node in enumerate(visiting):
        selection = tried.get(node.node.name)
        if ruled_out := selection.ruled_out if selection else selector.filters.rule_out(node):
            if isinstance(ruled_out, Unresolvable):
                excluded[ruled_out.cause] += 1
            else:
                unchecked.add(ruled_out.cause)
        elif selection:
            blocked.update(selection.kept.values())
        elif (
            node.reservations
            or (node.victims and node.victims[0].going)
            or node.name in selector.simulation.arrivals
        ):
            blocked.update(selector.select(node.name).kept.values())
        else:
            higher += len(node.victims) - bisect_left(node.victims, ceiling, key=_priority)
            for victim in node.guarded:
                if victim.effective < ceiling and victim.permanent_guard and victim.uid not in allies:
                    blocked[victim.permanent_guard] += 1
        if number % _NODES_PER_STEP == 0:
            yield
    blocked[too_high] += higher
    lapses_at = min((each.kept.lapses_at for each in tried.values()), default=math.inf)
    return Obstacles(
        dict(sorted((+blocked).items())), dict(sorted(excluded.items())), tuple(sorted(unchecked)), lapses_at
    )


def _priority(victim: Victim) -> int:
    return victim.effective

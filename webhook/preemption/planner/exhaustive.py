"""For a small group that cannot be placed one pod at a time: every set of victims, and every arrangement."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from webhook.model.reservation import Reservation
from webhook.preemption.planner.select_victims import Eligible, Kept, VictimSelector, selector_for
from webhook.preemption.planner.simulation import Simulation
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.steps import Steps
from webhook.preemption.victim import Victim, eviction_order

MAX_PODS = MAX_NODES = 12
MAX_STEPS = 3000
"""Some tenths of a second. Past these limits a group can be told there is no plan though one exists."""


class Arranger:
    """Tries ways to place pods with no further victims, within one allowance of steps."""

    def __init__(self, steps: int = MAX_STEPS) -> None:
        self.steps_left = steps

    def arrange(
        self,
        preemptors: Sequence[Preemptor],
        required: int,
        nodes: Mapping[str, Sequence[str]],
        simulation: Simulation,
    ) -> Steps[Simulation | None]:
        """`nodes` are the ones that each pod may go to, by its UID."""
        if required <= 0:
            return simulation
        if len(preemptors) < required or self.steps_left <= 0:
            return None
        for position, preemptor in enumerate(preemptors):
            selector = yield from selector_for(preemptor, simulation)
            rest = [*preemptors[:position], *preemptors[position + 1 :]]
            for node, via in _places(selector, nodes[preemptor.pod.uid]):
                self.steps_left -= 1
                yield
                if found := (
                    yield from self.arrange(rest, required - 1, nodes, simulation.place(preemptor, node, via))
                ):
                    return found
            if not preemptor.pod.placement.depends_on_order:
                return (yield from self.arrange(rest, required, nodes, simulation))
        return None


def place_exhaustively(
    preemptors: Sequence[Preemptor], required: int, simulation: Simulation, eligible: Eligible
) -> Steps[Simulation | None]:
    """The result evicts all that it may up to some priority, so most of its victims are needless."""
    if len(preemptors) > MAX_PODS:
        return None
    selectors = []
    for preemptor in preemptors:
        selectors.append((yield from selector_for(preemptor, simulation, eligible)))
    usable = (
        name
        for name, node in simulation.snapshot.nodes.items()
        if not all(each.filters.rule_out(node) for each in selectors)
    )
    names = sorted(islice(usable, MAX_NODES + 1))
    if len(names) > MAX_NODES:
        return None
    # Room that one pod makes is anyone's, so the weakest decides who may go.
    weakest = min(selectors, key=lambda each: (each.preemptor.ceiling, each.preemptor.stored))
    victims = _possible_victims(weakest, names)
    nodes, arranger = {each.pod.uid: names for each in preemptors}, Arranger()
    found = None
    # Each success is followed by a try with less important victims, until that fails.
    while True:
        for chosen in _largest_sets(victims, simulation, weakest.preemptor.overrides, arranger):
            if arranged := (
                yield from arranger.arrange(preemptors, required, nodes, simulation.evict(chosen))
            ):
                break
        else:
            return found
        found, taken = arranged, [each.effective for each in chosen if not each.going]
        if not taken:
            return found
        victims = [each for each in victims if each.going or each.effective < max(taken)]


def _places(selector: VictimSelector, names: Sequence[str]) -> Iterator[tuple[str, Reservation | None]]:
    return ((name, via) for name in names for via in selector.ways_to_fit(name))


def _possible_victims(selector: VictimSelector, names: Sequence[str]) -> list[Victim]:
    pool = [victim for name in names for victim in selector.simulation.snapshot.nodes[name].victims]
    kept = Kept()
    singles = selector.allowed(pool, kept)
    return sorted([*singles, *selector.whole_gangs(pool, kept)], key=eviction_order)


def _largest_sets(
    victims: Sequence[Victim], simulation: Simulation, overrides: bool, arranger: Arranger
) -> Iterator[list[Victim]]:
    """Those within the budgets to which no other victim could be added."""
    free = [each for each in victims if overrides or not (each.disruptions or each.gang)]
    budgeted = [each for each in victims if not overrides and (each.disruptions or each.gang)]

    def may_join(victim: Victim, chosen: list[Victim]) -> bool:
        kin = (each for each in chosen if victim.gang and each.gang == victim.gang)
        overlaps = any(victim.is_whole_gang or each.is_whole_gang for each in kin)
        return not overlaps and not simulation.exceeded([*chosen, victim])

    stack: list[tuple[list[Victim], list[Victim]]] = [([], [])]
    while stack and arranger.steps_left > 0:
        chosen, passed_over = stack.pop()
        if len(chosen) + len(passed_over) < len(budgeted):
            victim = budgeted[len(chosen) + len(passed_over)]
            stack.append((chosen, [*passed_over, victim]))
            if may_join(victim, chosen):
                stack.append(([*chosen, victim], passed_over))
        else:
            arranger.steps_left -= 1
            if not any(may_join(each, chosen) for each in passed_over):
                yield [*free, *chosen]

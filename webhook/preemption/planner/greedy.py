"""Places pods one at a time, each on the node with the cheapest victims."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial

from webhook.model.meta import Record
from webhook.model.placement import Placement
from webhook.preemption.planner.lower_bounds import Mask, lower_bounds, rows_open_to
from webhook.preemption.planner.score import Score
from webhook.preemption.planner.search import TIE_BREAKS, Search
from webhook.preemption.planner.select_victims import (
    Candidate,
    Eligible,
    Selection,
    VictimSelector,
    selector_for,
)
from webhook.preemption.planner.simulation import Simulation
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.steps import Steps


class Attempt(Record):
    """How far placing got."""

    simulation: Simulation
    placed: int
    tried: dict[str, Selection]
    """The latest result on each node that was tried."""
    stuck: tuple[VictimSelector, dict[str, Selection]] | None = None
    """The first preemptor that found no node, and what it met."""


def place_greedily(
    preemptors: Sequence[Preemptor],
    required: int | None,
    simulation: Simulation,
    eligible: Eligible,
    among: Collection[str] | None = None,
) -> Steps[Attempt]:
    """Stops once `required` are placed, or when that is out of reach. With None, places all it can."""
    placer = _Placer(simulation, eligible, among, len(preemptors))
    waiting = list(preemptors)
    while waiting:
        left_out, in_any_order = [], True
        for position, preemptor in enumerate(waiting):
            if required is not None and placer.placed >= required:
                break
            if not (yield from placer.place(preemptor)):
                left_out.append(preemptor)
                # It may fit once a pod that it wants to be near, or that evens out a spread, is placed.
                in_any_order &= not preemptor.pod.placement.depends_on_order
                if in_any_order and placer.placed + len(waiting) - position - 1 < (required or 0):
                    break
        waiting = [] if in_any_order or len(left_out) == len(waiting) else left_out
    return Attempt(placer.simulation, placer.placed, placer.tried, placer.stuck)


class _Placer:
    """Pods that are alike share one search, so a large gang costs little more than its first pod."""

    def __init__(
        self, simulation: Simulation, eligible: Eligible, among: Collection[str] | None, pods: int
    ) -> None:
        self.simulation = simulation
        self.placed = 0
        self.tried: dict[str, Selection] = {}
        self.stuck: tuple[VictimSelector, dict[str, Selection]] | None = None
        self._eligible, self._among, self._pods = eligible, among, pods
        self._open_rows: dict[Placement, Mask] = {}
        self._table = simulation.before.table.share()
        self._in_table = 0
        """How many of the simulation's changes the table has."""
        self._search: tuple[bytes | None, Search, dict[str, Selection]] | None = None
        self._failed: bytes | None = None

    def place(self, preemptor: Preemptor) -> Steps[bool]:
        key = preemptor.equivalence_key() if self._pods > 1 else b""
        if key == self._failed:
            yield
            return False
        selector = yield from selector_for(preemptor, self.simulation, self._eligible)
        if self._pods > 1 and (placement := preemptor.pod.placement) not in self._open_rows:
            self._open_rows[placement] = yield from rows_open_to(placement, self._table)
        changed = set(self.simulation.changed[self._in_table :])
        # The first write copies the table, which a plan for one pod need not pay for.
        if self.placed:
            for name in changed:
                self._table.put(self.simulation.snapshot.nodes[name])
            self._in_table = len(self.simulation.changed)
        # A placement can open up any node to a pod with a spread or an affinity.
        if selector.filters.span_nodes or self._search is None or self._search[0] != key:
            bounds = self._bounds(preemptor, self._among, unsure=() if self.placed else changed)
            self._search = key, Search(bounds, max(1, TIE_BREAKS // self._pods)), {}
        else:
            changed = changed if self._among is None else changed.intersection(self._among)
            self._search[1].reopen(changed, self._bounds(preemptor, changed))
        _, search, tried = self._search
        yield
        candidate = yield from search.best(partial(self._try_node, selector, tried))
        if candidate is None:
            self._failed, self.stuck = key, self.stuck or (selector, dict(tried))
            return False
        self.simulation = self.simulation.place(preemptor, candidate.node, candidate.via, candidate.victims)
        self.placed, self._failed = self.placed + 1, None
        return True

    def _bounds(
        self, preemptor: Preemptor, among: Collection[str] | None, unsure: Iterable[str] = ()
    ) -> Iterator[Score]:
        open_rows = self._open_rows.get(preemptor.pod.placement)
        return lower_bounds(self._table, preemptor, among, unsure, open_rows=open_rows)

    def _try_node(self, selector: VictimSelector, tried: dict[str, Selection], node: str) -> Candidate | None:
        tried[node] = self.tried[node] = selection = selector.select(node)
        return selection.candidate

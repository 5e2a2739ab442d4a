"""The cluster as it would be after some placements, for a plan that places several pods."""

from collections import ChainMap
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, product

from webhook.model.meta import Record
from webhook.model.names import INT32_MAX
from webhook.model.reservation import Reservation
from webhook.preemption.judging.occupant import Occupant, eviction_order
from webhook.preemption.judging.preemptor import Preemptor
from webhook.preemption.searching.attempt import Attempt, Choice
from webhook.preemption.searching.floors import Floors
from webhook.preemption.searching.gap import gaps
from webhook.preemption.searching.node_view import NodeView
from webhook.preemption.searching.search import Search, Steps

MAX_ARRANGEMENTS = 256
"""Every way to share one Reservation among eight pods on a node, or two among five."""


@dataclass
class _Site:
    before: NodeView
    victims: dict[str, Occupant] = field(default_factory=dict)
    arrivals: list[tuple[Preemptor, Occupant]] = field(default_factory=list)

    def view(self, sparing: str = "", absent: str = "") -> NodeView:
        present = [arrival for _, arrival in self.arrivals if arrival.uid != absent]
        used_up = {each.inside.uid for each in present if each.inside and each.inside.allocate_once}
        return self.before.changed(self.victims.keys() - {sparing}, present, used_up)

    def arrangements(self, sparing: str) -> Iterator["_Site"]:
        """This one, then the same arrivals in other Reservations: a spared one may have room for them."""
        yield self
        taken = self.victims.keys() - {sparing}
        staying = [held for held in self.before.held if held.reservation.uid not in taken]
        # An owner is evicted only for a pod that enters its Reservation.
        vacated = {held.reservation.uid for held in staying if any(pod.uid in taken for pod in held.owners)}
        options = [
            [*(held.reservation for held in staying if preemptor.can_use(held.reservation)), None]
            for preemptor, _ in self.arrivals
        ]
        if all(len(ways) == 1 for ways in options):
            return
        for ways in islice(product(*options), MAX_ARRANGEMENTS):
            if vacated <= {way.uid for way in ways if way}:
                moved = [(who, _arrival(who, way)) for (who, _), way in zip(self.arrivals, ways, strict=True)]
                yield _Site(self.before, self.victims, moved)


class Survey(Record):
    """Every node at one moment."""

    views: dict[str, NodeView]
    floors: Floors
    version: int
    """Of `floors` then. They move on with the cluster."""
    outdated: tuple[str, ...]
    """Nodes that changed while it was taken. Their floors may come from later views than these."""


class Draft:
    def __init__(self, survey: Survey, attempt: Attempt) -> None:
        self.attempt = attempt
        self.placed: list[tuple[Preemptor, Choice]] = []
        self.views = ChainMap({}, survey.views)
        self._survey = survey
        self._sites: dict[str, _Site] = {}

    def search(
        self,
        preemptor: Preemptor,
        below: float,
        among: Collection[str] | None = None,
        acceptable: Callable[[Choice], bool] = bool,
    ) -> Search:
        """Over the nodes where occupants `below` a priority might make room."""

        def work_out(node: str) -> Choice | None:
            view = self.views.get(node)
            choice = view and self.attempt.choose(preemptor, view)
            return choice if choice and acceptable(choice) else None

        survey = self._survey
        floors = survey.floors.ascending(
            preemptor, below, as_of=survey.version, changed=chain(self._sites, survey.outdated), among=among
        )
        return Search(floors, work_out)

    def place(self, preemptor: Preemptor, choice: Choice) -> None:
        site = self._sites.setdefault(choice.node, _Site(self.views[choice.node]))
        site.victims.update((victim.uid, victim) for victim in choice.victims)
        site.arrivals.append((preemptor, _arrival(preemptor, choice.via)))
        self.views[choice.node] = site.view()
        self.attempt.commit(choice)
        self.placed.append((preemptor, choice))

    def victims(self, choice: Choice) -> tuple[Occupant, ...]:
        return tuple(victim for victim in choice.victims if victim.uid in self._sites[choice.node].victims)

    def spare_the_needless(self) -> Steps[None]:
        """A large victim taken for a later pod can leave room for an earlier pod's victim to stay."""
        for name, site in self._sites.items():
            if len(site.arrivals) > 1:
                for victim in sorted(site.victims.values(), key=eviction_order, reverse=True):
                    for other in site.arrangements(sparing=victim.uid):
                        yield
                        if self._all_fit(other, sparing=victim.uid):
                            site.arrivals = other.arrivals
                            del site.victims[victim.uid]
                            break
                self.views[name] = site.view()

    def _all_fit(self, site: _Site, sparing: str) -> bool:
        unlike = {
            (shape(preemptor), _via(arrival)): (preemptor, arrival) for preemptor, arrival in site.arrivals
        }
        return all(
            any(
                gap.closed and (gap.reservation.uid if gap.reservation else "") == _via(arrival)
                for gap in gaps(preemptor, site.view(sparing, absent=arrival.uid), self.attempt.allies)
            )
            for preemptor, arrival in unlike.values()
        )


def shape(preemptor: Preemptor) -> tuple[object, ...]:
    """Equal for two preemptors that would fit in the same room."""
    subject = preemptor.subject
    return (preemptor.stored, tuple(subject.requests.items()), subject.ports)


def _via(arrival: Occupant) -> str:
    return arrival.inside.uid if arrival.inside else ""


def _arrival(preemptor: Preemptor, via: Reservation | None) -> Occupant:
    """A placed pod. It is one of the attempt's allies, so nothing later in the plan takes it."""
    subject = preemptor.subject
    return Occupant(
        subject,
        subject.uid,
        INT32_MAX,
        INT32_MAX,
        subject.requests,
        ports=subject.ports,
        inside=via,
    )

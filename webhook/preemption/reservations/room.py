"""Finding room for one Reservation, in a draft that more important ones have already drawn on."""

import math
from collections.abc import Callable, Container, Iterable, Sequence

from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.preemption.judging.limits import Limit
from webhook.preemption.judging.occupant import Occupant, eviction_order
from webhook.preemption.judging.preemptor import Preemptor
from webhook.preemption.judging.verdicts import refusal
from webhook.preemption.plan import FLOORS_PER_STEP
from webhook.preemption.searching.attempt import Choice
from webhook.preemption.searching.draft import Draft
from webhook.preemption.searching.gap import gaps
from webhook.preemption.searching.node_view import NodeView
from webhook.preemption.searching.score import Score, score
from webhook.preemption.searching.search import Search, Steps


def live(victims: Iterable[Occupant]) -> tuple[Reservation, ...]:
    """Those that have to be removed. The others are leaving, and need only be waited for."""
    subjects = (victim.subject for victim in victims if not victim.terminating)
    return tuple(subject for subject in subjects if isinstance(subject, Reservation))


def free_room(preemptor: Preemptor, draft: Draft) -> Steps[Choice | None]:
    """Room that is there, or will be once those that are leaving have left."""
    views = list(draft.views.values())
    return _best(preemptor, draft, views, -math.inf, lambda choice: not live(choice.victims))


def cheapest_room(preemptor: Preemptor, draft: Draft, evicting: bool) -> Steps[Choice | None]:
    views = [view for view in draft.views.values() if view.held]
    # No ceiling on the floors, so that a refusal can count the victims that rank too high.
    return _best(preemptor, draft, views, math.inf, lambda choice: not overdrawn(choice, draft, evicting))


def room_from(preemptor: Preemptor, draft: Draft, node: str, uids: Container[str]) -> Choice | None:
    """The fewest of these victims that still make room on that node. Gangs and budgets are not counted."""
    view = draft.views.get(node)
    if view is None or view.flawed or preemptor.subject.placement.obstacle(view.node):
        return None
    for gap in gaps(preemptor, view):
        allowed = [
            each
            for each in reversed(gap.pool)
            if (each.terminating or each.uid in uids) and refusal(preemptor, each, draft.attempt.at) is None
        ]
        # If one can now be spared, let it be one that still has pods to lose.
        victims = gap.fewest(sorted(allowed, key=lambda each: (each.terminating, not each.pods)))
        if victims is not None:
            victims.sort(key=eviction_order, reverse=True)
            return Choice(score(node, victims), tuple(victims))
    return None


def overdrawn(choice: Choice, draft: Draft, evicting: bool) -> Limit | None:
    """The Eviction API enforces even those budgets that the policy only prefers, and would stop half-way."""
    limits = [limit for victim in choice.victims for limit in victim.limits]
    if evicting:
        limits += [
            budget
            for victim in choice.victims
            for owner in victim.pods
            for budget in owner.budgets
            if not owner.strict_budgets and isinstance(owner.subject, Pod) and budget.costs(owner.subject)
        ]
    limit = draft.attempt.spending.exceeded(limits)
    if limit is not None:
        draft.attempt.blocked.update((victim.uid, limit.reason) for victim in live(choice.victims))
    return limit


def _best(
    preemptor: Preemptor,
    draft: Draft,
    views: Sequence[NodeView],
    below: float,
    acceptable: Callable[[Choice], bool],
) -> Steps[Choice | None]:
    requests = list(preemptor.subject.requests.items())
    floors: list[Score] = []
    for start in range(0, len(views), FLOORS_PER_STEP):
        floors += filter(
            None, [view.floor(requests, below) for view in views[start : start + FLOORS_PER_STEP]]
        )
        yield

    def work_out(node: str) -> Choice | None:
        choice = draft.attempt.choose(preemptor, draft.views[node])
        return choice if choice and acceptable(choice) else None

    return (yield from Search(floors, work_out).best())

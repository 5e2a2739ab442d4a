"""Finding room for one Reservation, in a draft that more important ones have already drawn on."""

import math
from collections.abc import Container, Iterable

from webhook.model.pod import Pod
from webhook.model.reservation import Reservation
from webhook.preemption.judging.limits import Limit
from webhook.preemption.judging.occupant import Occupant, eviction_order
from webhook.preemption.judging.preemptor import Preemptor
from webhook.preemption.judging.verdicts import refusal
from webhook.preemption.searching.attempt import Choice
from webhook.preemption.searching.draft import Draft
from webhook.preemption.searching.gap import gaps
from webhook.preemption.searching.score import score
from webhook.preemption.searching.search import Steps


def live(victims: Iterable[Occupant]) -> tuple[Reservation, ...]:
    """Those that have to be removed. The others are leaving, and need only be waited for."""
    subjects = (victim.subject for victim in victims if not victim.terminating)
    return tuple(subject for subject in subjects if isinstance(subject, Reservation))


def free_room(preemptor: Preemptor, draft: Draft) -> Steps[Choice | None]:
    """Room that is there, or will be once those that are leaving have left."""
    return draft.search(preemptor, -math.inf, acceptable=lambda choice: not live(choice.victims)).best()


def cheapest_room(preemptor: Preemptor, draft: Draft, evicting: bool) -> Steps[Choice | None]:
    holding = {name for name, view in draft.views.items() if view.held}
    # No ceiling on the floors, so that a refusal can count the victims that rank too high.
    return draft.search(
        preemptor, math.inf, holding, lambda choice: not overdrawn(choice, draft, evicting)
    ).best()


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

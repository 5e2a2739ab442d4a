"""The cheapest way to make room for a pod, a Reservation or a whole PodGroup, over every node."""

import math
from collections import Counter
from collections.abc import Sequence

from msgspec import field

from webhook.model.group import PodGroup
from webhook.model.meta import Record
from webhook.preemption.judging.messages import why_it_may_not_preempt
from webhook.preemption.judging.occupant import Occupant
from webhook.preemption.judging.preemptor import Preemptor
from webhook.preemption.judging.reasons import Reason
from webhook.preemption.searching.attempt import Attempt, crosses_queues
from webhook.preemption.searching.draft import Draft, Survey, shape
from webhook.preemption.searching.search import Steps
from webhook.preemption.state.cluster import Cluster, Subject

_UNREMARKABLE = (Reason.NOT_LOWER_PRIORITY, Reason.KIND_MISMATCH)
"""True of most of a cluster, so worth counting only when there is no plan."""


class Placement(Record):
    preemptor: Preemptor
    node: str
    victims: tuple[Occupant, ...] = ()
    """Most important first."""


class Plan(Record):
    feasible: bool
    message: str
    placements: tuple[Placement, ...] = ()
    blocked: dict[Reason, int] = field(default_factory=dict)
    """Occupants that could not be taken, on the chosen nodes and on those that might have been better."""
    excluded: dict[str, int] = field(default_factory=dict)
    """When there is no plan: nodes that no eviction could make fit, by cause."""
    unchecked: tuple[str, ...] = ()


def plan(subject: Subject, cluster: Cluster, at: float) -> Steps[Plan]:
    cluster.advance(at)
    if isinstance(subject, PodGroup):
        gang = cluster.ledger.gang(subject.group_key)
        waiting = [pod for pod in gang.members.values() if not (pod.node or pod.finished or pod.terminating)]
        preemptors = sorted((cluster.preemptor(pod, subject) for pod in waiting), key=_placing_order)
        required = max(subject.minimum, gang.minimum, 1) - gang.standing
        allies = {pod.uid for pod in gang.members.values() if not pod.terminating}
        if subject.parse_error:
            return Plan(False, f"{subject.ref} cannot be read: {subject.parse_error}.")
        if required > len(waiting):
            return Plan(
                False,
                f"{subject.ref} needs {required} more pods placed, and only {len(waiting)} are waiting.",
            )
    else:
        preemptors, required, allies = [cluster.preemptor(subject)], 1, {subject.uid}
        if subject.parse_error:
            return Plan(False, why_it_may_not_preempt(preemptors[0]))
        if subject.node:
            return Plan(True, f"{subject.ref} already has a node.", (Placement(preemptors[0], subject.node),))
        if subject.terminating or subject.phase in ("Succeeded", "Failed"):
            return Plan(False, f"{subject.ref} has ended or is being deleted, so it needs no room.")

    survey = yield from cluster.survey(at)
    draft = yield from _draft(preemptors, required, survey, Attempt(at, allies))
    if len(draft.placed) < required:
        return (yield from _no_plan(preemptors, draft, cluster))
    if _leaves_its_queue(draft):
        # Volcano's preempt action stays within a queue, so that is the plan to give if there is one.
        within = yield from _draft(preemptors, required, survey, Attempt(at, allies, own_queue=True))
        draft = within if len(within.placed) >= required else draft
    if required < len(preemptors) and any(choice.victims for _, choice in draft.placed):
        # The minimum can be made up of other pods, which may fit as things are.
        peaceful = yield from _draft(preemptors, None, survey, Attempt(at, allies))
        draft = peaceful if len(peaceful.placed) >= required else draft
    # Nobody is evicted for pods beyond a gang's minimum, but those that fit are placed.
    placed = {preemptor.subject.uid for preemptor, _ in draft.placed}
    yield from _place([each for each in preemptors if each.subject.uid not in placed], draft, None)
    return _finished(draft, cluster)


def _draft(
    preemptors: Sequence[Preemptor], required: int | None, survey: Survey, attempt: Attempt
) -> Steps[Draft]:
    draft = Draft(survey, attempt)
    yield from _place(preemptors, draft, required)
    yield from draft.spare_the_needless()
    return draft


def _placing_order(preemptor: Preemptor) -> tuple[int, list[tuple[str, int]], str]:
    """Large pods first, while there is most choice."""
    requests = sorted(preemptor.subject.requests.items(), key=lambda item: ("/" not in item[0], item[0]))
    return (-preemptor.effective, [(name, -amount) for name, amount in requests], preemptor.subject.name)


def _place(preemptors: Sequence[Preemptor], draft: Draft, required: int | None) -> Steps[None]:
    """Stops once `required` are placed. With None, places all that fit without a victim."""
    # Pods that are alike share one search, so a large gang costs little more than its first pod.
    for alike in (yield from _runs_of_alike(preemptors, draft)):
        if required is not None and len(draft.placed) >= required:
            return
        search = draft.search(alike[0], _ceiling(alike[0]) if required is not None else -math.inf)
        yield
        for preemptor in alike if required is None else alike[: required - len(draft.placed)]:
            choice = yield from search.best()
            if choice is None or (required is None and choice.victims):
                break
            draft.place(preemptor, choice)
            search.reopen(choice.node)


def _runs_of_alike(preemptors: Sequence[Preemptor], draft: Draft) -> Steps[list[list[Preemptor]]]:
    if len(preemptors) < 2:
        return [[each] for each in preemptors]
    reservations = [held.reservation for view in draft.views.values() for held in view.held]
    runs: list[list[Preemptor]] = []
    last = None
    for each in preemptors:
        usable = [reservation.uid for reservation in reservations if each.can_use(reservation)]
        likeness = (
            shape(each),
            each.effective,
            each.may_preempt,
            each.from_tier,
            each.subject.placement,
            usable,
        )
        if likeness != last:
            runs.append([])
        runs[-1].append(each)
        last = likeness
        yield
    return runs


def _ceiling(preemptor: Preemptor) -> float:
    """No victim's own priority reaches this. Between jobs, pods' priorities do not count."""
    if not preemptor.may_preempt:
        return -math.inf
    return math.inf if preemptor.job else preemptor.effective


def _finished(draft: Draft, cluster: Cluster) -> Plan:
    placements = tuple(Placement(who, choice.node, draft.victims(choice)) for who, choice in draft.placed)
    unchecked = {name for each in placements for name in cluster.unchecked(each.preemptor.subject, each.node)}
    victims = {victim.uid: victim for placement in placements for victim in placement.victims}
    if _leaves_its_queue(draft):
        unchecked.add("queue")
    blocked = Counter(
        reason
        for uid, reason in draft.attempt.blocked.items()
        if reason not in _UNREMARKABLE and uid not in victims
    )
    count = len(victims)
    summary = (
        f"There is room after {count} eviction{'s' * (count > 1)}." if count else "Nothing has to be evicted."
    )
    return Plan(True, summary, placements, dict(sorted(blocked.items())), unchecked=tuple(sorted(unchecked)))


def _no_plan(preemptors: Sequence[Preemptor], draft: Draft, cluster: Cluster) -> Steps[Plan]:
    """Visits the nodes that the search could skip, to say what is in the way of the first pod left out."""
    placed = {preemptor.subject.uid for preemptor, _ in draft.placed}
    stuck = next(each for each in preemptors if each.subject.uid not in placed)
    attempt = draft.attempt
    attempt.blocked.clear()
    attempt.excluded.clear()
    for view in draft.views.values():
        attempt.choose(stuck, view)
        yield
    blocked = Counter(attempt.blocked.values())
    if len(attempt.excluded) == len(draft.views):
        summary = f"No node could take {stuck.subject.ref}, even empty."
    elif not stuck.may_preempt:
        summary = why_it_may_not_preempt(stuck)
    else:
        summary = f"No node has room for {stuck.subject.ref}, or victims that it may take to make room."
    return Plan(
        False,
        summary,
        blocked=dict(sorted(blocked.items())),
        excluded=dict(sorted(Counter(attempt.excluded.values()).items())),
        unchecked=tuple(sorted({name for each in preemptors for name in cluster.unchecked(each.subject)})),
    )


def _leaves_its_queue(draft: Draft) -> bool:
    return any(
        crosses_queues(who, victim) for who, choice in draft.placed for victim in draft.victims(choice)
    )

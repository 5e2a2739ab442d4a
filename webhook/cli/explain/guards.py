"""Everything that guards a possible victim, where a verdict gives only the first."""

import math
from collections.abc import Iterator

from webhook.model import names
from webhook.model.group import UNKNOWN_MINIMUM, PodGroup
from webhook.model.reservation import Reservation
from webhook.preemption import (
    Cache,
    MinRuntime,
    Reason,
    Snapshot,
    Victim,
    permanent_guard,
)


def guards_of(victim: Victim, snapshot: Snapshot, cache: Cache, at: float) -> Iterator[tuple[Reason, str]]:
    subject, budgets = victim.subject, snapshot.budgets
    everyone = (victim, *victim.members)
    if error := next((each.subject.parse_error for each in everyone if each.subject.parse_error), ""):
        yield Reason.PROTECTED, f"it cannot be read: {error}"
    if isinstance(subject, Reservation):
        if not victim.has_priority:
            yield Reason.RESERVATION_HAS_NO_PRIORITY, "nothing outranks it"
        if cache.ranker.policy.reservations.require_mark and not subject.marked:
            yield Reason.RESERVATION_NOT_MARKED, f'it lacks the label {names.PREEMPTIBLE}: "true"'
    elif victim.policy is None:
        yield Reason.NOT_OPTED_IN, "from pods whose priority comes from a tier"
    if victim.inside is not None and victim.inside.holds_capacity(at):
        yield Reason.FREES_NOTHING, f"from pods that cannot use {victim.inside.ref}, which it runs in"
    permanent = {permanent_guard(each) for each in everyone}
    if Reason.FREES_NOTHING in permanent:
        yield Reason.FREES_NOTHING, "it mirrors a static pod"
    if Reason.SYSTEM_CRITICAL in permanent:
        yield (
            Reason.SYSTEM_CRITICAL,
            f"it, or a pod of it, is in {names.SYSTEM_NAMESPACE} or has a system class",
        )
    elif Reason.PROTECTED in permanent and not error:
        holders = (each.subject for each in everyone)
        labels = {each.protection for each in holders if not isinstance(each, PodGroup)} - {""}
        yield Reason.PROTECTED, f"by {', '.join(sorted(labels))}"
    if at < (until := max(map(MinRuntime().lapses_at, everyone))):
        left = "no timestamp" if math.isinf(until) else f"{math.ceil(until - at)}s"
        yield Reason.MIN_RUNTIME, f"its minimum runtime is not over: {left} to go"
    bound = (pod for pod in victim.pods if any(key.reason is Reason.GANG_MINIMUM for key in pod.disruptions))
    for key, whole in {pod.pod.membership.group: pod.gang for pod in bound if pod.pod.membership}.items():
        if (gang := cache.gang(key)).minimum > 1:
            minimum = "that cannot be read" if gang.minimum == UNKNOWN_MINIMUM else f"of {gang.minimum}"
            spare = f"it can spare {max(gang.surplus, 0)}{', and past that goes only whole' * bool(whole)}"
            yield Reason.GANG_MINIMUM, f"gang {gang.group.name} has a minimum {minimum}; {spare}"
    binding = {key.name: key for key in victim.disruptions if key.reason is Reason.DISRUPTION_BUDGET}
    for budget in dict.fromkeys(each for pod in victim.pods for each in pod.budgets):
        allows, binds = budgets.get(budget, 0), "" if budget.name in binding else ", but does not bind here"
        yield budget.reason, f"{budget.name} allows {max(allows, 0)} more{binds}"

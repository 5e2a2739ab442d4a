"""The rules of docs/preemption.md, restated by brute force over a `World`. It shares no code with podrank."""

from collections import Counter
from itertools import combinations, product

from tests.support.random_clusters import MIN_RUNTIME, OVERRIDE, Hold


def holds_on(world, node):
    return [hold for hold in world.holds if hold.node == node.name and not hold.expired]


def holder_of(world, pod):
    """A Reservation that has expired, or is being deleted, has let go of its owners."""
    live = (hold for hold in world.holds if not hold.expired and not hold.terminating)
    return next((hold for hold in live if pod in hold.owners), None)


def welcomes(hold, pod):
    open_to_more = not (hold.expired or hold.terminating or (hold.once and hold.owners))
    return open_to_more and not isinstance(pod, Hold) and pod.claims == hold.claims


def with_owners(victims):
    """Every pod that goes."""
    taken = [victim for victim in victims if isinstance(victim, Hold) and not victim.terminating]
    return {*(v for v in victims if not isinstance(v, Hold)), *(pod for hold in taken for pod in hold.owners)}


def _job_priority(world, task):
    return world.gangs[task.namespace, task.gang][1] if task.gang else None


def _outranks(world, preemptor, victim):
    ours, theirs = _job_priority(world, preemptor), _job_priority(world, victim)
    same_job = (preemptor.namespace, preemptor.gang) == (victim.namespace, victim.gang)
    if ours is None or same_job or not world.policy["jobs"]["enablePreemptable"]:
        return victim.priority < preemptor.priority
    return (victim.priority if theirs is None else theirs) < ours


def _overrides(preemptor):
    return not isinstance(preemptor, Hold) and preemptor.priority >= OVERRIDE


def may_take(world, preemptor, victim):
    if victim.terminating:
        return True
    settings = world.policy["reservations"]
    if isinstance(victim, Hold):
        if not (isinstance(preemptor, Hold) or settings["podsMayPreempt"]):
            return False
        if victim.priority is None or (settings["requireMark"] and not victim.marked):
            return False
    elif isinstance(preemptor, Hold):
        return False
    if not _outranks(world, preemptor, victim):
        return False
    if _overrides(preemptor):
        return True
    holder = holder_of(world, victim)
    if (isinstance(victim, Hold) and victim.expired) or (holder and not welcomes(holder, preemptor)):
        return False
    too_young = MIN_RUNTIME if world.policy["victims"]["minRuntime"] != "0s" else 0
    guarded = [pod for pod in with_owners([victim]) if pod.namespace == "default" and not pod.terminating]
    return not any(pod.protected or pod.age < too_young for pod in guarded)


def within_limits(world, preemptor, victims):
    if _overrides(preemptor):
        return True
    settings = world.policy["victims"]
    alive = [pod for pod in world.pods if pod.node and pod.namespace == "default" and not pod.terminating]
    gone = with_owners(victims)
    for (namespace, name), (minimum, _) in world.gangs.items():
        members = {pod for pod in alive if (pod.namespace, pod.gang) == (namespace, name)}
        is_gang = settings["gangs"] == "Surplus" and minimum > 1
        if is_gang and members & gone and len(members - gone) < minimum:
            return False
    for (namespace, app), (allowed, desired) in world.budgets.items():
        healthy = {pod for pod in alive if (pod.namespace, pod.app) == (namespace, app) and pod.ready}
        lost = len(healthy & gone)
        overdrawn = lost and (lost > allowed or len(healthy) - lost < desired)
        if overdrawn and settings["disruptionBudgets"] == "Strict":
            return False
    return True


def _total(tasks):
    return sum((Counter(task.needs | {"pods": 1}) for task in tasks), Counter())


def _fits_last(world, node, victims, ways, newcomer):
    """`ways` has the Reservation, or None, by which each newcomer enters. The others are there already."""
    gone, via = with_owners(victims), ways[newcomer]
    present = [pod for pod in world.pods if pod.node == node.name and pod not in gone]
    present += [other for other in ways if other is not newcomer]
    present += [pod for pod in world.pods if pod.nominated == node.name and pod.priority >= newcomer.priority]
    used, ports = _total(present), {pod.port for pod in present}
    for hold in holds_on(world, node):
        inside = [pod for pod in present if pod in hold.owners or ways.get(pod) is hold]
        if hold is via:
            after = _total([*inside, newcomer])
            spills = any(after[name] > hold.needs[name] for name in hold.needs if name in newcomer.needs)
            if hold in victims or (hold.restricted and spills) or (hold.once and inside):
                return False
        elif hold not in victims:
            used += _total([hold]) - _total(hold.owners if hold.terminating else inside)
            ports.add(hold.port)
    return (
        all(used[name] + amount <= node.room[name] for name, amount in _total([newcomer]).items())
        and not (newcomer.port and newcomer.port in ports)
        and newcomer.zone in ("", node.zone)
        and (newcomer.tolerant or not node.tainted)
    )


def ways_in(world, node, newcomers):
    options = [[None, *(hold for hold in holds_on(world, node) if welcomes(hold, pod))] for pod in newcomers]
    return [dict(zip(newcomers, choice, strict=True)) for choice in product(*options)]


def fits(world, node, victims, newcomers):
    """A pod leaves a Reservation only for a newcomer that enters it."""
    holders = {holder_of(world, victim) for victim in victims} - {None}
    return any(
        holders <= set(ways.values())
        and all(_fits_last(world, node, victims, ways, pod) for pod in newcomers)
        for ways in ways_in(world, node, newcomers)
    )


def solutions(world, preemptor):
    """Every node and set of victims that would do."""
    for node in world.nodes:
        here = [*(pod for pod in world.pods if pod.node == node.name), *holds_on(world, node)]
        allowed = [each for each in here if may_take(world, preemptor, each)]
        for size in range(len(allowed) + 1):
            for victims in combinations(allowed, size):
                if within_limits(world, preemptor, victims) and fits(world, node, victims, [preemptor]):
                    yield node, victims

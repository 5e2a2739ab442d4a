"""Whole clusters, each with a few of the complications."""

from tests.seeded import constraints, guards, volumes
from tests.seeded.draft import Draft, container

FILTERED = (
    constraints.nominations,
    constraints.slow_terminations,
    constraints.taints,
    constraints.node_affinity,
    constraints.ports,
    constraints.pod_affinity,
    constraints.own_anti_affinity,
    constraints.others_anti_affinity,
    constraints.topology_spread,
    constraints.spread_past_a_closed_node,
    volumes.bound_volumes,
    volumes.zonal_volumes,
    volumes.static_volumes,
    volumes.provisioned_volumes,
    volumes.read_write_once_pod,
    volumes.inline_disks,
    volumes.attach_limits,
)
"""In the order in which they are added."""
SIMPLE = (constraints.nominations, constraints.taints, constraints.node_affinity, constraints.ports)
GUARDED = (
    guards.protection,
    guards.min_runtime,
    guards.mirror_pods,
    guards.terminations,
    guards.budgets,
    guards.gangs,
    guards.override,
)
FAVOURED = {
    constraints.nominations: 3,
    constraints.pod_affinity: 3,
    constraints.own_anti_affinity: 2,
    constraints.others_anti_affinity: 2,
    constraints.topology_spread: 4,
    constraints.spread_past_a_closed_node: 2,
    volumes.provisioned_volumes: 2,
    volumes.attach_limits: 2,
    guards.terminations: 2,
    guards.budgets: 4,
    guards.gangs: 5,
}
"""These have more ways to go wrong."""


def complicate(draft, complications, count):
    chosen = draft.rng.choices(complications, [FAVOURED.get(each, 1) for each in complications], k=count)
    for add in complications:
        if add in chosen:
            add(draft)
    return draft


def filtered(seed, name="c"):
    """No guard applies, so kube-scheduler is free to take the same victims."""
    return complicate(Draft(seed, name), FILTERED, 2 + seed % 3)


def guarded(seed):
    """Every filter and every guard."""
    return complicate(complicate(Draft(seed), FILTERED, seed % 3), GUARDED, 3)


def among_gangs(seed):
    """Most pods are in gangs, and the one that asks needs several to go."""
    draft = complicate(
        Draft(seed, most_nodes=3, most_pods=6), (*SIMPLE, guards.budgets, guards.protection), seed % 2
    )
    guards.gangs(draft)
    container(draft.question)["resources"]["requests"]["cpu"] = str(3 + seed % 3)
    return draft


def reserved(seed):
    """A pod asks, among Reservations."""
    draft = complicate(complicate(Draft(seed), SIMPLE, seed % 2), GUARDED, 2)
    guards.reservations(draft)
    return draft


def reserving(seed):
    """A Reservation asks."""
    draft = complicate(complicate(Draft(seed), SIMPLE, seed % 2), GUARDED[:-1], 2)
    guards.reservation_asks(draft)
    return draft


def _group(draft, complications, count):
    complicate(complicate(draft, complications, count), GUARDED, 2)
    guards.group_asks(draft)
    return draft


def group(seed):
    """A PodGroup asks, under every filter or among Reservations."""
    draft = _group(Draft(seed, waiting=2 + seed % 4), FILTERED if seed % 3 else SIMPLE, seed % 2 + 1)
    if seed % 3 == 0:
        guards.reservations(draft)
    return draft


def small_group(seed):
    """Small enough for brute force, with no filter in which the order of arrival counts."""
    draft = Draft(seed, most_nodes=3, most_pods=3, waiting=2 + seed % 3)
    return _group(draft, (*SIMPLE, constraints.host_anti_affinity), seed % 2)

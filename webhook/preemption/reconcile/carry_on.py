"""What pods and Reservations share: finding what is left of a recorded plan, and its next step."""

from collections.abc import Container, Mapping, Sequence

from msgspec.structs import replace

from webhook.model.names import SOFT_EVICTION
from webhook.model.reservation import Reservation
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.planner.plan import Demand, Plan, plan_for
from webhook.preemption.planner.simulation import Simulation
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reconcile.decision import Action, Delete, DryRun, Evict, Label
from webhook.preemption.steps import Steps
from webhook.preemption.victim import Victim

PREEMPTED_BY = "podrank.io/preempted-by"
"""The preemptor's UID. It says that the soft-eviction label is podrank's, and outlives the preemptor."""
CLOSED = "podrank.io/closed"
"""Says that it was podrank that set `spec.unschedulable`."""


def what_is_left(
    demand: Demand, nodes: Mapping[str, str], victims: Container[str], simulation: Simulation
) -> Steps[tuple[Plan, Simulation]]:
    """The fewest of the recorded `victims` that still make room, each preemptor on its recorded node.

    They are judged afresh, so a forged or outdated record gets nobody evicted who could not be anyway.
    """

    def pinned(preemptor: Preemptor) -> Preemptor:
        placement = preemptor.pod.placement
        node = placement.node_name or nodes.get(preemptor.pod.uid, "")
        return replace(preemptor, pod=replace(preemptor.pod, placement=replace(placement, node_name=node)))

    def recorded(victim: Victim) -> bool:
        return victim.going or any(each.uid in victims for each in (victim, *victim.parts))

    among = set(nodes.values()) if len(nodes) >= demand.required else None
    preemptors = [pinned(each) for each in demand.preemptors if among is None or each.pod.uid in nodes]
    return plan_for(replace(demand, preemptors=preemptors), simulation, recorded, among)


def pods_to_evict(victims: Sequence[Victim]) -> list[Victim]:
    return [pod for victim in victims for pod in victim.pods if not pod.going]


def dry_run(victims: Sequence[Victim]) -> tuple[Action, ...]:
    return (DryRun(tuple(victims)),) if pods_to_evict(victims) else ()


def removal(victims: Sequence[Victim], preemptor_uid: str, snapshot: Snapshot) -> tuple[Action, ...]:
    """The next step in removing them. A Reservation is closed first, or replacement pods would move in."""
    reservations = {each.uid: each.subject for each in victims if isinstance(each.subject, Reservation)}
    if labels := tuple(
        filter(None, (marks(each, preemptor_uid, close=True) for each in reservations.values()))
    ):
        return labels
    if pods_to_evict(victims):
        return DryRun(tuple(victims)), Evict(tuple(victims))
    # They go last and together: until then they hold the room against everyone else.
    held = (held for each in reservations.values() for held in snapshot.nodes[each.node].reservations)
    if any(each.owners for each in held if each.reservation.uid in reservations):
        return ()
    return tuple(map(Delete, reservations.values()))


def bears_marks(reservation: Reservation) -> bool:
    return PREEMPTED_BY in reservation.own_labels or CLOSED in reservation.own_labels


def marks(victim: Reservation, preemptor_uid: str | None, close: bool = False) -> Label | None:
    """What it takes to mark a victim or, with no preemptor, to undo that. Others' marks stay as they are."""
    labels = victim.own_labels
    wanted: dict[str, str | None] = {PREEMPTED_BY: None, CLOSED: None}
    if SOFT_EVICTION not in labels or (PREEMPTED_BY in labels and labels[SOFT_EVICTION] == "true"):
        wanted[SOFT_EVICTION] = "true" if preemptor_uid else None
        wanted[PREEMPTED_BY] = preemptor_uid
    if close and (not victim.closed or CLOSED in labels):
        wanted[CLOSED] = "true"
    changes = {key: value for key, value in wanted.items() if labels.get(key) != value}
    return Label(victim, changes, preemptor_uid is not None) if changes else None

"""What a Reservation holds, whom it lets in, and who goes with it."""

from tests.oracle.cluster import Reservation
from tests.oracle.labels import selects


def held_on(cluster, node):
    return [each for each in cluster.reservations if each.node == node.name and not each.expired]


def holder_of(cluster, pod):
    """A Reservation that has expired, or is being deleted, has let go of its owners."""
    live = (each for each in cluster.reservations if not each.expired and not each.terminating)
    return next((each for each in live if pod in each.owners), None)


def welcomes(reservation, pod):
    used_up = reservation.terms["allocateOnce"] and reservation.owners
    if reservation.expired or reservation.terminating or used_up or isinstance(pod, Reservation):
        return False
    return any(selects(owner["labelSelector"], pod.labels) for owner in reservation.terms["owners"])


def with_owners(victims):
    """Every pod that goes."""
    taken = [each for each in victims if isinstance(each, Reservation)]
    return {*victims, *(pod for each in taken if not each.terminating for pod in each.owners)} - {*taken}

"""Finds a pod, Reservation or PodGroup by name."""

from webhook.model.group import Dialect, PodGroup
from webhook.model.kinds import KOORDINATOR_GROUPS, POD_GROUPS
from webhook.model.meta import Ref
from webhook.preemption.state.cluster import Cluster, Subject


class NotFound(Exception):
    pass


class Ambiguous(Exception):
    pass


def find(ref: Ref, cluster: Cluster, api_version: str = "") -> Subject:
    """`api_version` chooses between PodGroups of different schedulers that share a name."""
    found: Subject | None
    if ref.kind == "Reservation":
        ref = Ref(ref.kind, "", ref.name)
        found = cluster.store.reservations.get(ref.name)
    else:
        ref = Ref(ref.kind, ref.namespace or "default", ref.name)
        pods = cluster.store.pods
        found = pods.get(ref.name, ref.namespace) if ref.kind == "Pod" else _group(ref, cluster, api_version)
    if found is None:
        raise NotFound(f"{ref} was not found")
    return found


def _group(ref: Ref, cluster: Cluster, api_version: str) -> PodGroup | None:
    namesakes = {
        kind.api_version: group
        for kind in POD_GROUPS
        if api_version in ("", kind.api_version)
        and (group := cluster.store.table(kind).get(ref.name, ref.namespace))
    }
    if len(namesakes) > 1:
        raise Ambiguous(f"{ref} exists in {' and '.join(namesakes)}; say which with apiVersion")
    if namesakes:
        return next(iter(namesakes.values()))
    # A Koordinator gang can consist of annotations alone.
    gang = cluster.ledger.gang((Dialect.KOORDINATOR, ref.namespace, ref.name))
    return (
        PodGroup(*gang.key, gang.minimum)
        if gang.members and api_version in ("", KOORDINATOR_GROUPS.api_version)
        else None
    )

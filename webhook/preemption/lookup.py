"""Finds a pod, Reservation or PodGroup by name."""

from webhook.model.group import Dialect, PodGroup
from webhook.model.kinds import KOORDINATOR_GROUPS, POD_GROUPS
from webhook.model.meta import Ref
from webhook.preemption.cache.cache import Cache
from webhook.preemption.victim import Subject

_DECLARED = (Dialect.BATCH, Dialect.PLUGINS, Dialect.KUBERNETES)
"""These have no minimum without their PodGroup."""


class NotFound(Exception):
    """There is no object of that name."""


class Ambiguous(Exception):
    """PodGroups of several APIs have that name."""


def find(ref: Ref, cache: Cache, api_version: str = "") -> Subject:
    """`api_version` chooses between PodGroups of different schedulers that share a name."""
    found: Subject | None
    if ref.kind == "Reservation":
        ref = Ref(ref.kind, "", ref.name)
        found = cache.store.reservations.get(ref.name)
    else:
        ref = Ref(ref.kind, ref.namespace or "default", ref.name)
        pods = cache.store.pods
        found = pods.get(ref.name, ref.namespace) if ref.kind == "Pod" else _group(ref, cache, api_version)
    if found is None:
        raise NotFound(f"{ref} was not found")
    return found


def _group(ref: Ref, cache: Cache, api_version: str) -> PodGroup | None:
    namesakes = {
        kind.api_version: group
        for kind in POD_GROUPS
        if api_version in ("", kind.api_version)
        and (group := cache.store.table(kind).get(ref.name, ref.namespace))
    }
    if len(namesakes) > 1:
        raise Ambiguous(f"{ref} exists in {' and '.join(namesakes)}; say which with apiVersion")
    if namesakes:
        return next(iter(namesakes.values()))
    # A gang can consist of labels or annotations alone.
    dialects = {"": list(Dialect), KOORDINATOR_GROUPS.api_version: [Dialect.KOORDINATOR]}.get(api_version, [])
    gangs = (
        cache.gang((dialect, ref.namespace, ref.name)) for dialect in dialects if dialect not in _DECLARED
    )
    return next((gang.group for gang in gangs if gang.members), None)

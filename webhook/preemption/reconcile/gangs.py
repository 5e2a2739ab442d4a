"""Finishes the eviction of a whole gang, whatever has become of its preemptor."""

from webhook.preemption.cache.cache import Cache
from webhook.preemption.cache.gangs import Gang
from webhook.preemption.reconcile.decision import Evict
from webhook.preemption.victim import gang_victim


def rest_of_gang(gang: Gang, cache: Cache) -> Evict | None:
    """The members that were part of an eviction that has begun. Later replacements are not."""
    running = [pod for pod in gang.members if pod.node and not (pod.terminating or pod.finished)]
    up_to = max((pod.gang_evicted_up_to for pod in running if pod.gang_evicted_up_to), default=None)
    if up_to is None or cache.ranker.policy.audits:
        return None
    replaced = any((pod.scheduled_at or 0) > up_to for pod in running)
    if replaced and not (gang.waiting or gang.below_minimum):
        return None  # It is whole again, so evicting the rest would only break it anew.
    members = [cache.victim(pod) for pod in running if (pod.scheduled_at or 0) <= up_to]
    # The mark is in a pod's status, so it counts only for pods that the policy lets go as a gang.
    members = [each for each in members if each.gang == gang.key]
    return Evict((gang_victim(gang.group, members, members[0].policy, None),)) if members else None

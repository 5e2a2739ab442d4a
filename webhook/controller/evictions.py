"""Evicts pods by UID, once the API server has confirmed what the cache said of them."""

import contextlib
from collections.abc import Callable, Sequence

from webhook.cluster.errors import ClusterError
from webhook.cluster.paths import object_path
from webhook.controller.client import Client, Outdated, each_of, read
from webhook.controller.pod_status import PodGone, condition, patch_status
from webhook.model.kinds import BUDGETS, PODS
from webhook.model.pod import GANG_CONDITION, Pod
from webhook.preemption import Cache, Gang, Victim, counts_as_placed, pods_to_evict

BUDGET_REFUSAL_SECONDS = 15
"""A budget recovers by itself, and the cache soon has it too."""
OTHER_REFUSAL_SECONDS = 120
"""An admission policy that refuses an eviction is unlikely to change its mind."""


class Refused(Exception):
    """The API server would not evict a pod. Its words may name another tenant's objects."""


class Evictor:
    """The evictions of one decision. What came of them is kept, also when one of them fails."""

    def __init__(
        self, client: Client, cache: Cache, overrides: bool, on_evicted: Callable[[Victim], None]
    ) -> None:
        self._client, self._cache, self._overrides, self._on_evicted = client, cache, overrides, on_evicted
        self.going: set[str] = set()
        """The UIDs of pods that were evicted, may have been, or were found to be going already."""
        self.refused: dict[str, float] = {}
        """By UID: for how long a pod should not be chosen again."""

    async def dry_run(self, victims: Sequence[Victim]) -> None:
        await each_of(self._gangs_losing_surplus(victims), self._confirm_surplus)
        await each_of(pods_to_evict(victims), self._try)

    async def evict(self, victims: Sequence[Victim]) -> None:
        single = [victim for victim in victims if not victim.is_whole_gang]
        await each_of(pods_to_evict(single), self._evict)
        await each_of((victim for victim in victims if victim.is_whole_gang), self._evict_gang)

    async def _evict_gang(self, gang: Victim) -> None:
        """At every moment some member that still runs bears the mark, from which any leader carries on."""
        *others, last = sorted(
            pods_to_evict([gang]), key=lambda each: each.pod.gang_evicted_up_to is not None
        )
        up_to = max(each.pod.gang_evicted_up_to or each.pod.scheduled_at or 1 for each in (*others, last))

        async def mark(member: Victim) -> None:
            if member.pod.gang_evicted_up_to is None:
                await self._set_condition(member.pod, GANG_CONDITION, "Preempted", up_to)

        await mark(last)
        try:
            await each_of(others, self._evict)
        except Refused:
            await each_of((each for each in others if each.uid not in self.going), mark)
            await self._evict(last)
            raise
        await self._evict(last)

    async def _try(self, victim: Victim) -> None:
        pod, live = victim.pod, await self._client.live_pod(victim.pod.namespace, victim.pod.name)
        if live is None or live.uid != pod.uid or live.terminating or live.finished:
            self.going.add(pod.uid)
        elif (live.protection, live.membership, live.ready) != (pod.protection, pod.membership, pod.ready):
            raise Outdated(f"{pod.ref} has changed")
        else:
            await self._evict_or_delete(victim, dry_run=True)

    async def _evict(self, victim: Victim) -> None:
        if victim.uid in self.going:
            return
        budget = min(((each.namespace, each.name) for each in victim.budgets), default=None)
        # A pod under several is deleted directly, and must not overtake another's look at them.
        turn = budget and self._client.budget_turn(*budget, lapses=len(victim.budgets) == 1)
        try:
            async with turn or contextlib.nullcontext():
                found = await self._evict_or_delete(victim, dry_run=False)
        except ClusterError as error:
            if 400 <= error.status < 500 or not (found := await self._went_all_the_same(victim.pod)):
                raise
        self.going.add(victim.uid)
        if found:
            self._on_evicted(victim)

    async def _went_all_the_same(self, pod: Pod) -> bool:
        """After an eviction that got no answer. If this read gets none either, the pod counts as going."""
        self.going.add(pod.uid)
        live = await self._client.live_pod(pod.namespace, pod.name)
        went = live is None or live.uid != pod.uid or live.terminating
        # The call may yet arrive, and no API would stop a gang's surplus from being spent twice.
        if not went and pod.membership is None:
            self.going.discard(pod.uid)
        return went

    async def _evict_or_delete(self, victim: Victim, dry_run: bool) -> bool:
        try:
            try:
                return await self._remove(victim.pod, dry_run, delete=False)
            except ClusterError as error:
                if not (_is_about_budgets(error) and await self._may_delete(victim)):
                    raise
            return await self._remove(victim.pod, dry_run, delete=True)
        except ClusterError as error:
            if seconds := _refusal_seconds(error):
                self.refused[victim.uid] = seconds
                raise Refused(str(error)) from error
            raise

    async def _may_delete(self, victim: Victim) -> bool:
        """Where the verdicts allow what the Eviction API cannot. Nothing then checks a budget but this."""
        if self._overrides or not (victim.strict_budgets or victim.inside):
            return True
        pod, counted = victim.pod, {budget.name for budget in victim.budgets}
        if len(counted) < 2:
            return False
        budgets = [
            await read(BUDGETS, bytes(each)) for each in await self._client.listed(BUDGETS, pod.namespace)
        ]
        covering = [each for each in budgets if each.selector and each.selector.matches(pod.labels)]
        return all(
            each.name in counted and (each.disruptions_allowed > 0 or not pod.ready) for each in covering
        )

    async def _remove(self, pod: Pod, dry_run: bool, delete: bool) -> bool:
        """False if it has gone."""
        # In the query too, or other webhooks would take the dry run for a real one.
        query = {"dryRun": "All"} if dry_run else {}
        options = {"preconditions": {"uid": pod.uid}, "dryRun": list(query.values())}
        if delete and not dry_run:
            # As the Eviction API does, so that a Job's podFailurePolicy still works.
            await self._set_condition(pod, "DisruptionTarget", "PreemptionByPodrank")
        try:
            async with self._client.writing() as api:
                if delete:
                    await api.delete(object_path(PODS, pod.namespace, pod.name), options, query)
                else:
                    metadata = {"name": pod.name, "namespace": pod.namespace}
                    body = {
                        "apiVersion": "policy/v1",
                        "kind": "Eviction",
                        "metadata": metadata,
                        "deleteOptions": options,
                    }
                    await api.create(object_path(PODS, pod.namespace, pod.name, "eviction"), body, query)
        except ClusterError as error:
            if error.status == 404:
                return False
            raise
        return True

    async def _set_condition(self, pod: Pod, kind: str, reason: str, at: float | None = None) -> None:
        with contextlib.suppress(PodGone):
            await patch_status(self._client, pod, {"conditions": [condition(kind, True, reason, "", at)]})

    def _gangs_losing_surplus(self, victims: Sequence[Victim]) -> list[tuple[Gang, set[str]]]:
        pods = pods_to_evict([victim for victim in victims if not victim.is_whole_gang])
        keys = {
            each.pod.membership.group
            for each in pods
            if each.pod.membership and each.policy and each.policy.gangs != "Ignore"
        }
        gangs = () if self._overrides else map(self._cache.gang, keys)
        return [(gang, {each.uid for each in pods}) for gang in gangs if gang.minimum > 1]

    async def _confirm_surplus(self, losing: tuple[Gang, set[str]]) -> None:
        """No API counts a gang's members, so a late watch could let too many go."""
        (gang, victims), evicted = losing, self._cache.assumptions.evicted
        staying = [
            pod
            for pod in gang.members
            if counts_as_placed(pod) and pod.uid not in victims and pod.uid not in evicted
        ]
        live = await each_of(staying, lambda pod: self._client.live_pod(pod.namespace, pod.name))
        uids = {pod.uid for pod in staying}
        if sum(1 for pod in live if pod and pod.uid in uids and counts_as_placed(pod)) < gang.minimum:
            raise Outdated(f"{gang.group.ref} has lost members")


def _refusal_seconds(error: ClusterError) -> float:
    """Zero for a fault of the API server or a right that podrank lacks, which no other victim would cure."""
    if _is_about_budgets(error):
        return BUDGET_REFUSAL_SECONDS
    by_policy = error.status in (400, 403, 422) and "is forbidden: User" not in str(error)
    return OTHER_REFUSAL_SECONDS if by_policy or "denied the request" in str(error) else 0


def _is_about_budgets(error: ClusterError) -> bool:
    """A 429 may also be the API server's own rate limit, and a 500 anything."""
    return (
        error.status == 429 and "disruption budget" in str(error)
    ) or "more than one PodDisruptionBudget" in str(error)

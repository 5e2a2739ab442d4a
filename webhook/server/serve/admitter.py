"""Takes an admission request through the rules, once all that they need is at hand."""

import time
from collections.abc import Callable
from functools import partial

from webhook.admission.outcome import Outcome, Patched, Unchanged
from webhook.admission.pods import admit_pod, put_back_on_base
from webhook.admission.review import AnyRequest, PodUpdate, is_mirror
from webhook.admission.updates import admit_update
from webhook.cluster.managed_classes import ManagedClasses
from webhook.model.meta import NO_LABELS
from webhook.model.names import PROBE
from webhook.model.pod_json import PodJson
from webhook.model.priority_request import read_tier_label
from webhook.policy.managed import base_in
from webhook.policy.rank import GroupRank
from webhook.policy.ranker import Ranker, rank_of_group
from webhook.server.http import Failure
from webhook.server.serve.live_cache import LiveCache, class_failure
from webhook.server.service import Context

WAIT_SECONDS = 3.0
"""For all the live reads and waits of one request. The chart's shortest timeout is a second more."""

_NOT_OURS = Unchanged("only new pods are ranked")
_MIRROR = Unchanged("a mirror pod only reflects what its node runs")
_PROBE = Unchanged("it is a dry run that tries a class name on other policies")
_NOT_OPTED_IN = Unchanged("its namespace has not opted in")


class Admitter:
    """Answers admission requests under the current policy."""

    def __init__(self, context: Context, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self.ranker = Ranker(
            context.store, context.policy.current, context.own_namespace, context.preempt_for
        )
        self.classes = ManagedClasses(context.api, self.ranker, clock) if context.api else None
        self._cache = LiveCache(context.api, self.ranker, clock)
        context.policy.subscribe(self.ranker.use)
        if classes := self.classes:
            context.policy.subscribe(lambda _policy: classes.wake())

    async def admit(self, request: AnyRequest) -> Outcome:
        pod = request.object
        if not isinstance(pod, PodJson):
            return _NOT_OURS
        if isinstance(request, PodUpdate):
            old = request.old_object
            return admit_update(pod, old, self.ranker.catalog) if old else _NOT_OURS
        if is_mirror(pod, request.user_info):
            return _MIRROR
        if request.dry_run and PROBE in (pod.metadata.labels or NO_LABELS):
            return _PROBE
        try:
            return await self._admit_pod(pod, request.namespace, self._clock() + WAIT_SECONDS)
        except Failure as failure:
            # Audit mode stops no pod, except one that could take a managed class past a quota.
            if not self.ranker.policy.audits or base_in(pod.spec.priority_class_name or ""):
                raise
            return Unchanged("Audit mode", (f"would have failed outside Audit mode: {failure}",))

    async def _admit_pod(self, pod: PodJson, namespace: str, deadline: float) -> Outcome:
        ranker, classes, named = self.ranker, self.classes, pod.spec.priority_class_name or ""
        # The API server seldom calls for a namespace that has not opted in, so it may know better.
        current, group = partial(ranker.namespace_policy, namespace), None
        if not (governing := current()) and (live := await self._cache.namespace(namespace, deadline)):
            current = partial(live.policy, ranker)
        if governing := governing or current():
            group = await self._catch_up(pod, namespace, governing.rule.default_class, deadline)
        # Any wait may bring a new policy or quota, so the answer that counts is the one that needs none.
        while governing := current():
            outcome = admit_pod(pod, governing, ranker, group)
            if not (isinstance(outcome, Patched) and (fields := outcome.fields) and classes):
                return outcome
            if fields.class_name == named or classes.usable(fields):
                return outcome
            if not await self._cache.comes_true(partial(classes.usable, fields), deadline):
                raise class_failure(fields.class_name, classes.obstacle(fields))
        return put_back_on_base(pod, ranker.catalog) if base_in(named) else _NOT_OPTED_IN

    async def _catch_up(
        self, pod: PodJson, namespace: str, default_class: str | None, deadline: float
    ) -> GroupRank | None:
        """Brings in every class that the pod could get, and returns the rank of its PodGroup."""
        spec, group = pod.spec, None
        if not self._cache.agrees_with(spec):
            await self._cache.require_class(spec.priority_class_name or "", deadline)
        if spec.scheduling_group and (group_name := spec.scheduling_group.pod_group_name):
            group = rank_of_group(await self._cache.pod_group(namespace, group_name, deadline))
        for name in (
            read_tier_label(pod.metadata.labels or NO_LABELS),
            default_class,
            group and group.class_name,
        ):
            if name and self.ranker.catalog.base(name) is None:
                await self._cache.look_for_class(name, deadline)
        return group

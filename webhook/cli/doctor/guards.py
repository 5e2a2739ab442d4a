"""Whether anything enforces the guards, and whose pods can still get past them."""

import time
from collections.abc import AsyncIterator, Collection, Iterator
from datetime import datetime

from webhook.cli.doctor.findings import Finding, failure, listed, ok, warning
from webhook.cli.doctor.installation import Installation, find
from webhook.cli.doctor.sidecar import LAST_CALL, SidecarMetrics
from webhook.cli.installation import schedulers_of
from webhook.cluster.listing import list_into
from webhook.cluster.paths import resource_path
from webhook.controller.leader import LEASE_NAME
from webhook.model.kinds import PODS
from webhook.model.names import HIGHEST_USER_PRIORITY, NEVER
from webhook.policy.ranker import Ranker

NAMED = 50
LEASE_SECONDS = 60
"""Four times the Lease's duration, since this machine's clock is not the leader's."""
SCHEDULER_NAMES = {"kube-scheduler": "default-scheduler"}
"""The schedulerName that an extender's caller is taken to serve, where the two differ."""


async def check_guards(podrank: Installation, metrics: SidecarMetrics) -> AsyncIterator[Finding]:
    webhook, sidecar = (schedulers_of(podrank.workload(command)) for command in ("serve", "decide"))
    if webhook != sidecar:
        yield failure(
            f"Only one of the two servers has --preempt-for {listed(sorted(webhook ^ sidecar))}, "
            + ("so nobody preempts for its pods." if webhook - sidecar else "so its pods are not guarded."),
            "Give both the same flags, as the chart's decide.preemptFor does.",
        )
        return
    extended = {SCHEDULER_NAMES.get(caller, caller) for caller in metrics.highest(LAST_CALL, "scheduler")}
    if not (sidecar or extended):
        yield failure(
            "Nothing enforces the guards: podrank preempts for no scheduler, and no call to the extender was "
            "seen. Protection labels, budgets, minimum runtimes and gangs do not hold.",
            "Set the chart's decide.enabled=true and decide.preemptFor={default-scheduler}.",
        )
        return
    if sidecar and not await _has_leader(podrank):
        yield failure(
            f"No sidecar has renewed the Lease {LEASE_NAME} for a minute, so no ranked pod can preempt.",
            f"See why with: kubectl -n {podrank.namespace} logs -l app.kubernetes.io/name=podrank -c decide",
        )
    elif podrank.ranker.policy.audits:
        yield warning("In Audit mode no guard is enforced.", "Set mode: Enforce when you are ready.")
        return
    else:
        yield ok(f"The guards hold for pods of {listed(sorted(sidecar | extended))} in opted-in namespaces.")
    await list_into(podrank.api, PODS, podrank.ranker.store.pods)
    for finding in ways_past(podrank.ranker, extended):
        yield finding


def ways_past(ranker: Ranker, extended: Collection[str]) -> Iterator[Finding]:
    """Going by today's pods. `extended` are the schedulers that ask the extender."""
    pods = [pod for pod in ranker.store.pods if not pod.finished]
    ranked = [pod for pod in pods if ranker.namespace_policy(pod.namespace)]
    lowest = min((pod.priority or 0 for pod in ranked), default=HIGHEST_USER_PRIORITY)
    unguarded = [
        pod
        for pod in pods
        if pod.preemption_policy != NEVER
        and lowest < (pod.priority or 0) <= HIGHEST_USER_PRIORITY
        and pod.ask.scheduler not in extended
    ]
    if others := {pod.ask.scheduler for pod in ranked} - {*ranker.preempt_for, *extended}:
        yield warning(
            f"Pods with these schedulerNames can preempt past the guards: {listed(sorted(others), NAMED)}.",
            "Add each that is built on kube-scheduler to decide.preemptFor. Volcano needs the extender.",
        )
    if outside := {pod.namespace for pod in unguarded if not ranker.namespace_policy(pod.namespace)}:
        yield warning(
            "These namespaces have not opted in, and have pods that outrank guarded ones, so they can "
            f"preempt past the guards: {listed(sorted(outside), NAMED)}.",
            "Label them podrank.io/enabled=true, or give their PriorityClasses preemptionPolicy: Never.",
        )
    if older := sorted(
        f"{pod.namespace}/{pod.name}"
        for pod in unguarded
        if not pod.node and pod.namespace not in outside and pod.ask.scheduler in ranker.preempt_for
    ):
        yield warning(
            f"The scheduler still preempts for these waiting pods, past the guards: {listed(older)}.",
            "Create them again, so that podrank admits them.",
        )


async def _has_leader(podrank: Installation) -> bool:
    path = resource_path("coordination.k8s.io/v1", "leases", podrank.namespace, LEASE_NAME)
    spec = (await find(podrank.api, path)).get("spec", {})
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return False
    return time.time() - datetime.fromisoformat(spec["renewTime"]).timestamp() < LEASE_SECONDS

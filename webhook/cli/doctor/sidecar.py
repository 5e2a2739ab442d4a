"""Whether the sidecar can answer, and whether any scheduler asks it, going by its metrics."""

import time
from collections.abc import AsyncIterator, Iterable, Iterator

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from webhook.cli.doctor.findings import Finding, failure, listed, ok, warning
from webhook.cli.doctor.installation import Installation, find
from webhook.cli.installation import OURS, Workload
from webhook.cluster.errors import ClusterError
from webhook.model.kinds import ALL_KINDS

FRESH = "podrank_cache_fresh"
PAUSED = "podrank_evictions_paused"
LAST_CALL = "podrank_extender_last_call_timestamp_seconds"
REFUSED = "podrank_callers_refused_total"
CLIENT_EXPIRY = "podrank_client_certificate_expiry_timestamp_seconds"

OPTIONAL = {kind.resource for kind in ALL_KINDS if kind.optional}
DAY = 86400
RENEW_DAYS = 30
SCRAPE_SECONDS = 10


class SidecarMetrics:
    """The samples of every replica. Empty until `check` has read them."""

    def __init__(self, samples: Iterable[Sample] = ()) -> None:
        self.samples = list(samples)

    def highest(self, name: str, label: str) -> dict[str, float]:
        """By that label's value, leaving out those at 0."""
        ascending = sorted((each for each in self.samples if each.name == name), key=lambda each: each.value)
        return {each.labels[label]: each.value for each in ascending if each.value}

    async def check(self, podrank: Installation, url: str | None) -> AsyncIterator[Finding]:
        if (sidecar := podrank.workload("decide")) is None:
            return
        port = (sidecar.flag("--probe-listen") or "").rpartition(":")[2]
        try:
            pages = [await _fetch(url)] if url else await _through_api(podrank, sidecar, port)
            families = (family for page in pages for family in text_string_to_metric_families(page.decode()))
            self.samples = [sample for family in families for sample in family.samples]
        except (ClusterError, aiohttp.ClientError, TimeoutError, ValueError) as error:
            name = sidecar.deployment["metadata"]["name"]
            yield warning(
                f"Could not read the sidecar's metrics: {str(error) or 'timed out'}",
                f"Run kubectl -n {podrank.namespace} port-forward deployment/{name} {port}, "
                f"and pass --sidecar-metrics http://127.0.0.1:{port}/metrics",
            )
            return
        for finding in judge(self, now=time.time()):
            yield finding


def judge(metrics: SidecarMetrics, *, now: float) -> Iterator[Finding]:
    highest = metrics.highest
    stale = {each.labels["resource"] for each in metrics.samples if each.name == FRESH and not each.value}
    look = "Wait if it has just started; otherwise look for watch_failed in its log."
    if needed := sorted(stale - OPTIONAL):
        yield failure(
            f"A sidecar's cache of {listed(needed)} is not current, so it allows no preemption.", look
        )
    elif stale:
        yield warning(
            f"A sidecar cannot read {listed(sorted(stale))}, so pods that use them cannot preempt.", look
        )
    if any(each.name == PAUSED and each.value for each in metrics.samples):
        yield failure(
            "Evictions are paused, since ten plans in a row did not get their preemptor bound.",
            "Check that each scheduler in decide.preemptFor honours nominations.",
        )
    for name, expiry in highest(CLIENT_EXPIRY, "caller").items():
        if (days := int((expiry - now) // DAY)) < RENEW_DAYS:
            renew = "Issue a new one with: podrank certificate client"
            if days < 0:
                yield failure(f"The client certificate of {name} has expired.", renew)
            else:
                yield warning(f"The client certificate of {name} has {days} days left.", renew)
    calls = highest(LAST_CALL, "scheduler")
    for scheduler, last in sorted(calls.items()):
        yield ok(f"{scheduler} last called the extender {max(0, now - last) / 60:.0f} min ago.")
    if not calls and highest(REFUSED, "reason"):
        yield failure(
            "The sidecar has refused callers, and no scheduler has got through.",
            "Check the scheduler's client certificate against decide.clientNames, or its token.",
        )


async def _through_api(podrank: Installation, sidecar: Workload, port: str) -> list[bytes]:
    """From every replica, since a scheduler keeps to one."""
    path = f"/api/v1/namespaces/{podrank.namespace}/pods"
    wanted = sidecar.deployment["spec"]["selector"]["matchLabels"].items()
    names = [
        pod["metadata"]["name"]
        for pod in (await find(podrank.api, path, OURS)).get("items") or ()
        if wanted <= pod["metadata"]["labels"].items() and pod["status"].get("phase") == "Running"
    ]
    if not names:
        raise ClusterError("no sidecar pod is running")
    return [await podrank.api.call("GET", f"{path}/{name}:{port}/proxy/metrics") for name in names]


async def _fetch(url: str) -> bytes:
    timeout = aiohttp.ClientTimeout(total=SCRAPE_SECONDS)
    async with aiohttp.request("GET", url, timeout=timeout, raise_for_status=True) as response:
        return await response.read()

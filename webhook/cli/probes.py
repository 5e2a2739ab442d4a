"""Dry-run pods, which show what a cluster's admission does without storing anything."""

import asyncio
from collections.abc import Iterable
from typing import Any, NamedTuple

from webhook.cluster.api import Api
from webhook.cluster.errors import ClusterError
from webhook.cluster.paths import object_path
from webhook.model import names
from webhook.model.kinds import PODS
from webhook.preview.report import Swap

CALL_SECONDS = 40
"""Past the longest timeout that a webhook may have, so that the API server's own error arrives."""
MOST_SWAPS = 50
"""Each costs up to two dry runs."""
_AT_ONCE = 5


class SwapResults(NamedTuple):
    """What the dry runs of some swaps showed."""

    refused: dict[Swap, str]
    """With the API server's message."""
    untried: dict[Swap, str]
    """With the reason."""


async def dry_run_pod(api: Api, namespace: str, class_name: str, labels: dict[str, str]) -> bytes:
    path = object_path(PODS, namespace)
    return await api.create(path, _pod(class_name, labels), {"dryRun": "All"}, seconds=CALL_SECONDS)


async def try_swaps(api: Api, swaps: Iterable[Swap]) -> SwapResults:
    """Finds the managed names that are refused where the original name is not."""
    results, turn, wanted = SwapResults({}, {}), asyncio.Semaphore(_AT_ONCE), list(swaps)

    async def try_swap(swap: Swap) -> None:
        async with turn:
            with_managed = await _refusal(api, swap.namespace, swap.managed)
            if not with_managed or "exceeded quota" in with_managed:
                return
            if "no PriorityClass with name" in with_managed:
                results.untried[swap] = "podrank has not created its classes yet"
            elif with_managed.replace(swap.managed, swap.original) == await _refusal(
                api, swap.namespace, swap.original
            ):
                results.untried[swap] = f"a pod is refused whatever its class: {with_managed}"
            else:
                results.refused[swap] = with_managed

    await asyncio.gather(*map(try_swap, wanted[:MOST_SWAPS]))
    results.untried.update(dict.fromkeys(wanted[MOST_SWAPS:], f"only the first {MOST_SWAPS} are tried"))
    return results


def what_to_allow(swaps: Iterable[Swap]) -> str:
    pairs = sorted({f"{each.managed} wherever it allows {each.original or 'no class'}" for each in swaps})
    return f"Have that policy allow {', and '.join(pairs)}."


async def _refusal(api: Api, namespace: str, class_name: str) -> str:
    try:
        await dry_run_pod(api, namespace, class_name, {names.PROBE: "true"})
    except ClusterError as error:
        return str(error)
    return ""


def _pod(class_name: str, labels: dict[str, str]) -> dict[str, Any]:
    """Small, and within the restricted Pod Security profile."""
    amounts = {"cpu": "100m", "memory": "64Mi"}
    container = {
        "name": "probe",
        "image": "podrank-probe:dry-run",
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": {
            "runAsNonRoot": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "podrank-dry-run", "labels": labels},
        "spec": {"priorityClassName": class_name, "containers": [container]},
    }

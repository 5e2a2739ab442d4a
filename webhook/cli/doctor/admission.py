"""Proves that the API server reaches the webhook, with pods that are never stored."""

from collections.abc import AsyncIterator, Iterator

import msgspec

from webhook.cli.doctor.findings import Finding, failure, listed, ok, warning
from webhook.cli.doctor.installation import Installation
from webhook.cli.probes import dry_run_pod, try_swaps, what_to_allow
from webhook.cluster.errors import ClusterError
from webhook.model import names
from webhook.model.priority_request import PriorityRequest
from webhook.policy.managed import base_in
from webhook.policy.rank import Rank
from webhook.preview.report import Swap

NAMESPACES_TRIED = 5
"""A namespace's own quotas or policies may refuse the pod, which says nothing about podrank."""

_ENTRY = 'webhook "pods.podrank.io"'


async def check_webhook(podrank: Installation, chosen: str | None) -> AsyncIterator[Finding]:
    opt_in = f"kubectl label namespace {chosen or 'NAME'} {names.OPT_IN}=true"
    if podrank.configuration is None:
        return
    if chosen and chosen not in podrank.opted_in:
        yield failure(f"podrank does not rank pods in namespace {chosen}.", f"Choose another, or: {opt_in}")
        return
    if not podrank.opted_in:
        yield warning("No namespace has opted in, so the webhook could not be tried.", opt_in)
        return
    for namespace in [chosen] if chosen else list(podrank.opted_in)[:NAMESPACES_TRIED]:
        try:
            yield await _try_in(podrank, namespace)
            return
        except ClusterError as error:
            refusal = error
    yield failure(
        f"A dry-run pod was refused, though not by podrank: {refusal}",
        "Name a namespace where you may create pods with --namespace.",
    )


async def check_managed_names(podrank: Installation, chosen: str | None) -> AsyncIterator[Finding]:
    """Another admission policy may allow only the class names that it knows."""
    namespaces = [name for name in podrank.opted_in if chosen in (None, name)][:NAMESPACES_TRIED]
    swaps = [swap for namespace in namespaces for swap in _likely_swaps(podrank, namespace)]
    refused, untried = await try_swaps(podrank.api, swaps)
    if refused:
        where = listed(sorted({swap.namespace for swap in refused}))
        yield failure(
            f"Another admission policy refuses managed classes in {where}: {refused[min(refused)]}",
            what_to_allow(refused),
        )
    elif swaps and len(untried) == len(swaps):
        yield warning(
            f"The managed classes could not be tried on other admission policies: {untried[swaps[0]]}",
            "Name a namespace where you may create pods with --namespace.",
        )
    elif swaps:
        yield ok(f"No other admission policy refuses the {len(swaps) - len(untried)} managed names tried.")


def _likely_swaps(podrank: Installation, namespace: str) -> Iterator[Swap]:
    ranker, governing = podrank.ranker, podrank.opted_in[namespace]
    named = (PriorityRequest(name) for name in sorted(ranker.catalog.classes) if base_in(name) is None)
    for ask in (PriorityRequest(), *named):
        ranked = ranker.rank(ask, governing)
        if isinstance(ranked, Rank) and base_in(ranked.fields.class_name):
            yield Swap(namespace, ask.class_name, ranked.fields.class_name)


async def _try_in(podrank: Installation, namespace: str) -> Finding:
    reached = f"The API server reaches the webhook: podrank answered for a dry-run pod in {namespace}."
    for class_name in ["", *_two_variants(podrank)]:
        try:
            reply = await dry_run_pod(podrank.api, namespace, class_name, {})
        except ClusterError as error:
            if f"{_ENTRY} denied" in str(error):
                return ok(reached)
            if f"failed calling {_ENTRY}" in str(error):
                return failure(
                    f"Pods cannot be created in {namespace}: {error}", _advice(podrank, str(error))
                )
            raise
        if names.REASON in msgspec.json.decode(reply)["metadata"].get("annotations", {}):
            return ok(reached)
    return failure(
        f"A dry-run pod in {namespace} came back untouched: the webhook is skipped, or fails and is ignored.",
        f"Check the configuration's selectors. {_advice(podrank, '')}",
    )


def _two_variants(podrank: Installation) -> list[str]:
    """Both stand for one base, so podrank changes a pod that names one of them in any mode, Audit too."""
    catalog = podrank.ranker.catalog
    for tier in sorted(catalog.tiers, key=catalog.tiers.__getitem__):
        base = catalog.base(tier)
        pair = [base.fields(policy).class_name for policy in (names.NEVER, names.PREEMPT)] if base else []
        if pair and all(name in catalog.classes for name in pair):
            return pair
    return [name for name in catalog.classes if base_in(name)][:2]


def _advice(podrank: Installation, error: str) -> str:
    if "x509" in error or "tls:" in error:
        return f"The API server does not trust the certificate. See: {podrank.read_logs}"
    if "connection refused" in error or "no endpoints" in error:
        return f"No replica is ready. See why with: {podrank.read_logs}"
    if "server" in error.rpartition(_ENTRY)[2]:
        return f"The webhook answered with an error. See: {podrank.read_logs}"
    return (
        "Let the API server reach the pods' webhook port: look at firewalls and NetworkPolicies, "
        "and on an overlay network set hostNetwork."
    )

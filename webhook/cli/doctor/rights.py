"""Asks the API server whether each ServiceAccount may do what its process will try."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from webhook.cli.doctor.findings import Finding, failure, listed, ok
from webhook.cli.doctor.installation import REAPPLY, Installation, Workload
from webhook.model import kinds
from webhook.server.decide.reservations import LEASE_NAME

REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"


class Right(NamedTuple):
    verb: str
    resource: str
    """As kubectl spells it: plural[.group][/subresource]."""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.resource} {self.name}".rstrip()


async def check_rights(podrank: Installation) -> AsyncIterator[Finding]:
    for command, needs in (("serve", _webhook_needs), ("decide", _sidecar_needs)):
        if workload := podrank.workload(command):
            account, rights = workload.pod_spec["serviceAccountName"], list(needs(podrank, workload))
            answers = await asyncio.gather(*(_may(podrank, account, right) for right in rights))
            if refused := [str(right) for right, allowed in zip(rights, answers, strict=True) if not allowed]:
                yield failure(f"ServiceAccount {account} may not: {listed(refused)}.", REAPPLY)
            else:
                yield ok(f"ServiceAccount {account} has every right that `{command}` needs.")


def _watching(watched: Iterable[kinds.Kind[Any]]) -> Iterator[Right]:
    return (Right(verb, kind.resource) for kind in watched for verb in ("list", "watch"))


def _webhook_needs(podrank: Installation, webhook: Workload) -> Iterator[Right]:
    yield from _watching(kinds.ADMISSION_KINDS)
    yield Right("get", kinds.NAMESPACES.resource)
    yield from (Right(verb, kinds.PRIORITY_CLASSES.resource) for verb in ("get", "create"))
    if secret := webhook.flag("--cert-secret"):
        yield Right("create", "secrets", podrank.namespace)
        yield from (Right(verb, "secrets", podrank.namespace, secret) for verb in ("get", "patch"))
    if name := webhook.flag("--webhook-configuration"):
        resource = "mutatingwebhookconfigurations.admissionregistration.k8s.io"
        yield from (Right(verb, resource, name=name) for verb in ("get", "patch"))


def _sidecar_needs(podrank: Installation, sidecar: Workload) -> Iterator[Right]:
    yield from _watching(kinds.ALL_KINDS)
    yield from (Right(verb, "events") for verb in ("create", "patch"))
    leases = "leases.coordination.k8s.io"
    yield Right("create", leases, podrank.namespace)
    yield from (Right(verb, leases, podrank.namespace, LEASE_NAME) for verb in ("get", "patch"))
    if secret := sidecar.flag("--cert-secret"):
        yield Right("get", "secrets", podrank.namespace, secret)
    action = podrank.ranker.policy.reservations.action
    if action != "Report":
        yield Right("patch", kinds.RESERVATIONS.resource)
    if action == "Evict":
        yield from (Right("delete", kinds.RESERVATIONS.resource), Right("create", "pods/eviction"))


async def _may(podrank: Installation, account: str, right: Right) -> bool:
    resource, _, subresource = right.resource.partition("/")
    plural, _, group = resource.partition(".")
    spec = {
        "user": f"system:serviceaccount:{podrank.namespace}:{account}",
        "groups": ["system:serviceaccounts", f"system:serviceaccounts:{podrank.namespace}"],
        "resourceAttributes": right._asdict()
        | {"resource": plural, "group": group, "subresource": subresource},
    }
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}
    return bool(msgspec.json.decode(await podrank.api.call("POST", REVIEWS, review))["status"]["allowed"])

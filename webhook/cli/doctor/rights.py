"""Asks the API server whether each ServiceAccount may do what its process will try."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from itertools import product
from typing import NamedTuple, get_args

import msgspec

from webhook.cli.doctor.findings import Finding, failure, listed, ok, warning
from webhook.cli.doctor.installation import REAPPLY, Installation
from webhook.cli.installation import Workload, schedulers_of
from webhook.cli.rights import Feature, Rule, Server, rules_for

REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"


class Right(NamedTuple):
    """The resourceAttributes of a SubjectAccessReview."""

    verb: str
    group: str
    resource: str
    subresource: str
    namespace: str
    name: str

    def __str__(self) -> str:
        resource = f"{self.resource}.{self.group}".rstrip(".") + f"/{self.subresource}".rstrip("/")
        return f"{self.verb} {resource} {self.name}".rstrip()


async def check_rights(podrank: Installation) -> AsyncIterator[Finding]:
    for server in get_args(Server):
        if workload := podrank.workload(server):
            account, needs = workload.pod_spec["serviceAccountName"], dict(_needs(podrank, server, workload))
            answers = await asyncio.gather(*(_may(podrank, account, right) for right in needs))
            if refused := [right for right, allowed in zip(needs, answers, strict=True) if not allowed]:
                report = warning if all(needs[right].optional for right in refused) else failure
                yield report(f"ServiceAccount {account} may not: {listed(map(str, refused))}.", REAPPLY)
            else:
                yield ok(f"ServiceAccount {account} has every right that `{server}` needs.")


def _needs(podrank: Installation, server: Server, workload: Workload) -> Iterator[tuple[Right, Rule]]:
    action = podrank.ranker.policy.reservations.action
    features = {
        Feature.OWN_CERTIFICATES: bool(workload.flag("--cert-secret")),
        Feature.PREEMPT_FOR: bool(schedulers_of(workload)),
        Feature.EXTENDER: bool(workload.flag("--client-name")),
        Feature.LABEL_RESERVATIONS: action == "Label",
        Feature.EVICT_RESERVATIONS: action == "Evict",
    }
    for rule in rules_for(server, (feature for feature, on in features.items() if on)):
        namespace = podrank.namespace if rule.own_namespace_only else ""
        for verb, resource in product(rule.verbs, rule.resources):
            plural, _, subresource = resource.partition("/")
            yield Right(verb, rule.api_group, plural, subresource, namespace, rule.resource_name), rule


async def _may(podrank: Installation, account: str, right: Right) -> bool:
    spec = {
        "user": f"system:serviceaccount:{podrank.namespace}:{account}",
        "groups": ["system:serviceaccounts", f"system:serviceaccounts:{podrank.namespace}"],
        "resourceAttributes": right._asdict(),
    }
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}
    return bool(msgspec.json.decode(await podrank.api.call("POST", REVIEWS, review))["status"]["allowed"])

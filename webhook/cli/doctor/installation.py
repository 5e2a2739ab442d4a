"""Finds podrank in a cluster, by the names that the chart gives its parts."""

from __future__ import annotations

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from webhook.cli.doctor.findings import Finding, failure, ok, warning
from webhook.cli.installation import Json as Json
from webhook.cli.installation import Workload, find_workload, list_deployments, schedulers_of
from webhook.cli.options import POLICY_CONFIG_MAP
from webhook.cluster.ca_bundle import Configuration, read_configuration
from webhook.cluster.listing import list_into
from webhook.cluster.paths import resource_path
from webhook.model.kinds import ADMISSION_KINDS
from webhook.model.store import Store
from webhook.policy.parse import InvalidPolicy, parse_policy
from webhook.policy.ranker import NamespacePolicy, Ranker
from webhook.policy.schema import Policy

if TYPE_CHECKING:
    from webhook.cluster.api import Api

NAME = "podrank"
ADMISSION_POLICIES = (
    ("validatingadmissionpolicies", "podrank-managed-classes"),
    ("validatingadmissionpolicies", "podrank-pending-policy"),
    ("validatingadmissionpolicybindings", "podrank-managed-classes"),
    ("validatingadmissionpolicybindings", "podrank-managed-classes-excluded"),
    ("validatingadmissionpolicybindings", "podrank-pending-policy"),
)
REAPPLY = "Apply the chart or manifests/install.yaml again."


@dataclass(frozen=True)
class Installation:
    api: Api
    namespace: str
    configuration: Configuration | None
    deployments: list[Json]
    ranker: Ranker
    policy_error: str | None
    """If set, `ranker` holds the default policy, which is not what the running pods use."""

    def workload(self, command: str) -> Workload | None:
        return find_workload(self.deployments, command)

    @property
    def opted_in(self) -> dict[str, NamespacePolicy]:
        namespaces = sorted(each.name for each in self.ranker.store.namespaces)
        return {name: terms for name in namespaces if (terms := self.ranker.namespace_policy(name))}

    @property
    def read_logs(self) -> str:
        return f"kubectl -n {self.namespace} logs deployment/{NAME} -c webhook"


async def find(api: Api, path: str, query: dict[str, str] | None = None) -> Json:
    """Empty if there is no such object."""
    return msgspec.json.decode(await api.get_or_none(path, query) or b"{}", type=Json)


def namespace_of(configuration: Configuration | None, otherwise: str) -> str:
    """podrank is wherever the API server calls it."""
    services = (
        webhook.client_config.service for webhook in (configuration.webhooks if configuration else ())
    )
    return next((service.namespace for service in services if service), otherwise)


async def discover(api: Api, own_namespace: str) -> Installation:
    configuration = await read_configuration(api, NAME)
    namespace = namespace_of(configuration, own_namespace)
    deployments = await list_deployments(api, namespace)
    config_map = await find(api, resource_path("v1", "configmaps", namespace, POLICY_CONFIG_MAP))
    policy, policy_error = Policy(), None
    try:
        policy = parse_policy(config_map["data"]["policy.yaml"].encode())
    except KeyError:
        policy_error = "it is missing, or has no key policy.yaml"
    except InvalidPolicy as error:
        policy_error = str(error)
    store = Store()
    for kind in ADMISSION_KINDS:
        await list_into(api, kind, store.table(kind))
    ranker = Ranker(store, policy, namespace, schedulers_of(find_workload(deployments, "serve")))
    return Installation(api, namespace, configuration, deployments, ranker, policy_error)


async def check_parts(podrank: Installation) -> AsyncIterator[Finding]:
    if podrank.configuration is None:
        yield failure(f"There is no MutatingWebhookConfiguration {NAME}, so no pod is ranked.", REAPPLY)
    if podrank.workload("serve") is None:
        yield failure(
            f"Namespace {podrank.namespace} has no podrank Deployment.",
            "Install podrank, or say where it is with --podrank-namespace.",
        )
    for deployment in podrank.deployments:
        name, wanted = deployment["metadata"]["name"], deployment["spec"]["replicas"]
        ready = deployment.get("status", {}).get("readyReplicas", 0)
        state = f"Deployment {name} has {ready} of {wanted} replicas ready."
        look = f"See why with: kubectl -n {podrank.namespace} describe deployment,pods"
        if ready == 0:
            yield failure(state, look)
        elif ready < wanted:
            yield warning(state, look)
        elif ready == 1:
            yield warning(state, "Run at least two, so that losing a node does not stop it.")
        else:
            yield ok(state)
    for plural, name in ADMISSION_POLICIES:
        if not await find(podrank.api, resource_path("admissionregistration.k8s.io/v1", plural, name=name)):
            yield failure(
                f"{plural}/{name} is missing, so a pod can get past a quota or the guards.", REAPPLY
            )

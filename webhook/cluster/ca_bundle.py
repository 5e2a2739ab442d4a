"""The MutatingWebhookConfiguration, of which podrank writes `caBundle` and nothing else."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec

from webhook.cluster.paths import resource_path
from webhook.model.meta import Wire

if TYPE_CHECKING:
    from webhook.cluster.api import Api


class _Metadata(Wire):
    name: str
    resource_version: str


class ServiceReference(Wire):
    """The Service through which the API server calls a webhook."""

    namespace: str
    name: str


class ClientConfig(Wire):
    """How the API server reaches a webhook, and which CAs it trusts."""

    service: ServiceReference | None = None
    ca_bundle: bytes = b""


class Webhook(Wire):
    """One entry of a MutatingWebhookConfiguration."""

    name: str
    client_config: ClientConfig


class Configuration(Wire):
    """A MutatingWebhookConfiguration, as it was read."""

    metadata: _Metadata
    webhooks: tuple[Webhook, ...] = ()

    @property
    def bundles(self) -> list[bytes]:
        return [webhook.client_config.ca_bundle for webhook in self.webhooks]


async def read_configuration(api: Api, name: str) -> Configuration | None:
    body = await api.get_or_none(_path(name))
    return None if body is None else msgspec.json.decode(body, type=Configuration)


async def publish(api: Api, configuration: Configuration, bundle: bytes) -> bool:
    """Whether anything had to change. Raises a 409 if the configuration has changed since it was read."""
    value = msgspec.to_builtins(bundle)
    changes = [
        {"op": "add", "path": f"/webhooks/{index}/clientConfig/caBundle", "value": value}
        for index, current in enumerate(configuration.bundles)
        if current != bundle
    ]
    if changes:
        metadata = configuration.metadata
        unchanged = {"op": "replace", "path": "/metadata/resourceVersion", "value": metadata.resource_version}
        await api.json_patch(_path(metadata.name), [unchanged, *changes])
    return bool(changes)


def _path(name: str) -> str:
    return resource_path("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations", name=name)

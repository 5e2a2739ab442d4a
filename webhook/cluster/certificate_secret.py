"""Reading and writing a Secret of certificates. Each write fails if another came first."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import msgspec

from webhook.cluster.paths import resource_path
from webhook.model.meta import Wire

if TYPE_CHECKING:
    from webhook.cluster.api import Api

DEFAULT_NAME = "podrank-certs"


class _Version(Wire):
    resource_version: str = ""


class Stored(Wire):
    """A Secret as it was read. With no resource version, there is none."""

    metadata: _Version = _Version()
    data: dict[str, bytes] = {}  # noqa: RUF012 (msgspec copies it)

    @property
    def exists(self) -> bool:
        return bool(self.metadata.resource_version)

    def __repr__(self) -> str:
        return f"Stored({', '.join(self.data)})"


class CertificateSecret:
    """One Secret of certificates, by name."""

    def __init__(self, api: Api, namespace: str, name: str) -> None:
        self._api, self._name = api, name
        self._collection = resource_path("v1", "secrets", namespace)
        self._path = resource_path("v1", "secrets", namespace, name)
        self.title = f"Secret {namespace}/{name}"

    async def read(self) -> Stored:
        body = await self._api.get_or_none(self._path)
        return Stored() if body is None else msgspec.json.decode(body, type=Stored)

    async def write(self, over: Stored, data: Mapping[str, bytes], remove: Iterable[str] = ()) -> Stored:
        """Keys in neither `data` nor `remove` stay. Raises a 409 if the Secret is no longer `over`."""
        encoded = msgspec.to_builtins(dict(data))
        if over.exists:
            patch = {
                "metadata": {"resourceVersion": over.metadata.resource_version},
                "data": dict.fromkeys(remove) | encoded,
            }
            reply = await self._api.merge_patch(self._path, patch)
        else:
            metadata = {"name": self._name, "labels": {"app.kubernetes.io/managed-by": "podrank"}}
            secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": encoded}
            reply = await self._api.create(self._collection, secret)
        return msgspec.json.decode(reply, type=Stored)

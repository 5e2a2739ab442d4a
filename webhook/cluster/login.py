"""Where the API server is, and who podrank is to it: from a kubeconfig, or the pod's service account."""

import asyncio
import os
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec
import yaml
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import ConfigException, load_incluster_config
from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger
from yarl import URL

from webhook.cluster.errors import ClusterError
from webhook.cluster.exec_plugin import PluginFailed, run_plugin
from webhook.cluster.proxies import proxy_for

Headers = list[tuple[str, str]]

_UNUSABLE = (
    *(ConfigException, PluginFailed, OSError, yaml.YAMLError, aiohttp.ClientError),
    *(AttributeError, LookupError, TypeError, ValueError),  # the library's, at a file of the wrong shape
)


class Impersonation(msgspec.Struct, frozen=True, rename="kebab"):
    """Whom to act as, under the names that a kubeconfig uses."""

    user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: Sequence[str] | None = None
    as_user_extra: Mapping[str, Sequence[str]] | None = None

    def headers(self) -> Headers:
        headers = [("Impersonate-User", self.user), ("Impersonate-Uid", self.as_uid)]
        headers += [("Impersonate-Group", group) for group in self.as_groups or ()]
        for key, values in (self.as_user_extra or {}).items():
            headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
        headers = [(name, value) for name, value in headers if value]
        if headers and not self.user:
            raise ValueError("acting as a group needs a user to act as too; give --as")
        if not all(value.isprintable() for _, value in headers):
            raise ValueError("a user or group to act as holds a control character")
        return headers


@dataclass(frozen=True, repr=False)
class Endpoint:
    """All that a request needs, as of one reading of the credentials."""

    url: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    impersonation: Headers
    configuration: Configuration

    async def headers(self) -> Headers:
        """The library reads a service account's token again each minute."""
        try:
            token = await self.configuration.get_api_key_with_prefix("BearerToken")
        except (ConfigException, OSError) as error:
            raise ClusterError(f"cannot refresh the credentials: {error}") from None
        return [("Authorization", token.strip()), *self.impersonation] if token else self.impersonation


class Login:
    """The credentials in use, which are read again when the API server refuses them."""

    endpoint: Endpoint

    def __init__(
        self, kubeconfig: Path | None, context: str | None, as_user: str | None, as_groups: Sequence[str]
    ) -> None:
        self._kubeconfig, self._context = kubeconfig, context
        self._as_user, self._as_groups = as_user, as_groups
        self._renewing = asyncio.Lock()

    async def renew(self, refused: Endpoint) -> None:
        """Calls that are refused together run a plugin once."""
        async with self._renewing:
            if self.endpoint is refused:
                await self.load()

    async def load(self) -> None:
        try:
            self.endpoint = await self._read()
        except _UNUSABLE as error:
            # A YAML error quotes the line it stopped at, which may hold a token.
            cause = "it is not valid YAML" if isinstance(error, yaml.YAMLError) else error
            account = "the pod's service account (outside a cluster, give --kubeconfig or --snapshot)"
            raise ClusterError(f"cannot use {self._kubeconfig or account}: {cause}") from None

    async def _read(self) -> Endpoint:
        settings = Configuration()
        if self._kubeconfig is None:
            load_incluster_config(settings)
            stored = Impersonation()
        else:
            stored = await _load_kubeconfig(self._kubeconfig, self._context, settings)
        # As in kubectl, each flag replaces only its own field.
        acting = msgspec.structs.replace(
            stored, user=self._as_user or stored.user, as_groups=self._as_groups or stored.as_groups
        )
        server = URL(settings.host or "")
        proxy = settings.proxy or proxy_for(server, os.environ)
        url = str(server).rstrip("/")
        return Endpoint(url, _tls(settings), settings.tls_server_name, proxy, acting.headers(), settings)


async def _load_kubeconfig(path: Path, context: str | None, settings: Configuration) -> Impersonation:
    merged: Any = KubeConfigMerger(str(path)).config
    if merged is None:
        raise ValueError("there is no such file")
    chosen = merged["contexts"].get_with_name(context or merged["current-context"])["context"]
    entry = merged["users"].get_with_name(chosen.safe_get("user"), safe=True)
    user = (entry.safe_get("user") if entry else None) or {}
    if plugin := user.pop("exec", None):
        user |= await run_plugin(plugin, Path(entry.path).parent)
    await KubeConfigLoader(merged, context, config_base_path=None).load_and_set(settings)
    return msgspec.convert(user, Impersonation)


def _tls(settings: Configuration) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    # Python 3.13 would refuse cluster CAs that lack key identifiers, as older EKS ones do. Go accepts them.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file)
    if not settings.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context

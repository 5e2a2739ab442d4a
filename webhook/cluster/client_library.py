"""Imports kubernetes-asyncio's transport and credentials, without its 900 generated modules.

Its packages import every API and model as they load, which costs 35 MB and half a second. podrank uses
none of them, so those packages load only if something else in the process asks them for a name.
"""

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from typing import TYPE_CHECKING


def _defer(package: str) -> None:
    spec = None if package in sys.modules else find_spec(package)
    if spec is None or (loader := spec.loader) is None:
        return
    module = sys.modules[package] = module_from_spec(spec)

    def load_for(name: str) -> object:
        del vars(module)["__getattr__"]
        loader.exec_module(module)
        return getattr(module, name)

    vars(module)["__getattr__"] = load_for
    parent, _, child = package.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


if TYPE_CHECKING:
    from kubernetes_asyncio import config
    from kubernetes_asyncio.client import ApiClient, Configuration
else:
    for _package in ("kubernetes_asyncio", "kubernetes_asyncio.client", "kubernetes_asyncio.client.models"):
        _defer(_package)
    # In this order, each finds what it needs of the others on the package, and so leaves it deferred.
    _client = sys.modules["kubernetes_asyncio.client"]
    import_module("kubernetes_asyncio.client.rest")
    Configuration = _client.Configuration = import_module(
        "kubernetes_asyncio.client.configuration"
    ).Configuration
    ApiClient = _client.ApiClient = import_module("kubernetes_asyncio.client.api_client").ApiClient
    config = import_module("kubernetes_asyncio.config")

__all__ = ["ApiClient", "Configuration", "config"]

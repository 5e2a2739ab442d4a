"""URL paths on the API server. A name is quoted, so whatever it holds it stays one segment."""

from typing import Any
from urllib.parse import quote

from webhook.model.kinds import Kind


def resource_path(
    api_version: str, plural: str, namespace: str = "", name: str = "", subresource: str = ""
) -> str:
    """With no name, the collection. With no namespace, that of the whole cluster."""
    root = "apis" if "/" in api_version else "api"
    scope = ("namespaces", namespace) if namespace else ()
    segments = (quote(each, safe="") for each in (*scope, plural, name, subresource) if each)
    return "/".join(("", root, api_version, *segments))


def object_path(kind: Kind[Any], namespace: str = "", name: str = "", subresource: str = "") -> str:
    return resource_path(kind.api_version, kind.plural, namespace, name, subresource)

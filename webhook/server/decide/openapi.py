"""The sidecar's OpenAPI document, made from its routes and wire types."""

from collections.abc import Awaitable, Callable, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec
from aiohttp import web

from webhook.server.http import ErrorBody

_ERRORS = {
    "400": "The request is malformed; the message names the field.",
    "401": "No valid credentials.",
    "403": "The client certificate's name is not allowed.",
    "404": "An object named in the request does not exist.",
    "413": "The request is too large.",
    "503": "The cache is unsynced or stale, or the answer took too long.",
}


class Route(NamedTuple):
    path: str
    summary: str
    request: type
    reply: type
    handler: Callable[[web.BaseRequest], Awaitable[object]]


def openapi_document(routes: Sequence[Route]) -> dict[str, Any]:
    types = [ErrorBody, *(each for route in routes for each in (route.request, route.reply))]
    schemas, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    content = {
        each: {"application/json": {"schema": schema}} for each, schema in zip(types, schemas, strict=True)
    }
    errors = {
        status: {"description": text, "content": content[ErrorBody]} for status, text in _ERRORS.items()
    }
    paths = {
        route.path: {
            "post": {
                "summary": route.summary,
                "requestBody": {"required": True, "content": content[route.request]},
                "responses": {
                    "200": {"description": "The answer.", "content": content[route.reply]},
                    **errors,
                },
            }
        }
        for route in routes
    }
    schemes = {
        "certificate": {"type": "mutualTLS"},
        "bearer": {"type": "http", "scheme": "bearer"},
        "basic": {"type": "http", "scheme": "basic", "description": "The token is the password."},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "podrank decide", "version": version("podrank")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": schemes},
        "security": [{name: []} for name in schemes],
    }

"""The OpenAPI document, and the examples in docs/api.md, against what the sidecar really says."""

import json
import re

import pytest
from aiohttp.test_utils import RawTestServer

from sandbox import objects
from sandbox.binaries import ROOT
from tests.support.clusters import PROTECTED, running, waiting
from tests.support.services import context_of
from webhook.preemption import Reason
from webhook.server.decide.decisions import decision_service

DOCUMENTED_CLUSTER = (
    objects.node("n1", cpu=2),
    running("report", 10),
    running("cache", 10, labels=PROTECTED),
    waiting("web", 100),
)


@pytest.fixture
async def client(aiohttp_client):
    return await aiohttp_client(RawTestServer(decision_service(context_of(*DOCUMENTED_CLUSTER)).handler))


@pytest.fixture
async def document(client):
    return await (await client.get("/openapi.json")).json()


def check_fields(document, schema, value):
    """Every field is one that the document describes, and none that it requires is missing."""
    if "$ref" in schema:
        schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    if "properties" in schema:
        assert set(schema["required"]) <= set(value) <= set(schema["properties"])
        for name, field in value.items():
            check_fields(document, schema["properties"][name], field)
    for item in value if "items" in schema else ():
        check_fields(document, schema["items"], item)


def validate(document, described, body):
    check_fields(document, described["content"]["application/json"]["schema"], body)


async def test_every_route_and_reason_is_described(client, document):
    statuses = {(await client.post(path, data=b"{")).status for path in document["paths"]}
    schemas = document["components"]["schemas"]
    assert (len(document["paths"]), statuses) == (5, {400})
    assert set(schemas["Reason"]["enum"]) == set(Reason)
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document))) == set(schemas)


async def test_the_examples_in_the_docs_are_real_and_follow_the_document(client, document):
    page = (ROOT / "docs" / "api.md").read_text()
    examples = re.findall(
        r"```http\nPOST (\S+)\n\n(.*?)```\s*```http\nHTTP/1.1 (\d+).*?\n\n(.*?)```", page, re.DOTALL
    )
    assert len(examples) == page.count("```http") / 2 > 0
    for path, request, status, answer in examples:
        reply, operation = await client.post(path, data=request), document["paths"][path]["post"]
        assert (reply.status, await reply.json()) == (int(status), json.loads(answer))
        validate(document, operation["requestBody"], json.loads(request))
        validate(document, operation["responses"][status], json.loads(answer))

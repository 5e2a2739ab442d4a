"""The sidecar's real routes, in the test's own process, over a store filled from manifests."""

import json
from types import SimpleNamespace

from aiohttp.test_utils import RawTestServer
from prometheus_client import CollectorRegistry

from sandbox import objects
from tests.support.clusters import NOW, put
from webhook.server.decide.decisions import decision_service
from webhook.server.decide.sidecar import Limits
from webhook.server.policy_file import PolicyFile
from webhook.server.service import Context

AUDIT = {"mode": "Audit"}
SYSTEM = {"priority": 2_000_001_000, "priority_class": "system-node-critical"}


def sidecar_server(directory, manifests, policy=None, synced=True, clock=lambda: NOW, **limits):
    """Its jobs never run, so with any API at all the cache stays unsynced."""
    path = directory / "policy.yaml"
    path.write_text(json.dumps(policy or {}))
    context = Context(
        PolicyFile(path, CollectorRegistry()),
        api=None if synced else SimpleNamespace(now=clock),
    )
    put(context, objects.namespace("default"), *manifests)
    return RawTestServer(
        decision_service(context, Limits(**{"extender_seconds": 60} | limits), clock).handler
    )


def task(pod):
    """The parts of a Volcano task that podrank reads, and one that it must hand back."""
    return {"UID": pod["metadata"]["uid"], "Resreq": {"MilliCPU": 1000}, "Pod": pod}


def volcano_request(evictor, *evictees):
    return {"evictor": task(evictor), "evictees": [task(pod) for pod in evictees]}


def victim_names(reply):
    return [victim["Pod"]["metadata"]["name"] for victim in reply["victims"]]

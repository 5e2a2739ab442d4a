"""The two services in this process, over a store filled from manifests."""

from prometheus_client import CollectorRegistry

from tests.support.clusters import cluster_of
from webhook.server.policy_file import PolicyFile
from webhook.server.service import Context


def context_of(*manifests):
    """With the default policy and no API server."""
    return Context(PolicyFile(None, CollectorRegistry()), store=cluster_of(*manifests).store)

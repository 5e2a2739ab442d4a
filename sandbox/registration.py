"""Applies the shipped admission configuration, pointed at a podrank on loopback."""

import base64

import yaml

from sandbox import objects
from sandbox.binaries import ROOT
from sandbox.kube import ApiError, Kube
from sandbox.objects import Manifest
from sandbox.podrank import Podrank
from sandbox.waiting import wait_for

CANARY_NAMESPACE = "podrank-canary"
CALLS_METRIC = "podrank_admissions_total"


def shipped(kind: str) -> list[Manifest]:
    documents = yaml.safe_load_all((ROOT / "manifests" / "install.yaml").read_bytes())
    return [document for document in documents if document and document["kind"] == kind]


def register_webhook(kube: Kube, server: Podrank) -> Manifest:
    """Returns the configuration once the API server calls `server`. Replaces an earlier one."""
    [configuration] = shipped("MutatingWebhookConfiguration")
    bundle = base64.b64encode((server.cert_dir / "ca.crt").read_bytes()).decode()
    for webhook in configuration["webhooks"]:
        path = webhook["clientConfig"]["service"]["path"]
        webhook["clientConfig"] = {"url": server.url + path, "caBundle": bundle}
    kube.apply(configuration, force=True)
    kube.apply(objects.namespace(CANARY_NAMESPACE))
    canary = objects.pod("canary", CANARY_NAMESPACE)
    calls = server.metric(CALLS_METRIC)

    def is_called() -> bool:
        kube.create(canary, dry_run=True)
        return server.metric(CALLS_METRIC) > calls

    wait_for(is_called, "the API server to call the webhook", ignore=(ApiError,))
    return configuration


def install_admission_policy(kube: Kube) -> None:
    """The shipped ValidatingAdmissionPolicy. It takes effect about a second later."""
    for manifest in shipped("ValidatingAdmissionPolicy") + shipped("ValidatingAdmissionPolicyBinding"):
        kube.apply(manifest)

"""Applies the shipped admission configuration, pointed at a podrank on loopback."""

import base64
from collections.abc import Sequence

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


def register_webhook(kube: Kube, server: Podrank, leaving_out: Sequence[str] = ()) -> Manifest:
    """Returns the configuration once the API server calls `server`. Replaces an earlier one."""
    [configuration] = shipped("MutatingWebhookConfiguration")
    bundle = base64.b64encode((server.cert_dir / "ca.crt").read_bytes()).decode()
    for webhook in configuration["webhooks"]:
        path = webhook["clientConfig"]["service"]["path"]
        webhook["clientConfig"] = {"url": server.url + path, "caBundle": bundle}
        _leave_out(webhook, leaving_out)
    kube.apply(configuration, force=True)
    kube.apply(objects.namespace(CANARY_NAMESPACE))
    canary = objects.pod("canary", CANARY_NAMESPACE)
    calls = server.metric(CALLS_METRIC)

    def is_called() -> bool:
        kube.create(canary, dry_run=True)
        return server.metric(CALLS_METRIC) > calls

    wait_for(is_called, "the API server to call the webhook", ignore=(ApiError,))
    return configuration


def install_admission_policy(kube: Kube, leaving_out: Sequence[str] = ()) -> None:
    """The shipped ValidatingAdmissionPolicies. They take effect about a second later."""
    for policy in shipped("ValidatingAdmissionPolicy"):
        _leave_out(policy["spec"]["matchConstraints"], leaving_out)
        kube.apply(policy)
    for binding in shipped("ValidatingAdmissionPolicyBinding"):
        kube.apply(binding)


def _leave_out(matching: Manifest, namespaces: Sequence[str]) -> None:
    if namespaces:
        term = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": list(namespaces)}
        matching.setdefault("namespaceSelector", {}).setdefault("matchExpressions", []).append(term)

"""Admission without a cluster: a store made from manifests, and the API server's part played by hand."""

import json

import jsonpatch
import msgspec

from sandbox import objects
from tests.support.ranks import PENDING
from webhook.admission.outcome import Patched
from webhook.admission.pods import ASK_FOR_SECOND_ROUND, admit_pod
from webhook.cluster.listing import put_object
from webhook.model.kinds import kind_of
from webhook.model.pod import read_pod
from webhook.model.pod_json import PodJson
from webhook.model.store import Store
from webhook.policy.ranker import Ranker
from webhook.policy.schema import Policy


def put(store, *manifests):
    for manifest in manifests:
        kind = kind_of(manifest["apiVersion"], manifest["kind"])
        put_object(kind, store.table(kind), json.dumps(manifest).encode())
    return store


def ranker_for(policy=None, *manifests, preempt_for=()):
    """The namespace `default` has opted in, unless `manifests` say otherwise."""
    store = put(Store(), objects.namespace("default"), *manifests)
    return Ranker(store, msgspec.convert(policy or {}, Policy), preempt_for=preempt_for)


def admit(pod, ranker):
    """The first outcome, and the pod as it leaves the last round of webhooks."""
    outcome = _admit_once(pod, ranker)
    after = patched(pod, outcome)
    if isinstance(outcome, Patched) and PENDING in (after["metadata"].get("labels") or {}):
        after = patched(after, ASK_FOR_SECOND_ROUND)
        after = patched(after, _admit_once(after, ranker))
    return outcome, after


def _admit_once(pod, ranker):
    body = msgspec.json.decode(json.dumps(pod), type=PodJson)
    group = ranker.group_rank(read_pod(body))
    return admit_pod(body, ranker.namespace_policy("default"), ranker, group)


def patched(manifest, outcome):
    return (
        jsonpatch.apply_patch(manifest, outcome.patch.decode()) if isinstance(outcome, Patched) else manifest
    )


def review(subject, **request):
    group, _, version = subject["apiVersion"].rpartition("/")
    defaults = {
        "uid": "uid-1",
        "kind": {"group": group, "version": version, "kind": subject["kind"]},
        "operation": "CREATE",
        "namespace": "default",
        "userInfo": {"username": "tenant"},
        "object": subject,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": defaults | request}

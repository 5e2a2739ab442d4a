"""AdmissionReviews to send, and what their answers do to the pod."""

import base64
import copy
import json
import random
from pathlib import Path

import jsonpatch

from benchmarks import bodies
from benchmarks.bodies import Workload
from benchmarks.cluster import BUILT
from benchmarks.run import Run, require
from benchmarks.wrk import SERIAL
from sandbox import objects
from sandbox.http import Http
from sandbox.objects import Manifest
from webhook.model import names

ORDINARY_VARIABLES = 32
"""Makes a generated request about 5.5 KB, as for a typical web service."""


def _generated(seed: int) -> Manifest:
    labels = {names.KOORDINATOR_TIER: random.Random(seed).choice(("koord-prod", "koord-mid", "koord-batch"))}
    workload = Workload("store", "web", 1, 500, 512, "", 0, names.PREEMPT, labels, ORDINARY_VARIABLES)
    owner = "00000000-0000-4000-8000-000000000001"
    time = objects.timestamp(BUILT)
    kind = {"group": "", "version": "v1", "kind": "Pod"}
    resource = {"group": "", "version": "v1", "resource": "pods"}
    request = {
        "kind": kind,
        "resource": resource,
        "requestKind": kind,
        "requestResource": resource,
        "namespace": workload.namespace,
        "operation": "CREATE",
        "userInfo": {"username": "system:serviceaccount:kube-system:replicaset-controller"},
        "object": bodies.new_pod(workload, revision=SERIAL, owner_uid=owner, suffix="x7k2p", time=time),
        "oldObject": None,
        "dryRun": False,
        "options": {"kind": "CreateOptions", "apiVersion": "meta.k8s.io/v1"},
    }
    return {"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "request": request}


def ordinary(run: Run) -> Manifest:
    """Its UID, the pod's name and one label differ in every request."""
    review: Manifest = json.loads(run.review.read_bytes()) if run.review else _generated(run.seed)
    review["request"]["uid"] = f"00000000-0000-4000-8000-{SERIAL}"
    metadata = pod_of(review)["metadata"]
    metadata["generateName"] = f"web-{SERIAL}-"
    metadata.setdefault("labels", {})["pod-template-hash"] = SERIAL
    return review


def enlarged(review: Manifest, size: int) -> Manifest:
    """Grown as real pods grow, by settings and their managedFields: one long string is easier to skip."""
    review = copy.deepcopy(review)
    pod = pod_of(review)
    variables = pod["spec"]["containers"][0].setdefault("env", [])
    while len(json.dumps(pod, separators=(",", ":"))) < size:
        variables.append({"name": f"FEATURE_{len(variables)}_ENDPOINT", "value": "orders.store.svc:8443"})
        managed = bodies.managed_by(
            "kube-controller-manager", {"spec": pod["spec"]}, objects.timestamp(BUILT)
        )
        pod["metadata"]["managedFields"] = [managed]
    return review


def pod_of(review: Manifest) -> Manifest:
    pod: Manifest = review["request"]["object"]
    return pod


def admitted(server: Http, path: str, review: Manifest) -> Manifest:
    """The pod, with the server's patch applied."""
    reply = server.post(path, review)
    require(reply.status == 200, f"{server.url}{path} answered {reply.status}: {reply.text[:300]}")
    response = reply.json()["response"]
    require(response["allowed"] and response["uid"] == review["request"]["uid"], f"not admitted: {response}")
    patch = json.loads(base64.b64decode(response["patch"])) if "patch" in response else []
    pod: Manifest = jsonpatch.apply_patch(pod_of(review), patch)
    return pod


def effect(pod: Manifest) -> Manifest:
    """What two mutators have to agree on. Each must give a reason, but may word it its own way."""
    metadata = pod["metadata"]
    annotations = dict(metadata.get("annotations", {}))
    require(annotations.pop(names.REASON, None), f"the pod has no {names.REASON} annotation")
    return {"spec": pod["spec"], "labels": metadata["labels"], "annotations": annotations}


def write_snapshot(run: Run, manifests: list[Manifest]) -> Path:
    path = run.folder() / "snapshot.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))
    return path


def namespace_of(review: Manifest) -> Manifest:
    return objects.namespace(review["request"]["namespace"])

"""Volcano's requests, sent as its shipped configuration would send them. No Volcano runs here."""

import base64
import json
import secrets
import subprocess
from urllib.parse import urlsplit

import pytest
import yaml

from sandbox import objects
from sandbox.crds import pod_group_crd
from sandbox.extender import MANIFESTS, SERVICE_NAME
from sandbox.waiting import wait_for
from tests.support.clusters import PROTECTED
from tests.support.extenders import victim_names, volcano_request
from tests.support.scheduling import install_classes

CONFIG_MAP = yaml.safe_load((MANIFESTS / "volcano.yaml").read_bytes())
TIERS = yaml.safe_load(CONFIG_MAP["data"]["volcano-scheduler.conf"])["tiers"]
[ARGUMENTS] = [plugin["arguments"] for plugin in TIERS[0]["plugins"] if plugin["name"] == "extender"]
TOKEN = secrets.token_hex(32)


@pytest.fixture(scope="module", autouse=True)
def cluster(kube):
    kube.install_crds([pod_group_crd(objects.VOLCANO)])
    install_classes(kube)


def start_sidecar(stage, **options):
    (stage.directory / "token").write_text(TOKEN)
    return stage.start_sidecar(f"--token-file={stage.directory / 'token'}", **options)


def send(sidecar, verb, body, token=TOKEN):
    """Go's HTTP client turns a URL's user and password into Basic credentials."""
    url = urlsplit(ARGUMENTS["extender.urlPrefix"].replace("DECIDE_TOKEN", token))
    basic = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
    path = f"{url.path}/{ARGUMENTS[f'extender.{verb}Verb']}"
    return sidecar.https.request("POST", path, body, {"Authorization": f"Basic {basic}"} if token else {})


def test_a_real_request_is_answered_for_the_token_holder_alone(stage, kube, shared):
    body = json.loads((shared / "samples" / "volcano-preemptable.json").read_bytes())
    kube.create(objects.node("n1", cpu=2))
    kube.create_all(*(objects.pod_group(name, priority_class=name) for name in ("low", "high")))
    for task in body["evictees"]:
        metadata = {key: task["Pod"]["metadata"][key] for key in ("name", "namespace", "annotations")}
        pod = kube.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": task["Pod"]["spec"]}
        )
        task["UID"] = task["Pod"]["metadata"]["uid"] = kube.mark_running(pod)["metadata"]["uid"]
    sidecar = start_sidecar(stage)

    for verb in ("preemptable", "reclaimable"):
        assert send(sidecar, verb, body).json() == {"status": 1, "victims": body["evictees"]}
        for token in ("", "wrong"):
            reply = send(sidecar, verb, body, token)
            assert (reply.status, list(reply.json())) == (401, ["error"])

    kube.patch(objects.ref("PodGroup", "high", "default"), {"spec": {"priorityClassName": "low"}})
    refusal = {"status": -1, "victims": []}
    wait_for(lambda: send(sidecar, "preemptable", body).json() == refusal, "an equal job to be refused")
    assert victim_names(send(sidecar, "reclaimable", body).json()) == ["low-0", "low-1"]
    assert TOKEN not in sidecar.log()


def test_a_refused_task_gets_one_event_and_one_log_line(stage, new_namespace):
    victim = stage.occupy("guarded", new_namespace(), labels=PROTECTED)
    evictor = stage.preemptor("evictor", new_namespace(), schedulerName="volcano")
    sidecar = start_sidecar(stage)
    for _ in range(20):
        assert send(sidecar, "preemptable", volcano_request(evictor, victim)).json()["victims"] == []
    [event] = wait_for(lambda: stage.refusals(evictor), "the Event")
    assert event["message"] == "podrank allowed no preemption on one of the nodes. Victims kept: 1 Protected."
    [decision] = stage.decisions()
    assert list(decision["verdicts"].values()) == ["Protected"]


def test_the_url_names_the_sidecars_service():
    assert urlsplit(ARGUMENTS["extender.urlPrefix"]).hostname == SERVICE_NAME


def test_the_manifests_apply_over_an_installed_volcano(control_plane, kube, tool):
    kube.create_all(objects.namespace("volcano-system", enabled=False), CONFIG_MAP)
    deployment = objects.deployment("volcano-scheduler", "volcano-system")
    deployment["spec"]["template"]["spec"]["containers"][0]["name"] = "volcano-scheduler"
    kube.create(deployment)
    kubectl = [tool("kubectl"), f"--kubeconfig={control_plane.kubeconfig}", "--namespace=volcano-system"]
    patch = f"--patch-file={MANIFESTS / 'volcano-trust.patch.yaml'}"
    cache = f"--cache-dir={control_plane.directory}"
    subprocess.run([*kubectl, cache, "patch", "deployment", "volcano-scheduler", patch], check=True)
    [container] = kube.get(deployment)["spec"]["template"]["spec"]["containers"]
    assert container["env"] == [{"name": "SSL_CERT_DIR", "value": container["volumeMounts"][0]["mountPath"]}]
